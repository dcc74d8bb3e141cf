"""Fourier transforms of several lines at once, with a lane for each, if their length is smooth.

The library does the same in vectors of 16 bytes. It also calls `malloc` for each vector of lines,
where threads may queue. It is left the other lengths.

A transform is a few calls of the passes below, which all of a program's transforms share.
"""

from collections.abc import Callable
from typing import Any

from indicial.backends.cpu.assembly import Function, Operand, constant
from indicial.backends.cpu.routines import fourier_tables as tables
from indicial.backends.cpu.routines import pocketfft
from indicial.backends.cpu.routines.butterflies import RADICES, butterfly, mixed, times
from indicial.backends.cpu.routines.pocketfft import Lines
from indicial.backends.cpu.routines.writer import FlatArray, Index, RoutineWriter
from indicial.backends.cpu.values import INT64, Value, shuffled, splat
from indicial.primitives.fourier import numbers_in_vector

LONGEST = 4096  # Numbers. Two copies of a vector of such lines fill a second cache.
FEWEST_LINES = 3


def transform(
    w: RoutineWriter, kind: str, source: Lines, target: Lines, count: Index, most: int, scale: float
) -> None:
    """`most` is a bound on the count. A real line is taken for a complex one of half the length."""
    real = {"rfft": source, "irfft": target}.get(kind)
    n = real.length // 2 if real else source.length
    is_paired = real is None or (real.length % 2 == 0 and real.along == 1)
    if not (is_paired and 1 < n <= LONGEST and most >= FEWEST_LINES and _radices(n)):
        pocketfft.transform(w, kind, source, target, count, scale)
        return
    dtype, scale = source.memory.dtype, scale / 2 if kind == "rfft" else float(scale)
    lanes = numbers_in_vector(dtype)
    flip = -1.0 if kind.startswith("i") else 1.0  # An inverse conjugates on its way in and out.
    roots = tables.table(w, dtype, tables.twiddles, 2 * n, 1, 2 * n)  # Of twice the length.
    with w.temporarily(), w.range(0, count, lanes) as first:
        x, y = (w.scratch(dtype, n + 1, 2 * lanes).spaced(2 * lanes, 2 * lanes) for _ in range(2))

        def where(lines: Lines) -> tuple[Any, ...]:
            step, length = (2, n) if lines is real else (lines.along, lines.length)
            start = lines.memory.at(first * lines.apart)
            return step, length, start, lines.apart, count - 1 - first

        _call(w, _gather, x, flip, *where(source))
        if kind == "irfft":
            for end in (0, n):  # Their imaginary parts don't count.
                picks = [k + k % 2 * x.lanes for k in range(x.lanes)]
                x[end] = shuffled(both := x[end], picks, both.like(0))
            _call(w, _mix, x, y, roots, n)
            x, y = y, x
        done = 1
        for radix in _radices(n):
            rest = n // (done * radix)
            _call(w, _split, x, y, roots, done, rest, radix=radix, is_last=rest == 1)
            x, y, done = y, x, done * radix
        if kind == "rfft":
            x[n] = x[0]
            _call(w, _mix, x, y, roots, n)
            x, y = y, x
        _call(w, _scatter, x, scale, flip * scale, *where(target))


def _radices(n: int) -> list[int]:
    """Its factors, or none if one of them isn't a radix."""
    found = []
    for radix in RADICES:
        while n % radix == 0:
            found.append(radix)
            n //= radix
    return found if n == 1 else []


def _call(w: RoutineWriter, write: Callable[..., None], *args: Any, **variant: Any) -> None:
    """Calls the function that `write` writes, once for each module, dtype and variant."""
    dtype, module = args[0].dtype, w.code.module
    name = ".".join(map(str, (f"indicial.fourier{write.__name__}", dtype, *variant.values())))

    def operand(x: FlatArray | Value | float) -> Operand | None:
        if isinstance(x, FlatArray | Value):
            return x.operand if isinstance(x, Value) else None
        return constant(x, INT64 if isinstance(x, int) else dtype)

    def function() -> Function:
        types = (x.type if x else "ptr" for x in map(operand, args))
        parameters = ", ".join(f"{type_} %a{k}" for k, type_ in enumerate(types))
        code = Function(module, f"define internal void @{name}({parameters}) nounwind noinline")
        given = (
            Value(code, number._replace(name=f"%a{k}"))
            if (number := operand(x))
            else FlatArray(code, f"%a{k}", dtype, (), x.lanes, x.stride)
            for k, x in enumerate(args)
        )
        write(RoutineWriter(code), *given, **variant)
        code.do("ret void")
        return code

    arguments = [operand(x) or f"ptr {x.pointer}" for x in args]
    w.code.call("void", module.require(name, function), arguments)


def _each_line(first: FlatArray, apart: Value, last: Value) -> list[FlatArray]:
    """Spare lanes repeat the last line."""
    return [first.at(last.at_most(k) * apart) for k in range(numbers_in_vector(first.dtype))]


def _by_part(x: FlatArray, re: Value, im: Value) -> Value:
    return shuffled(splat(re, 2), [k % 2 * 2 for k in range(x.lanes)], splat(im, 2))


def _gather(
    w: RoutineWriter, x: FlatArray, flip: Value, step: Value, length: Value, *where: Any
) -> None:
    lines, factors = _each_line(*where), _by_part(x, flip.like(1), flip)
    with w.range(0, length) as j:
        at = j * step
        parts = [line.load(at, 2) for line in lines]
        while len(parts) > 1:
            parts = [shuffled(a, range(2 * a.lanes), b) for a, b in zip(parts[::2], parts[1::2])]
        x[j] = parts[0] * factors


def _scatter(
    w: RoutineWriter, x: FlatArray, re: Value, im: Value, step: Value, length: Value, *where: Any
) -> None:
    lines, factors = _each_line(*where), _by_part(x, re, im)
    with w.range(0, length) as j:
        at, numbers = j * step, x[j] * factors
        for k, line in enumerate(lines):
            line[at] = shuffled(numbers, [2 * k, 2 * k + 1])


def _mix(w: RoutineWriter, x: FlatArray, y: FlatArray, roots: FlatArray, n: Value) -> None:
    with w.range(0, n + 1) as k:
        y[k] = mixed(x[k], x[n - k], roots.load(k * 2, 2), -1)


def _split(
    w: RoutineWriter,
    x: FlatArray,
    y: FlatArray,
    roots: FlatArray,
    done: Value,
    rest: Value,
    *,
    radix: int,
    is_last: bool,
) -> None:
    """Stockham's step: `done` interleaved lines become `radix` times as many, of `rest` numbers."""
    with w.range(0, rest) as j:
        twiddles = [roots.load(j * done * (4 * p), 2) for p in range(radix)]
        olds = [x.at((j + rest * q) * done) for q in range(radix)]
        news = [y.at((j * radix + p) * done) for p in range(radix)]
        with w.range(0, done) as k:
            for p, total in enumerate(butterfly([old[k] for old in olds], -1)):
                news[p][k] = times(total, twiddles[p], -1) if p and not is_last else total
