"""Integer expressions with known ranges, in a normal form: a constant plus multiples of atoms.

`//` and `%` round down, as in Python. Conditions are expressions whose value is 0 or 1.
"""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeAlias, TypeGuard

import numpy as np

INT_MIN, INT_MAX = -(2**63), 2**63 - 1
_NONE: frozenset[int] = frozenset()


class _Term:
    """Compared by structure. `weight` is its size as a tree, which callers keep bounded."""

    __slots__ = ("_hash", "hi", "is_open", "key", "lo", "operands", "variables", "weight")
    key: tuple[Any, ...]
    lo: int
    hi: int
    variables: frozenset[int]
    operands: frozenset[int]
    weight: int
    is_open: bool  # Whether it holds a `Symbol`.

    def _describe(self, key: tuple[Any, ...], lo: int, hi: int, parts: Sequence["_Term"]) -> None:
        self.key, self.lo, self.hi = key, lo, hi
        self._hash = hash(key)
        variables = operands = _NONE
        weight, is_open = 1, False
        for part in parts:  # Most terms have one part, whose sets they can share.
            variables = variables | part.variables if variables else part.variables
            operands = operands | part.operands if operands else part.operands
            weight, is_open = weight + part.weight, is_open or part.is_open
        self.variables, self.operands = variables, operands
        self.weight, self.is_open = weight, is_open

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, _Term) and self.key == other.key)


class Variable(_Term):
    """An axis of a map, or a counter or register of a loop nest."""

    __slots__ = ("name",)

    def __init__(self, name: int, lo: int, hi: int) -> None:
        self.name = name
        self._describe((0, name, lo, hi), lo, hi, ())
        self.variables = frozenset((name,))


class Read(_Term):
    """An element of one of a map's integer operands."""

    __slots__ = ("indices", "operand")

    def __init__(self, operand: int, indices: tuple["Expr", ...], lo: int, hi: int) -> None:
        self.operand, self.indices = operand, indices
        self._describe((1, operand, tuple(i.key for i in indices), lo, hi), lo, hi, indices)
        self.operands |= {operand}


class Apply(_Term):
    """One of `OPERATIONS`, which didn't fold."""

    __slots__ = ("a", "b", "op")

    def __init__(self, op: str, a: "Expr", b: "Expr", lo: int, hi: int) -> None:
        self.op, self.a, self.b = op, a, b
        self._describe((2, op, a.key, b.key), lo, hi, (a, b))


class Symbol(_Term):
    """An integer that is known only at run time, as part of an `Extent`."""

    __slots__ = ("name",)

    def __init__(self, name: int, lo: int, hi: int) -> None:
        self.name = name
        self._describe((3, name, lo, hi), lo, hi, ())
        self.is_open = True


class Extent:
    """A size that is known only at run time. It stands where an int would, in a shape or a map.

    Only the front end has these. It pads such an axis to its capacity, `expr.hi`, and masks the
    padding, so that programs hold neither extents nor symbols.
    """

    __slots__ = ()
    expr: "Expr"

    def value(self) -> Any:
        """Computes it, as an int64 scalar of the program."""
        raise NotImplementedError


def capacity(size: int | Extent) -> int:
    return size.expr.hi if isinstance(size, Extent) else size


Atom: TypeAlias = Variable | Read | Apply | Symbol


class Expr(_Term):
    __slots__ = ("constant", "overflows", "terms")

    def __init__(self, constant: int, terms: Iterable[tuple[Atom, int]] = ()) -> None:
        kept, constant = [], operator.index(constant)
        for atom, factor in terms:
            if atom.lo == atom.hi:
                constant += atom.lo * factor
            elif factor:
                kept.append((atom, operator.index(factor)))
        if len(kept) > 1:
            kept.sort(key=lambda term: term[0].key)
        self.constant, self.terms = constant, tuple(kept)
        lo = hi = constant
        for atom, factor in kept:
            lo += factor * (atom.lo if factor > 0 else atom.hi)
            hi += factor * (atom.hi if factor > 0 else atom.lo)
        # A sum that may leave int64 wraps around on the machine, so nothing is known about it.
        self.overflows = lo < INT_MIN or hi > INT_MAX
        if self.overflows:
            lo, hi = INT_MIN, INT_MAX
        key = (-1, constant, tuple([(atom.key, factor) for atom, factor in kept]))
        self._describe(key, lo, hi, [atom for atom, _ in kept])

    @property
    def is_constant(self) -> bool:
        return not self.terms

    @property
    def atom(self) -> Atom | None:
        """The atom that this expression is, if it is nothing more."""
        if self.constant == 0 and len(self.terms) == 1 and self.terms[0][1] == 1:
            return self.terms[0][0]
        return None

    @property
    def variable(self) -> int | None:
        atom = self.atom
        return atom.name if isinstance(atom, Variable) else None

    def stride(self, name: int) -> int | None:
        """How much it grows when the variable grows by 1, or None if that varies."""
        stride = 0
        for atom, factor in self.terms:
            if name in atom.variables:
                if not isinstance(atom, Variable):
                    return None
                stride += factor
        return stride

    def atoms(self) -> Iterator[Atom]:
        """Every atom, inner ones first."""
        for atom, _ in self.terms:
            if isinstance(atom, Apply):
                yield from atom.a.atoms()
                yield from atom.b.atoms()
            elif isinstance(atom, Read):
                for index in atom.indices:
                    yield from index.atoms()
            yield atom

    def __add__(self, other: "Expr | int") -> "Expr":
        return _plus(self, as_expr(other), 1)

    def __sub__(self, other: "Expr | int") -> "Expr":
        return _plus(self, as_expr(other), -1)

    def __rsub__(self, other: int) -> "Expr":
        return _plus(as_expr(other), self, -1)

    def __neg__(self) -> "Expr":
        return linear([(self, -1)])

    def __mul__(self, other: "Expr | int") -> "Expr":
        return product(self, as_expr(other))

    def __floordiv__(self, divisor: int) -> "Expr":
        return floor_divide(self, operator.index(divisor))

    def __mod__(self, divisor: int) -> "Expr":
        return modulo(self, operator.index(divisor))

    __radd__ = __add__
    __rmul__ = __mul__

    def __repr__(self) -> str:
        """With the ranges of its reads, since a region's digest is made from this."""
        ranges = [(atom.lo, atom.hi) for atom in self.atoms() if isinstance(atom, Read)]
        return f"{show(self)} for reads in {ranges}" if ranges else show(self)


ZERO, ONE = Expr(0), Expr(1)
_remembered = lru_cache(maxsize=4096)  # Each pass folds much the same expressions as the last.
_constant = _remembered(Expr)


def as_expr(value: Expr | Atom | Extent | int) -> Expr:
    if isinstance(value, Expr):
        return value
    if isinstance(value, Extent):
        return value.expr
    return _alone(value) if isinstance(value, _Term) else _constant(int(value))


@_remembered
def _alone(atom: Atom) -> Expr:
    return Expr(0, [(atom, 1)])


def variable(name: int, size: int) -> Expr:
    """A variable that runs over `range(size)`."""
    return _counter(name, capacity(size))


@_remembered
def _counter(name: int, size: int) -> Expr:
    return Expr(0, [(Variable(name, 0, size - 1), 1)]) if size > 1 else ZERO


def linear(parts: Iterable[tuple[Expr, int]], constant: int = 0) -> Expr:
    factors: dict[Atom, int] = {}
    for part, scale in parts:
        constant += part.constant * scale
        for atom, factor in part.terms:
            factors[atom] = factors.get(atom, 0) + factor * scale
    for atom, factor in factors.items():
        if _is_digit(atom) and factor and len(factors) > 1:
            for upper, joined in _next_digits(atom, factors):
                wanted = factor * atom.b.constant
                if upper.terms and all(factors.get(a) == f * wanted for a, f in upper.terms):
                    others = Expr(constant, (x for x in factors.items() if x[0] is not atom))
                    return linear([(others, 1), (upper, -wanted), (joined, factor)])
    return Expr(constant, factors.items()) if factors else _constant(constant)


def _is_digit(atom: Atom | None) -> TypeGuard[Apply]:
    return isinstance(atom, Apply) and atom.op == "mod"


def _next_digits(digit: Apply, atoms: Iterable[Atom]) -> Iterator[tuple[Expr, Expr]]:
    """What may stand above the digit e % c in a sum, and what the two then make."""
    e, c = digit.a, digit.b.constant
    yield e // c, e
    for k in {x.b.constant for x in atoms if _is_digit(x) and x is not digit}:
        if c * k <= INT_MAX:
            yield e // c % k, e % (c * k)


def _plus(a: Expr, b: Expr, sign: int) -> Expr:
    if not (b.terms or b.constant):
        return a
    return b if sign == 1 and not (a.terms or a.constant) else linear([(a, 1), (b, sign)])


@_remembered
def strided(indices: tuple[Expr, ...], strides: tuple[int, ...]) -> Expr:
    return linear(zip(indices, strides, strict=True))


def _split(e: Expr, divisor: int) -> tuple[Expr, Expr]:
    """(q, r) with e = divisor·q + r, where q has every term that the divisor divides."""
    if e.overflows:
        return ZERO, e
    whole = [(atom, factor // divisor) for atom, factor in e.terms if factor % divisor == 0]
    if not whole and 0 <= e.constant < divisor:
        return ZERO, e
    rest = Expr(e.constant % divisor, [term for term in e.terms if term[1] % divisor])
    return (ZERO, e) if rest.overflows else (Expr(e.constant // divisor, whole), rest)


def _radix(e: Expr, divisor: int) -> tuple[int, Expr, Expr] | None:
    """(g, q, r) with e = g·q + r and 0 <= r < g, for a proper factor g of the divisor."""
    for g in sorted({math.gcd(factor, divisor) for _, factor in e.terms}, reverse=True):
        if 1 < g < divisor:
            q, r = _split(e, g)
            if r.lo >= 0 and r.hi < g:
                return g, q, r
    return None


@_remembered
def floor_divide(e: Expr, divisor: int) -> Expr:
    if divisor < 0:
        return floor_divide(-e, -divisor)
    whole, rest = _split(e, divisor)
    lo, hi = rest.lo // divisor, rest.hi // divisor
    if lo == hi:
        return whole + lo
    if radix := _radix(rest, divisor):
        return whole + radix[1] // (divisor // radix[0])
    if _is_digit(only := rest.atom) and only.b.constant % divisor == 0:  # As `unravel` has it.
        return whole + only.a // divisor % (only.b.constant // divisor)
    for atom, factor in rest.terms:  # (a + b // d) // n  ->  (d·a + b) // (d·n)
        if isinstance(atom, Apply) and atom.op == "div" and factor == 1:
            inner = atom.b.constant
            merged = linear([(rest, inner), (as_expr(atom), -inner), (atom.a, 1)])
            exact = not (rest.overflows or merged.overflows or atom.a.overflows)
            if inner * divisor <= INT_MAX and (exact or rest.atom is atom):
                return whole + merged // (inner * divisor)
    return whole + as_expr(Apply("div", rest, as_expr(divisor), lo, hi))


@_remembered
def modulo(e: Expr, divisor: int) -> Expr:
    if divisor < 0:
        return -modulo(-e, -divisor)
    _, rest = _split(e, divisor)
    if rest.lo // divisor == rest.hi // divisor:
        return rest - rest.lo // divisor * divisor
    if radix := _radix(rest, divisor):
        g, q, r = radix
        return q % (divisor // g) * g + r
    for atom, factor in rest.terms:
        if _is_digit(atom) and atom.b.constant % divisor == 0:
            unwrapped = linear([(rest, 1), (as_expr(atom), -factor), (atom.a, factor)])
            if not (rest.overflows or unwrapped.overflows):
                return unwrapped % divisor
    return as_expr(Apply("mod", rest, as_expr(divisor), 0, divisor - 1))


def wrap(e: Expr, size: int) -> Expr:
    """Python's reading of an index: a negative one counts from the end. Out of range, it is 0."""
    if isinstance(size, Extent):  # Then it is left out of range.
        return e + less(e, 0) * size
    if size <= 1 or e.hi < -size or e.lo >= size:
        return ZERO
    if e.lo >= -size and e.hi < size:
        return e % size
    return as_expr(Apply("wrap", e, Expr(size), 0, size - 1))


def within(e: Expr, size: int) -> Expr:
    """The condition 0 <= e < size."""
    if isinstance(size, Extent):
        return minimum(within(e, capacity(size)), less(e, size))
    if e.hi < 0 or e.lo >= size or size <= 0:
        return ZERO
    if e.lo >= 0 and e.hi < size:
        return ONE
    return as_expr(Apply("within", e, Expr(size), 0, 1))


def less(a: Expr | int, b: Expr | int) -> Expr:
    """The condition a < b."""
    return _less(as_expr(a), as_expr(b))


@_remembered
def _less(a: Expr, b: Expr) -> Expr:
    gap = b - a
    if not (gap.overflows or a.overflows or b.overflows):
        if gap.lo > 0 or gap.hi <= 0:
            return ONE if gap.lo > 0 else ZERO
        if (gap.lo, gap.hi) == (0, 1):
            return gap
        a, b = ZERO, gap
    return as_expr(Apply("less", a, b, 0, 1))


def equal(a: Expr | int, b: Expr | int) -> Expr:
    return within(as_expr(a) - b, 1)


def minimum(a: Expr, b: Expr) -> Expr:
    if less(b, a) == ZERO:
        return a
    if less(a, b) == ZERO:
        return b
    return as_expr(Apply("min", a, b, min(a.lo, b.lo), min(a.hi, b.hi)))


def maximum(a: Expr, b: Expr) -> Expr:
    if less(a, b) == ZERO:
        return a
    if less(b, a) == ZERO:
        return b
    return as_expr(Apply("max", a, b, max(a.lo, b.lo), max(a.hi, b.hi)))


def clamp(e: Expr, lo: int, hi: int) -> Expr:
    e = e if e.lo >= lo else maximum(e, Expr(lo))
    return e if e.hi <= hi else minimum(e, Expr(hi))


@_remembered
def product(a: Expr, b: Expr) -> Expr:
    if a.is_constant or b.is_constant:
        return linear([(b, a.constant) if a.is_constant else (a, b.constant)])
    corners = [x * y for x in (a.lo, a.hi) for y in (b.lo, b.hi)]
    a, b = sorted((a, b), key=lambda e: e.key)
    return as_expr(Apply("mul", a, b, min(corners), max(corners)))


def quotient(a: Expr, b: Expr) -> Expr:
    """a // b, for a positive b. Unless b is constant it holds a `Symbol`, so no program has it."""
    if b.is_constant:
        return a // b.constant
    corners = [x // y for x in (a.lo, a.hi) for y in (max(b.lo, 1), b.hi)]
    return as_expr(Apply("quotient", a, b, min(corners), max(corners)))


def remainder(a: Expr, b: Expr) -> Expr:
    """a % b, likewise."""
    return a % b.constant if b.is_constant else as_expr(Apply("remainder", a, b, 0, b.hi - 1))


def _wrap_values(a: Any, size: Any) -> Any:
    return np.where((a >= -size) & (a < size), a % size, 0)


# Each operation's folding constructor, and its meaning on arrays.
OPERATIONS: dict[str, tuple[Callable[[Expr, Expr], Expr], Callable[[Any, Any], Any]]] = {
    "div": (lambda a, b: a // b.constant, np.floor_divide),
    "mod": (lambda a, b: a % b.constant, np.mod),
    "wrap": (lambda a, b: wrap(a, b.constant), _wrap_values),
    "within": (lambda a, b: within(a, b.constant), lambda a, b: (a >= 0) & (a < b)),
    "less": (less, np.less),
    "min": (minimum, np.minimum),
    "max": (maximum, np.maximum),
    "mul": (product, np.multiply),
    "quotient": (quotient, np.floor_divide),
    "remainder": (remainder, np.mod),
}

Reader: TypeAlias = Callable[[Read, tuple[Expr, ...]], Expr]


def substitute(
    e: Expr,
    values: Mapping[int, Expr],
    read: Reader | None = None,
    symbol: Callable[[Symbol], Expr] | None = None,
    _done: dict[Expr, Expr] | None = None,
) -> Expr:
    """Replaces variables by `values`, each read by `read` of it and its new indices, and so on."""
    others_change = (read is not None and e.operands) or (symbol is not None and e.is_open)
    if not others_change and values.keys().isdisjoint(e.variables):
        return e
    if isinstance(only := e.atom, Variable):
        return values[only.name]
    done = {} if _done is None else _done  # A slice's bounds repeat their parts many times.
    if e in done:
        return done[e]

    def replace(atom: Atom) -> Expr:
        if isinstance(atom, Variable):
            return values[atom.name] if atom.name in values else as_expr(atom)
        if isinstance(atom, Symbol):
            return symbol(atom) if symbol else as_expr(atom)
        if isinstance(atom, Apply):
            a, b = (substitute(part, values, read, symbol, done) for part in (atom.a, atom.b))
            return OPERATIONS[atom.op][0](a, b)
        indices = tuple(substitute(index, values, read, symbol, done) for index in atom.indices)
        if read is not None:
            return read(atom, indices)
        return as_expr(Read(atom.operand, indices, atom.lo, atom.hi))

    terms = [(replace(atom), factor) for atom, factor in e.terms]
    return done.setdefault(e, linear(terms, e.constant) if e.atom is None else terms[0][0])


def wrap_to_int64(value: int) -> int:
    return (value - INT_MIN) % 2**64 + INT_MIN


def evaluate(e: Expr, values: Mapping[int, Any], operands: Sequence[Any] = ()) -> Any:
    """The value for integers or broadcastable integer arrays. Reads are clamped to their array."""
    total: Any = np.int64(wrap_to_int64(e.constant))
    for atom, factor in e.terms:
        if isinstance(atom, Variable | Symbol):
            term = values[atom.name]
        elif isinstance(atom, Apply):
            a, b = evaluate(atom.a, values, operands), evaluate(atom.b, values, operands)
            term = OPERATIONS[atom.op][1](a, b)
        else:
            array = operands[atom.operand]
            place = (
                np.clip(evaluate(index, values, operands), 0, size - 1)
                for index, size in zip(atom.indices, array.shape, strict=True)
            )
            term = array[tuple(place)] if array.size else 0
        total = np.add(total, np.multiply(term, wrap_to_int64(factor), dtype=np.int64))
    return total


_FORMATS = {"div": "({} // {})", "mod": "({} % {})", "mul": "({} * {})", "less": "({} < {})"}


def show(
    e: Expr,
    name: Callable[[int], str] = "i{}".format,
    operand: Callable[[int], str] = "operand{}".format,
) -> str:
    def text(atom: Atom) -> str:
        if isinstance(atom, Variable):
            return name(atom.name)
        if isinstance(atom, Symbol):
            return f"n{atom.name}"
        if isinstance(atom, Read):
            place = ", ".join(show(index, name, operand) for index in atom.indices)
            return operand(atom.operand) + (f"[{place}]" if place else "")
        a, b = (show(part, name, operand) for part in (atom.a, atom.b))
        if atom.op in ("div", "mod", "mul"):
            a, b = (f"({part})" if " " in part else part for part in (a, b))
        return _FORMATS.get(atom.op, atom.op + "({}, {})").format(a, b)

    parts = [{1: "", -1: "-"}.get(factor, f"{factor}*") + text(atom) for atom, factor in e.terms]
    if e.constant or not parts:
        parts.append(str(e.constant))
    return " + ".join(parts).replace("+ -", "- ")
