"""Statements: straight-line code over a box of indices, before any loop order is chosen."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

from indicial.errors import Location
from indicial.index import expr as ex
from indicial.index import maps
from indicial.index.bounds import Bounds, gaps
from indicial.index.expr import Expr, Variable
from indicial.index.feasibility import is_feasible
from indicial.index.maps import Shape
from indicial.schedule.loops import (
    Access,
    Buffer,
    Check,
    Indices,
    Item,
    Load,
    Scalar,
    Store,
    Summary,
    fresh_name,
)
from indicial.schedule.names import defines, uses
from indicial.schedule.ranges import bounds_on, ends_by, on_counter
from indicial.schedule.scalars import Code
from indicial.schedule.substitution import Substitution
from indicial.schedule.target import Target


class Product(NamedTuple):
    """Marks a statement as a matrix product: target += left[rows, terms] · right[terms, columns].

    Its other axes are a batch, which may be summed over too.
    """

    rows: tuple[int, ...]
    columns: tuple[int, ...]
    terms: tuple[int, ...]
    left: Scalar
    right: Scalar
    keeps_zeros: bool
    tiled: bool = False
    overwrites: bool = False  # The target hasn't been cleared.
    is_mirrored: bool = False  # What lies below the diagonal will be copied from above it.

    @property
    def axes(self) -> tuple[int, ...]:
        return self.rows + self.columns + self.terms


class Shift(NamedTuple):
    """An access's index along `dim` is a step plus `by`. If it `wraps`, that is modulo the size."""

    dim: int
    by: int
    wraps: bool = False


@dataclass(eq=False, frozen=True)
class Statement:
    """`axes` gives each index's name and size. The body ends in its one store or check."""

    axes: Mapping[int, int]
    body: Sequence[Item]
    location: Location | None
    product: Product | None = None
    inlined: tuple[Location, ...] = ()  # The lines of the work that is done on the spot.
    outermost: int | None = None  # An axis whose loop must be outside those of the others.

    @property
    def locations(self) -> tuple[Location, ...]:
        return tuple(filter(None, (self.location, *self.inlined)))

    @cached_property
    def accesses(self) -> list[Access]:
        return [item for item in self.body if isinstance(item, Load | Store)]

    @cached_property
    def store(self) -> Store | None:
        return next((item for item in self.accesses if isinstance(item, Store)), None)

    @cached_property
    def summary(self) -> Summary:
        reads = frozenset(x.buffer for x in self.accesses if x is not self.store)
        return Summary(reads, frozenset([self.store.buffer] if self.store else ()))

    @cached_property
    def size(self) -> int:
        return math.prod(self.axes.values())

    def count(self, axes: Iterable[int]) -> int:
        return math.prod(self.axes.get(axis, 1) for axis in axes)

    @cached_property
    def inner_names(self) -> frozenset[int]:
        return frozenset(self.axes).union(filter(None, map(defines, self.body)))

    def slicings(self, access: Access, axis: int) -> frozenset["Slicing"]:
        """The ways in which each step of the axis has a slice of the buffer to itself."""
        if (access, axis) not in self._slicings:  # Fusion asks for each group that it tries.
            self._slicings[access, axis] = self._find_slicings(access, axis)
        return self._slicings[access, axis]

    @cached_property
    def _slicings(self) -> dict[tuple[Access, int], frozenset["Slicing"]]:
        return {}

    def _find_slicings(self, access: Access, axis: int) -> frozenset["Slicing"]:
        found = []
        for dim, index in enumerate(access.indices):
            if axis in index.variables:
                if index.variable == axis:
                    found.append((dim, ex.ZERO))
                elif index.stride(axis) == 1 and index.variables & self.inner_names == {axis}:
                    found.append((dim, index - ex.variable(axis, self.axes[axis])))
        return frozenset(found)

    @property
    def reads_what_it_overwrites(self) -> bool:
        """Whether one step may read an element that another has stored to."""
        store = self.store
        if store is None or not self.axes:
            return False
        once = store.unique or all(self.slicings(store, axis) for axis in self.axes)
        loads = (x for x in self.accesses if isinstance(x, Load) and x.buffer is store.buffer)
        others = (x for x in loads if not once or x.indices != store.indices)
        return any(self._may_meet(store, load) for load in others)

    def reads_neighbours(self, buffer: Buffer) -> bool:
        """Whether it reads the buffer at a shift along one of its axes, as a stencil does."""
        loads = (x for x in self.accesses if isinstance(x, Load) and x.buffer is buffer)
        shifts = (self.shift(load, axis) for load in loads for axis in self.axes)
        return any(shift and shift.by for shift in shifts)

    def shift(self, access: Access, axis: int) -> Shift | None:
        """If the access keeps a fixed distance from the axis's step."""
        size = self.axes[axis]
        for dim, index in enumerate(access.indices):
            if index.variables != {axis}:
                continue
            if index.stride(axis) == 1:
                return Shift(dim, index.constant)
            first = ex.substitute(index, {axis: ex.ZERO}).constant
            if (
                access.buffer.shape[dim] == size
                and index == (ex.variable(axis, size) + first) % size
            ):
                return Shift(dim, min(first, first - size, key=abs), wraps=True)
        return None

    def _may_meet(self, store: Store, load: Load) -> bool:
        """In any two steps whose stores happen."""

        def again(e: Expr) -> Expr:
            own = (x for x in e.atoms() if isinstance(x, Variable) and x.name in self.inner_names)
            return ex.substitute(
                e, {x.name: ex.as_expr(Variable(-x.name, x.lo, x.hi)) for x in own}
            )

        guarding = [gap for guard in store.guards for gap in gaps(guard)]
        apart = (a - again(b) for a, b in zip(store.indices, load.indices, strict=True))
        return is_feasible([*guarding, *map(again, guarding)], apart)

    def may_loop_over(self, axis: int, target: Target) -> bool:
        if self.outermost in self.axes:
            return axis == self.outermost
        allowed = list(filter(self._keeps_order, self.axes))
        return axis in ([a for a in allowed if not self.is_ragged(a, target)] or allowed)

    def _keeps_order(self, axis: int) -> bool:
        """Ordered stores must meet each element in C order."""
        store = self.store
        if store is None or not store.ordered or self.slicings(store, axis):
            return True
        return axis == next(a for a in self.axes if not self.slicings(store, a))

    def is_ragged(self, axis: int, target: Target) -> bool:
        """Whether its length is looked up by another axis, whose loop must then be outside."""
        may_be = bool(self.bounds) and self.axes[axis] > target.short_row
        return may_be and ends_by(self.bounds, axis, self.looked_up, self.axes.keys())

    def ends(self, axis: int, bounds: Bounds | None = None) -> Bounds:
        """The upper bounds on the axis that no other axis changes, among its own or those given."""
        given = self.bounds if bounds is None else bounds
        found = on_counter(given, axis, self.looked_up.union(self.axes)) if given else ()
        return tuple(gap for gap in found if (gap.stride(axis) or 0) < 0)

    @cached_property
    def bounds(self) -> Bounds:
        return bounds_on(self.body[-1])

    @cached_property
    def looked_up(self) -> frozenset[int]:
        """The registers that depend on its axes."""
        names = set(self.axes)
        for item in self.body:
            if (name := defines(item)) is not None and not names.isdisjoint(uses(item)):
                names.add(name)
        return frozenset(names - self.axes.keys())

    def substituted(self, substitution: Substitution, **changes: Any) -> "Statement":
        return replace(self, body=tuple(map(substitution.operands, self.body)), **changes)


Slicing: TypeAlias = tuple[int, Expr]  # A dimension, and the offset of an axis along it.


def statement(
    shape: Shape, write: Callable[[Code, Indices], object], location: Location | None
) -> list[Statement]:
    """The statement that `write` emits at a general index. There is none if it has no effect."""
    if 0 in shape:
        return []
    code, names = Code(), [fresh_name() for _ in shape]
    write(code, tuple(map(ex.variable, names, shape)))
    items = code.draft.items
    if not (items and isinstance(items[-1], Store | Check)):
        return []
    axes = {name: size for name, size in zip(names, shape, strict=True) if size > 1}
    return [Statement(axes, items, location, inlined=(*code.locations,))]


def fill(buffer: Buffer, value: Scalar, location: Location | None = None) -> list[Statement]:
    return statement(buffer.shape, lambda code, at: code.store(Store(buffer, at, value)), location)


def copy(
    target: Buffer, source: Buffer, combiner: str | None = None, location: Location | None = None
) -> list[Statement]:
    def write(code: Code, at: Indices) -> None:
        needed: Bounds = ()
        if source.rows is not None:  # Whatever reads the copy keeps to these rows too.
            rows = code.as_index(code.load(source.rows, ()))
            needed = (ex.clamp(rows, 0, source.shape[0]) - at[0],)
        value = code.load(source, at, maps.conjunction(ex.less(0, gap) for gap in needed))
        code.store(Store(target, at, value, combiner, needed=needed))

    return statement(target.shape, write, location)
