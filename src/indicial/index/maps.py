"""Index maps: from the indices of one array to the indices of another."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TypeAlias

from indicial.index import expr as ex
from indicial.index.expr import ONE, ZERO, Apply, Expr, Extent, Read, Reader

Shape: TypeAlias = tuple[int, ...]


def is_open(shape: Iterable[object]) -> bool:
    """Whether some axis has its length only at run time."""
    return any(isinstance(size, Extent) for size in shape)


def capacities(shape: Shape) -> Shape:
    return tuple(map(ex.capacity, shape))


def surely_equal(a: Shape, b: Shape) -> bool:
    """Unlike `==`, it assumes nothing about lengths that are known only at run time."""
    if not (is_open(a) or is_open(b)):
        return a == b
    return list(map(ex.as_expr, a)) == list(map(ex.as_expr, b))


@lru_cache(maxsize=4096)
def axes(shape: Shape) -> tuple[Expr, ...]:
    """A variable for each axis, named by its position."""
    return tuple(ex.variable(k, size) for k, size in enumerate(shape))


def conjunction(conditions: Iterable[Expr]) -> tuple[Expr, ...]:
    """The normal form of a set of conditions that must all hold."""
    kept = set(conditions) - {ONE}
    return (ZERO,) if ZERO in kept else tuple(sorted(kept, key=lambda e: e.key))


def in_bounds(indices: Sequence[Expr], shape: Shape) -> tuple[Expr, ...]:
    pairs = list(zip(indices, shape, strict=True))
    below = (ex.less(i, size) for i, size in pairs if isinstance(size, Extent))
    return conjunction((*(ex.within(i, ex.capacity(size)) for i, size in pairs), *below))


def c_strides(shape: Shape) -> Shape:
    return tuple(math.prod(shape[k + 1 :]) for k in range(len(shape)))


def ravel(indices: Sequence[Expr], shape: Shape) -> Expr:
    pairs = zip(indices, c_strides(shape), strict=True)
    return sum((i * step for i, step in pairs), ZERO) if is_open(shape) else ex.linear(pairs)


def unravel(flat: Expr, shape: Shape) -> tuple[Expr, ...]:
    if 0 in shape:
        return (ZERO,) * len(shape)
    if is_open(shape[1:]):
        later: list[Expr] = []
        for n in reversed(shape[1:]):
            size = ex.maximum(ex.as_expr(n), ONE)
            flat, later = ex.quotient(flat, size), [ex.remainder(flat, size), *later]
        return (flat, *later)
    pairs = zip(c_strides(shape), shape, strict=True)
    return tuple(flat // step % ex.capacity(size) for step, size in pairs)


@dataclass(frozen=True)
class IndexMap:
    """Sends each point of `shape` to `indices`, or nowhere if one of `guards` is 0."""

    shape: Shape
    indices: tuple[Expr, ...]
    guards: tuple[Expr, ...] = ()

    def __repr__(self) -> str:
        return self._text

    @cached_property
    def _text(self) -> str:
        """The digest of each region that holds the map is made from this."""
        return f"IndexMap({self.shape}, {self.indices}, {self.guards})"

    @cached_property
    def expressions(self) -> tuple[Expr, ...]:
        return (*self.indices, *self.guards)

    @cached_property
    def used_axes(self) -> frozenset[int]:
        return frozenset().union(*(e.variables for e in self.expressions))

    @cached_property
    def operands(self) -> frozenset[int]:
        return frozenset().union(*(e.operands for e in self.expressions))

    @cached_property
    def is_open(self) -> bool:
        return is_open(self.shape) or any(e.is_open for e in self.expressions)

    @property
    def weight(self) -> int:
        return sum(e.weight for e in self.expressions)

    def substitute(
        self, shape: Shape, values: Mapping[int, Expr], read: Reader | None = None
    ) -> "IndexMap":
        return IndexMap(
            shape,
            tuple(ex.substitute(e, values, read) for e in self.indices),
            conjunction(ex.substitute(e, values, read) for e in self.guards),
        )

    def guarded(self, conditions: Iterable[Expr]) -> "IndexMap":
        return IndexMap(self.shape, self.indices, conjunction((*self.guards, *conditions)))

    def is_total(self, target: Shape) -> bool:
        """Whether every point provably lands inside `target`."""
        return not self.guards and not in_bounds(self.indices, target)

    def is_identity(self, target: Shape) -> bool:
        is_whole = not self.guards and surely_equal(self.shape, target)
        return is_whole and self.indices == axes(target)

    def is_injective(self, target: Shape) -> bool:
        """Whether no two points provably land on one element."""
        padded = IndexMap(capacities(self.shape), self.indices, self.guards)
        return math.prod(invert(padded, capacities(target)).shape[len(target) :]) <= 1

    def is_strided(self, strides: Sequence[int]) -> bool:
        """Whether each axis steps evenly through an array with these strides."""
        address = ex.linear(zip(self.indices, strides, strict=True))
        return all(address.stride(k) is not None for k in address.variables)

    def strided(self, target: Shape, strides: Sequence[int]) -> tuple[int, Shape] | None:
        """The offset and strides that read a strided array through this map, if there are any."""
        if (
            self.operands
            or self.is_open
            or not (self.is_total(target) and self.is_strided(strides))
        ):
            return None
        address = ex.linear(zip(self.indices, strides, strict=True))
        return address.constant, tuple(address.stride(k) or 0 for k in range(len(self.shape)))


def identity(shape: Shape) -> IndexMap:
    return IndexMap(shape, axes(shape))


@lru_cache(maxsize=4096)
def projection(shape: Shape, kept: tuple[int | None, ...]) -> IndexMap:
    """Target axis d follows axis `kept[d]`, or stays at 0 where that is None."""
    return IndexMap(shape, tuple(ZERO if k is None else axes(shape)[k] for k in kept))


def broadcast(target: Shape, shape: Shape) -> IndexMap:
    """NumPy's broadcasting of `target` to `shape`."""
    lead = len(shape) - len(target)
    map = projection(shape, tuple(None if n == 1 else lead + d for d, n in enumerate(target)))
    if not is_open(target):
        return map
    triples = zip(map.indices, target, shape[lead:], strict=True)  # One may be 1 at run time.
    return IndexMap(shape, tuple(i if n == m else i * _stride(n, m) for i, n, m in triples))


def _stride(size: int, stretched: int) -> Expr:
    """0 for an axis that is stretched, and else 1. It folds if the sizes later prove equal."""
    is_one = ex.equal(size, 1)
    return 1 - is_one if is_one.is_constant else ex.equal(size, stretched)


def transposition(target: Shape, order: Sequence[int]) -> IndexMap:
    shape = tuple(target[d] for d in order)
    return projection(shape, tuple(list(order).index(d) for d in range(len(target))))


@lru_cache(maxsize=4096)
def reshaping(target: Shape, shape: Shape) -> IndexMap:
    if not (is_open(target) or is_open(shape)):
        return IndexMap(shape, unravel(ravel(axes(shape), shape), target))
    # Dividing by a length known at run time is slow, so groups that match are kept apart:
    # (b, n, 6) -> (b, 3n, 2) is b -> b and (n, 6) -> (3n, 2), whose strides are plain ints.
    for old, new in itertools.product(range(1, len(target)), range(1, len(shape))):
        if surely_equal((math.prod(target[:old]),), (math.prod(shape[:new]),)):
            first, rest = reshaping(target[:old], shape[:new]), reshaping(target[old:], shape[new:])
            later = dict(enumerate(axes(shape)[new:]))
            return IndexMap(shape, first.indices + rest.substitute(shape, later).indices)
    flat, moving = ravel(axes(shape), shape), [not surely_equal((n,), (1,)) for n in target]
    indices = iter(unravel(flat, tuple(itertools.compress(target, moving))))
    return IndexMap(shape, tuple(next(indices) if moves else ZERO for moves in moving))


def renumbered(numbers: Mapping[int, int] | Sequence[int]) -> Reader:
    return lambda read, at: ex.as_expr(Read(numbers[read.operand], at, read.lo, read.hi))


def compose(outer: IndexMap, inner: IndexMap, outer_operands: int) -> IndexMap:
    """The map that applies `outer` and then `inner`, whose operands follow `outer`'s."""
    shifted = renumbered({k: k + outer_operands for k in inner.operands})
    both = inner.substitute(outer.shape, dict(enumerate(outer.indices)), shifted)
    return both.guarded((*outer.guards, *in_bounds(outer.indices, inner.shape)))


@lru_cache(maxsize=4096)
def invert(forward: IndexMap, target: Shape) -> IndexMap:
    """Lists the points that land on each element of `target`.

    The result's shape is `target` followed by the axes that couldn't be solved for. Each point
    that lands on an element appears exactly once along those axes.
    """
    rank = len(forward.shape)
    places = [ex.variable(rank + d, size) for d, size in enumerate(target)]
    best = _solve(forward, list(zip(forward.indices, places, strict=True)), target)
    if math.prod(best.shape[len(target) :]) > 1 and not in_bounds(forward.indices, target):
        # A reshape tangles its axes with // and %, but keeps the flat position.
        flat = _solve(forward, [(ravel(forward.indices, target), ravel(places, target))], target)
        best = min(best, flat, key=lambda inverse: math.prod(inverse.shape))
    return best


def _solve(forward: IndexMap, equations: list[tuple[Expr, Expr]], target: Shape) -> IndexMap:
    rank = len(forward.shape)
    solution, guards = list(axes(forward.shape)), list(forward.guards)
    unknown = {k for k in range(rank) if forward.shape[k] != 1}
    while equations:
        left, right = equations.pop(0)
        step = _isolate(left, right, unknown, forward.shape)
        if step is None:
            guards.append(ex.equal(left, right))
            continue
        name, value, remainder = step
        unknown.remove(name)
        known = {name: value}
        solution = [ex.substitute(e, known) for e in solution]
        guards = [ex.substitute(e, known) for e in guards]
        guards.append(ex.within(value, forward.shape[name]))
        equations = [
            (ex.substitute(a, known), ex.substitute(b, known)) for a, b in (*remainder, *equations)
        ]
    free = sorted(unknown)
    shape = (*target, *(forward.shape[k] for k in free))
    names = [*range(rank, rank + len(target)), *free]
    inverse = IndexMap(shape, tuple(solution), tuple(guards))
    return inverse.substitute(shape, dict(zip(names, axes(shape), strict=True)))


def _isolate(
    left: Expr, right: Expr, unknown: set[int], sizes: Shape
) -> tuple[int, Expr, list[tuple[Expr, Expr]]] | None:
    """Solves left = right for one unknown. Returns it, its value, and what must still hold.

    The other terms may overflow, since moving one across the equals sign is exact modulo 2⁶⁴.
    """
    inner = left.atom
    if isinstance(inner, Apply) and inner.op == "mod" and not inner.a.overflows:
        period = inner.b.constant
        for k in sorted(unknown & (inner.variables - right.variables)):
            sign = inner.a.stride(k)
            if sign in (1, -1) and sizes[k] <= period:
                value = (right - inner.a + ex.variable(k, sizes[k]) * sign) * sign % period
                return k, value, [(ex.within(right, period), ONE)]
    strides = {k: s for k in sorted(unknown - right.variables) if (s := left.stride(k))}
    if not strides or any(abs(s) * sizes[k] > ex.INT_MAX for k, s in strides.items()):
        return None
    name = max(strides, key=lambda k: abs(strides[k]) * sizes[k])
    if strides[name] < 0:
        left, right = -left, -right
    stride = abs(strides[name])
    rest = left - ex.variable(name, sizes[name]) * stride
    if rest.hi - rest.lo < stride:  # A digit of a mixed-radix number: the rest is the remainder.
        return name, (right - rest.lo) // stride, [(rest - rest.lo, (right - rest.lo) % stride)]
    return name, (right - rest) // stride, [(ZERO, (right - rest) % stride)]
