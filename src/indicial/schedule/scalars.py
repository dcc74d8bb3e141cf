"""Writes scalar instructions: folds constants, shares equal work and lifts it out of loops."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from indicial.errors import Location
from indicial.index import expr as ex
from indicial.index import maps
from indicial.index.expr import ZERO, Expr, Variable
from indicial.ir.types import BOOL, INT64, UNBOUNDED, DType, NDArray, integer_range, is_float
from indicial.primitives.elementwise import ELEMENTWISE
from indicial.schedule.loops import (
    Block,
    Buffer,
    Check,
    Constant,
    Draft,
    Indices,
    Item,
    Let,
    LetIndex,
    Load,
    Register,
    Scalar,
    Store,
    summary,
)
from indicial.schedule.names import uses

INT32 = np.dtype(np.int32)
MOST_KNOWN = 100  # Elements of a buffer whose values are remembered. Each store looks at them all.
_COMMUTATIVE = ("add", "multiply", "mul0", "bitwise_and", "bitwise_or", "equal", "not_equal")
_RANGES: dict[str, Callable[[Expr, Expr], tuple[int, int]]] = {
    "minimum": lambda a, b: (min(a.lo, b.lo), min(a.hi, b.hi)),
    "maximum": lambda a, b: (max(a.lo, b.lo), max(a.hi, b.hi)),
    "where": lambda a, b: (min(a.lo, b.lo), max(a.hi, b.hi)),
    "add": lambda a, b: (a.lo + b.lo, a.hi + b.hi),
    "subtract": lambda a, b: (a.lo - b.hi, a.hi - b.lo),
}


def constant(value: Any, dtype: DType, *, weak: bool = False) -> Constant:
    return Constant(np.asarray(value, dtype).tobytes(), dtype, weak)


def zero(dtype: DType) -> Constant:
    return constant(0, dtype, weak=True)


def number(x: Constant) -> NDArray:
    return np.frombuffer(x.bits, x.dtype).reshape(())


def _is(x: Scalar, value: float) -> bool:
    return isinstance(x, Constant) and bool(number(x) == value)


def is_zero(x: Scalar) -> bool:
    return _is(x, 0)


def _same_number(a: Scalar, b: Scalar) -> bool:
    return isinstance(a, Constant) and isinstance(b, Constant) and a.bits == b.bits


def _vanishes(x: Scalar) -> bool:
    return isinstance(x, Constant) and x.weak


@dataclass
class _Level:
    """An open block. `written` is what its loop writes, or None if nothing may leave it."""

    draft: Draft
    written: frozenset[Buffer] | None
    repeats: bool = False
    known: dict[Hashable, Register] = field(default_factory=dict)
    contents: dict[Buffer, dict[tuple[Indices, Indices], Scalar]] = field(default_factory=dict)
    changed: set[Buffer] = field(default_factory=set)  # Of these, outer levels know nothing.


class Code:
    def __init__(self) -> None:
        self._levels = [_Level(Draft(), None)]
        self._depth: dict[int, int] = {}  # The level at which each name is defined.
        self._made: dict[int, Let | LetIndex] = {}
        self._bounded: dict[int, Expr] = {}  # Integers whose range is less than their dtype's.
        self.locations: set[Location] = set()  # Of the inlined nodes.

    @property
    def draft(self) -> Draft:
        """The innermost open block."""
        return self._levels[-1].draft

    def finished(self) -> Block:
        return self.draft.finished()

    @contextmanager
    def nested(
        self, written: frozenset[Buffer] | None, counter: int | None = None
    ) -> Iterator[Draft]:
        self._levels.append(_Level(Draft(), written, counter is not None))
        if counter is not None:
            self._depth[counter] = len(self._levels) - 1
        yield self.draft
        self._levels.pop()

    def add(self, item: Item) -> None:
        """Appends an instruction that has effects."""
        self.draft.items.append(item)
        for buffer in summary(item).writes:
            self._changing(buffer).clear()

    def _changing(self, buffer: Buffer) -> dict[tuple[Indices, Indices], Scalar]:
        self._levels[-1].changed.add(buffer)
        return self._levels[-1].contents.setdefault(buffer, {})

    def _place(self, item: Let | LetIndex | Load) -> _Level:
        """Appends a pure instruction at the outermost level that it can stand on."""
        floor = max([0, *[self._depth.get(name, 0) for name in uses(item)]])
        depth = len(self._levels) - 1
        while depth > floor and (written := self._levels[depth].written) is not None:
            if isinstance(item, Load) and item.buffer in written:
                break
            depth -= 1
        self._levels[depth].draft.items.append(item)
        self._depth[item.result.name] = depth
        return self._levels[depth]

    def _shared(self, key: Hashable, item: Let | LetIndex) -> Register:
        for level in reversed(self._levels):
            if key in level.known:
                return level.known[key]
        self._place(item).known[key] = item.result
        self._made[item.result.name] = item
        return item.result

    def index(self, value: Expr, dtype: DType = INT64) -> Scalar:
        if value.is_constant:
            return constant(np.asarray(value.constant).astype(dtype), dtype)
        return self._shared((value, dtype), LetIndex(Register(dtype), value))

    def as_index(self, x: Scalar) -> Expr:
        if isinstance(x, Constant):
            return Expr(int(number(x)))
        made = self._made.get(x.name)
        return made.value if isinstance(made, LetIndex) else self._bounded.get(x.name) or x.index

    def _note_range(self, result: Register, op: str, args: Sequence[Scalar]) -> None:
        """So that an index which has been clipped needs no guard or check."""
        a, b = map(self.as_index, args[-2:])
        lo, hi = _RANGES[op](a, b)
        least, most = integer_range(result.dtype)
        if least <= lo < hi <= most:
            self._bounded[result.name] = ex.as_expr(Variable(result.name, lo, hi))

    def let(self, op: str, args: Sequence[Scalar], dtype: DType) -> Scalar:
        folded = self._fold(op, args, dtype)
        if folded is not None:
            return folded
        key = frozenset(args) if op in _COMMUTATIVE else tuple(args)
        result = self._shared((op, key, dtype), Let(Register(dtype), op, tuple(args)))
        if dtype.kind == "i" and op in _RANGES:
            self._note_range(result, op, args)
        return result

    def _fold(self, op: str, args: Sequence[Scalar], dtype: DType) -> Scalar | None:
        a, b = args[0], args[-1]
        known = [x for x in args if isinstance(x, Constant)]
        if op == "cast" and isinstance(a, Register):
            return self._narrow_cast(a, dtype)
        inner = self._made_by(args[1], op) if op == "where" else None
        if inner and inner.args[0] is a and _same_number(inner.args[2], b):  # It is masked already.
            return args[1]
        if op == "mul0" and any(map(self._is_per_count, args)):
            return self.let("multiply", args, dtype)
        if not known:
            return None
        if op == "fma":  # Splitting it is exact only if the product or the sum is.
            exact = _vanishes(b) or any(_is(x, 1) or _is(x, -1) for x in args[:2])
            return (
                self.let("add", [self.let("multiply", args[:2], dtype), b], dtype)
                if exact
                else None
            )
        if op == "where" and dtype == BOOL and _is(args[1], True) and _is(b, False):
            return a
        if op == "where":
            return (args[1] if number(a) else b) if isinstance(a, Constant) else None
        if (op == "mul0" and (_is(a, 0) or _is(b, 0))) or (op == "div0" and _is(a, 0)):
            return zero(dtype)
        if len(known) == len(args):
            with np.errstate(all="ignore"):
                params = {"dtype": dtype} if op == "cast" else {}
                (value,) = ELEMENTWISE[op].evaluate(list(map(number, known)), **params)
            return constant(value, dtype, weak=bool(value == 0) and any(x.weak for x in known))
        other = b if isinstance(a, Constant) else a
        if op == "add" and known[0].weak:
            return other
        if op in ("maximum", "minimum") and _is(known[0], -np.inf if op == "maximum" else np.inf):
            return other
        if op == "subtract" and known[0].weak:
            return a if other is a else self.let("negative", [b], dtype)
        if op in ("multiply", "mul0") and _is(known[0], 1):
            return other
        if op == "multiply" and is_float(dtype) and (once := self._scaled_once(other, known[0])):
            return once
        if op == "mul0" and np.isfinite(number(known[0])):
            return self.let("multiply", args, dtype)
        if op in ("divide", "div0") and other is a and abs(np.frexp(number(known[0]))[0]) == 0.5:
            with np.errstate(all="ignore"):
                inverse = 1 / number(known[0])  # Exact, for a power of two.
            return (
                self.let("multiply", [a, constant(inverse, dtype)], dtype)
                if np.isfinite(inverse)
                else None
            )
        if op == "bitwise_and" and dtype == BOOL:
            return other if number(known[0]) else known[0]
        return None

    def _scaled_once(self, x: Scalar, factor: Constant) -> Scalar | None:
        """(y · a) · b as y · (a · b), which is exact if both are whole and one is a power of 2."""
        inner = self._made_by(x, "multiply")
        y, a = sorted(inner.args, key=lambda arg: isinstance(arg, Constant)) if inner else (x, x)
        if not isinstance(a, Constant):
            return None
        sizes = [abs(float(number(c))) for c in (a, factor)]
        is_whole = all(1 <= size <= 2**16 and size.is_integer() for size in sizes)
        if not (is_whole and any(int(size).bit_count() == 1 for size in sizes)):
            return None
        return self.let("multiply", [y, constant(number(a) * number(factor), x.dtype)], x.dtype)

    def _is_per_count(self, x: Scalar) -> bool:
        """Whether it is like the 1 / n of a mean over a run-time length: finite, and not 0."""
        quotient = self._made_by(x, "divide", "div0")
        count = quotient and self._made_by(quotient.args[1], "cast")
        if not (quotient and count and isinstance(top := quotient.args[0], Constant)):
            return False
        is_positive = count.args[0].dtype.kind == "i" and self.as_index(count.args[0]).lo > 0
        return is_positive and bool(1e-9 < abs(number(top)) < 1e9)

    def _made_by(self, x: Scalar, *ops: str) -> Let | None:
        made = self._made.get(x.name) if isinstance(x, Register) else None
        return made if isinstance(made, Let) and made.op in ops else None

    def _narrow_cast(self, x: Register, dtype: DType) -> Scalar | None:
        """Vector units convert 32-bit integers to floats, but often not 64-bit ones."""
        if x.dtype != INT64 or not is_float(dtype):
            return None
        value = self.as_index(x)
        fits = value.lo >= -(2**31) and value.hi < 2**31
        return self.let("cast", [self.index(value, INT32)], dtype) if fits else None

    def power(self, x: Scalar, exponent: int) -> Scalar:
        if exponent < 0:
            return self.power(self.let("divide", [constant(1, x.dtype), x], x.dtype), -exponent)
        if exponent < 2:
            return x if exponent else constant(1, x.dtype)
        most = 1 << (exponent - 1).bit_length() - 1  # So the chain of products is the shortest.
        first = self.power(x, most)
        rest = first if exponent == 2 * most else self.power(x, exponent - most)
        return self.let("multiply", [first, rest], x.dtype)

    def select(self, conditions: Iterable[Expr], value: Scalar, otherwise: Scalar) -> Scalar:
        for condition in conditions:
            value = self.let("where", [self.index(condition, BOOL), value, otherwise], value.dtype)
        return value

    def bounds(self, buffer: Buffer, indices: Indices) -> Indices:
        """The guards that keep an access inside its buffer."""
        guards = list(maps.in_bounds(indices, buffer.shape))
        if buffer.length is not None:
            rows = self.as_index(self.load(buffer.length, ()))
            guards.append(ex.less(indices[buffer.shape.index(UNBOUNDED)], rows))
        return maps.conjunction(guards)

    def content(self, buffer: Buffer, indices: Indices, guards: Indices) -> Scalar | None:
        """What a load would give, if that is known."""
        for level in reversed(self._levels):
            if (found := level.contents.get(buffer, {}).get((indices, guards))) is not None:
                return found
            may_change = level.repeats if level.written is None else buffer in level.written
            if may_change or buffer in level.changed:
                break
        return None

    def remember(self, buffer: Buffer, indices: Indices, value: Scalar) -> None:
        """Declares what an element holds."""
        self._levels[-1].contents.setdefault(buffer, {})[indices, ()] = value

    def load(self, buffer: Buffer, indices: Indices, guards: Indices = ()) -> Scalar:
        if ZERO in guards:
            return zero(buffer.dtype)
        found = self.content(buffer, indices, guards)
        if found is None:
            item = Load(Register(buffer.dtype), buffer, indices, guards)
            self._place(item).contents.setdefault(buffer, {})[indices, guards] = found = item.result
        return found

    def store(self, item: Store) -> None:
        buffer, value, dtype = item.buffer, item.value, item.buffer.dtype
        adds_nothing = item.combiner == "add" and _vanishes(value) and item.scale is None
        if ZERO in item.guards or adds_nothing:
            return
        old = self.content(buffer, item.indices, ()) if item.combiner and not item.guards else None
        if old is not None and item.combiner is not None:
            if item.scale is None:
                value = self.let(item.combiner, [old, value], dtype)
            else:
                value = self.let("fma", [value, item.scale, old], dtype)
            item = replace(item, value=value, combiner=None, scale=None, effective=())
        self.draft.items.append(item)
        contents = self._changing(buffer)
        for key in [key for key in contents if not _apart(key[0], item.indices)]:
            del contents[key]
        if item.combiner is None and not item.guards and len(contents) < MOST_KNOWN:
            contents[item.indices, ()] = value

    def check(self, item: Check) -> None:
        proven = item.lo <= item.value.lo and item.value.hi <= item.hi
        key = (item.value, item.active, item.lo, item.hi)
        if not (proven or _is(item.active, False) or any(key in lv.known for lv in self._levels)):
            self._levels[-1].known[key] = Register(BOOL)
            self.draft.items.append(item)


def _apart(a: Indices, b: Indices) -> bool:
    for x, y in zip(a, b, strict=True):  # noqa: SIM110  Each store asks this of all before it.
        if x.constant != y.constant and x.terms == y.terms:
            return True
    return False
