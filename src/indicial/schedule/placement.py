"""Keeps track of where each of a region's values is, and of which buffers may be overwritten."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from indicial.errors import Location
from indicial.index.bounds import Bounds
from indicial.index.expr import Expr
from indicial.index.maps import Shape
from indicial.ir.core import Node, Region, Var, type_of
from indicial.ir.types import INT64, Type
from indicial.primitives.indexing import empty
from indicial.schedule import statements
from indicial.schedule.demand import Demand
from indicial.schedule.elements import Elements, Source
from indicial.schedule.fusion import Piece
from indicial.schedule.layout import memory_order
from indicial.schedule.loops import Buffer, Constant, Indices, Item, Reserve, Store
from indicial.schedule.scalars import Code, constant, zero
from indicial.schedule.statements import Statement
from indicial.schedule.storage import plan_storage
from indicial.schedule.supports import useful
from indicial.schedule.target import Target

Swaps = list[tuple[Buffer, Buffer]]


class Copy(NamedTuple):
    """An update that can't be in place, because the old array is still needed or isn't ours."""

    type: Type
    location: Location


class Placement:
    """Leaves each result in its destination. It may overwrite those at any time that suits it.

    Given `swaps`, it may leave a result in another buffer, and list it there instead.
    """

    def __init__(
        self,
        region: Region,
        target: Target,
        inputs: Sequence[Source],
        destinations: Sequence[Buffer | None],
        copies: list[Copy],
        demand: Demand,
        swaps: Swaps | None,
    ) -> None:
        self.region, self.target, self.demand = region, target, demand
        self.plan = plan_storage(region, target, demand)
        self.destinations, self.copies, self.swaps = destinations, copies, swaps
        self.sources: dict[Var, Source] = {}
        self.pieces: list[Piece] = []
        self.locals: list[Buffer] = []
        self.owned = set(filter(None, destinations))
        self.busy_until: dict[Buffer, int] = {}
        self.orders: dict[Var, Sequence[int]] = {}
        self.position = -1
        self.location: Location | None = None
        self.wanted_in = {v: d for v, d in zip(region.outputs, destinations, strict=True) if d}
        for old, new in self.plan.becomes.items():  # Latest first, so this follows whole chains.
            if new in self.wanted_in:
                self.wanted_in.setdefault(old, self.wanted_in[new])
        for var, source in zip(region.inputs, inputs, strict=True):
            self.assign(var, source)

    def assign(self, var: Var, source: Source) -> None:
        self.sources[var] = source
        if isinstance(source, Buffer):
            last = self.plan.last_read.get(var, self.position)
            self.busy_until[source] = max(self.busy_until.get(source, -1), last)

    def temporary(self, type_: Type, order: Sequence[int] | None = None) -> Buffer:
        buffer = Buffer(type_, order)
        self.locals += filter(None, (buffer, buffer.length))
        self.owned.add(buffer)
        return buffer

    def buffer_for(self, var: Var, *, in_c_order: bool = False) -> Buffer:
        """Its destination if that is free, or else a new buffer."""
        buffer = self.wanted_in.get(var)
        if buffer is None or self.busy_until.get(buffer, -1) >= self.position:
            order = buffer.order if buffer else self.orders.get(var, memory_order(self.region, var))
            buffer = self.temporary(type_of(var), None if in_c_order else order)
        elif in_c_order and not buffer.is_c_ordered:
            buffer = self.temporary(type_of(var))
        self.assign(var, buffer)
        return buffer

    def dies_here(self, var: Var) -> Buffer | None:
        """Its buffer, if this node may overwrite that."""
        source = self.sources[var]
        if not isinstance(source, Buffer) or source not in self.owned:
            return None
        return source if self.busy_until[source] <= self.position else None

    def takes_over(self, old: Var, new: Var) -> bool:
        """Gives `new` the buffer of `old`, if that dies here and `new` is wanted nowhere else."""
        buffer = self.dies_here(old)
        if buffer is None or self.wanted_in.get(new, buffer) is not buffer:
            return False
        self.assign(new, buffer)
        return True

    def copied(self, var: Var, order: Sequence[int] | None = None) -> Buffer:
        """Moves the value to a buffer of its own."""
        buffer = self.temporary(type_of(var), order)
        self.copy(buffer, var)
        self.assign(var, buffer)
        return buffer

    def stored(self, var: Var) -> Buffer:
        source = self.sources[var]
        if isinstance(source, Buffer):
            return source
        return self.copied(var, memory_order(self.region, var))

    def insist_on_order(self, operand: Var, result: Var) -> None:
        """Has both in their best order, even if they come from or go to a buffer in another."""
        order = memory_order(self.region, operand)
        if order and self.stored(operand).order != order:
            self.copied(operand, order)
        order, wanted = memory_order(self.region, result), self.wanted_in.get(result)
        if order and wanted and wanted.order != order:
            del self.wanted_in[result]

    def passed(self, var: Var) -> Source:
        """An operand of a region."""
        source = self.sources[var]
        return self.stored(var) if isinstance(source, Node) else source

    def updatable(self, old: Var, new: Var, *, weak: bool = False, shared: bool = False) -> Buffer:
        """A buffer for `new` that starts as `old`: its own, unless that is still needed."""
        buffer = None if shared else self.dies_here(old)
        if buffer is not None:
            self.assign(new, buffer)
            return buffer
        buffer = self.buffer_for(new)
        if _is_empty(old):
            self.clear_tape(buffer)
            return buffer
        if isinstance(self.sources[old], Buffer) and self.location is not None and old.shape:
            self.copies.append(Copy(type_of(old), self.location))
        self.copy(buffer, old, weak=weak)
        return buffer

    def carried(self, first: Var, last: Var, *, shared: bool) -> Buffer:
        """A buffer for a loop's carry. A small one is always new, so that it can be registers."""
        if type_of(last).nbytes > self.target.register_carry_bytes:
            return self.updatable(first, last, shared=shared)
        self.assign(last, buffer := self.temporary(type_of(last)))
        if _is_empty(first):
            self.clear_tape(buffer)
        else:
            self.copy(buffer, first)
        return buffer

    def make(self, shape: Shape, write: Callable[[Elements, Indices], object]) -> list[Statement]:
        sources, measures = self.sources, self.demand.supports.operands
        return statements.statement(
            shape, lambda code, at: write(Elements(code, sources, measures), at), self.location
        )

    def readable(self, bounds: Bounds) -> Bounds:
        """Those that could end a loop, and whose operands can't have been overwritten yet."""

        def is_intact(var: Var) -> bool:
            source = self.sources.get(var)
            if source is None or isinstance(source, Expr | Constant):
                return source is not None
            if isinstance(source, Buffer) and source not in self.owned:
                return True
            return self.position <= self.plan.last_read.get(var, -1) and self.position < len(
                self.region.nodes
            )

        return tuple(
            g for g in useful(bounds) if all(map(is_intact, self.demand.operands_of((g,))))
        )

    def needed(self, elements: Elements, var: Var, at: Indices) -> Bounds:
        return elements.gaps(self.readable(self.demand.of(var)), at)

    def opaque(self, make: Callable[[Elements], Item]) -> None:
        """Adds an instruction that isn't a statement, with the scalar code that it needs."""
        code = Code()
        code.add(make(Elements(code, self.sources)))
        self.pieces.append(code.finished())

    def clear_tape(self, buffer: Buffer) -> None:
        if buffer.length is not None:
            self.pieces += statements.fill(buffer.length, zero(INT64))

    def copy(self, target: Buffer, var: Var, *, weak: bool = False) -> None:
        source = self.sources[var]
        if isinstance(source, Buffer) and (rows := source.length) is not None:
            self.clear_tape(target)
            self.opaque(
                lambda e: Reserve(target, e.code.as_index(e.code.load(rows, ())) - 1, source)
            )
            return

        def write(elements: Elements, at: Indices) -> None:
            value = elements.at(var, at)
            starts_sum = weak and value == constant(0, var.dtype)
            value = zero(var.dtype) if starts_sum else value
            elements.code.store(Store(target, at, value, needed=self.needed(elements, var, at)))

        self.pieces += self.make(var.shape, write)

    def deliver(self) -> None:
        swaps, pairs = self.swaps, zip(self.region.outputs, self.destinations, strict=True)
        moves = {d: v for v, d in pairs if d is not None and self.sources[v] is not d}
        swapped = {d for d, v in moves.items() if self._may_swap(v, d)}
        for destination, var in moves.items():  # What would be overwritten steps aside first.
            source = self.sources[var]
            rotates = self.target.swaps_carries and source in swapped and destination in swapped
            if isinstance(source, Buffer) and source in self.destinations and not rotates:
                self.copied(var, source.order)
        for destination, var in moves.items():
            source = self.sources[var]
            if swaps is not None and isinstance(source, Buffer) and destination in swapped:
                self.locals = [buffer for buffer in self.locals if buffer is not source]
                swaps.append((destination, source))
            else:
                self.copy(destination, var)

    def is_swappable(self, carry: Buffer) -> bool:
        is_large = carry.length is None and carry.nbytes > self.target.swapped_bytes
        return is_large and self.swaps is not None

    def _may_swap(self, var: Var, destination: Buffer) -> bool:
        source = self.sources[var]
        return (
            self.is_swappable(destination)
            and sum(self.sources[v] is source for v in self.region.outputs) == 1
            and isinstance(source, Buffer)
            and source.order == destination.order
            and source in self.owned
        )


def _is_empty(var: Var) -> bool:
    return var.node is not None and var.node.primitive is empty
