"""Writes a chain of stencils as a loop over tiles, which overlap by their halos.

A halo that passes an end of its array goes on from the other end. A periodic stencil needs just
that, and any other never reads it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from indicial.index import expr as ex
from indicial.index import maps
from indicial.index.expr import Expr
from indicial.schedule import statements
from indicial.schedule.chains import NO_HALO, Chain, Halo
from indicial.schedule.loops import Block, Buffer, For, Indices, Item, Load, Store, fresh_name
from indicial.schedule.scalars import Code, zero
from indicial.schedule.statements import Statement
from indicial.schedule.substitution import Substitution
from indicial.schedule.target import CpuTarget
from indicial.schedule.tidying import SHORT_LOOP

EDGE_COST = 8  # Of a step that tests its bounds in each lane.


@dataclass(frozen=True)
class Overlapped:
    chain: Chain
    target: CpuTarget

    @cached_property
    def dims(self) -> dict[Buffer, int]:
        """Of each buffer that shrinks, along which it does."""
        return {access.buffer: shift.dim for (_, access), shift in self.chain.shifts.items()}

    @cached_property
    def unit(self) -> int:
        """The steps that fill some vectors. It is 1 if each step has a row to fill them with."""
        largest = max(self.dims, key=lambda buffer: buffer.nbytes)
        lanes = self.target.halo_bytes // largest.dtype.itemsize
        return lanes if largest.strides[self.dims[largest]] < lanes else 1

    @cached_property
    def halos(self) -> dict[Statement, Halo]:
        """Each widened to whole units."""
        given = self.chain.halos.items()
        return {s: halo._replace(after=halo.after + -sum(halo) % self.unit) for s, halo in given}

    @cached_property
    def reach(self) -> dict[Buffer, Halo]:
        """How far past a tile each buffer is touched."""
        found = dict.fromkeys(self.dims, NO_HALO)
        for (statement, access), shift in self.chain.shifts.items():
            found[access.buffer] = found[access.buffer].around(self.halos[statement], shift.by)
        return found

    @cached_property
    def margins(self) -> Halo:
        """The steps at each end that are left to the edges' own tiles.

        Vectors are slow to test bounds. So if the steps are lanes, the other tiles need no tests.
        """
        if self.unit == 1:
            return NO_HALO
        before, after = (max(side) + 2 for side in zip(*self.reach.values(), strict=True))
        return Halo(before + -before % self.unit, after)

    @cached_property
    def tile(self) -> int:
        """The steps of one that fits in cache, or 0 if tiles wouldn't pay."""
        target, unit, threads = self.target, self.unit, self.target.threads
        size, halo = min(self.chain.sizes) - sum(self.margins), max(map(sum, self.halos.values()))
        stored = [buffer for buffer, reach in self.reach.items() if reach != NO_HALO]
        is_cached = max(buffer.nbytes for buffer in stored) <= target.tiled_bytes
        if is_cached if unit > 1 else halo > target.most_halo_rows:
            return 0
        step_bytes = sum(buffer.nbytes / buffer.shape[self.dims[buffer]] for buffer in stored)
        room = target.first_cache_bytes if unit > 1 else target.tile_bytes
        fewest = halo * target.halos_in_tile * (1 + is_cached)
        most = max(min(int(room / max(step_bytes, 1)), size // (4 * threads)), fewest)
        most = min(most, size // max(threads, SHORT_LOOP + 1))

        def time(tile: int) -> int:
            """The steps of the busiest thread, and those that are left over for an edge."""
            count = size // tile if unit > 1 else -(-size // tile)
            return -(-count // threads) * (tile + halo) + EDGE_COST * max(size - count * tile, 0)

        return min(
            range(most - most % unit, max(fewest - 1, most // 2), -unit), key=time, default=0
        )

    def loops(self, arrange: Callable[[list[Statement], list[Buffer]], Block]) -> list[Item]:
        chain, tile, unit = self.chain, self.tile, self.unit
        summed = {b: x for b, x in chain.outer.items() if x.written and not x.slicings}
        shared = {buffer: usage.combiner or "" for buffer, usage in summed.items()}
        locations = tuple(dict.fromkeys(x for s in chain.axes for x in s.locations))

        def loop(count: int, steps: int, start: Callable[[Expr], Expr]) -> For:
            name = fresh_name()
            body = arrange(*self._tile_from(start(ex.variable(name, count)), steps))
            return For(name, count, body, shared, locations=locations)

        if unit == 1:
            return [loop(-(-max(chain.sizes) // tile), tile, lambda k: k * tile)]
        count, first = (min(chain.sizes) - sum(self.margins)) // tile, self.margins.before
        edges = -(-(max(chain.sizes) - count * tile) // unit)
        return [
            loop(count, tile, lambda k: first + k * tile),
            loop(edges, unit, lambda k: k * unit + ex.less(first // unit - 1, k) * (count * tile)),
        ]

    def _tile_from(self, start: Expr, steps: int) -> tuple[list[Statement], list[Buffer]]:
        parts = {}
        for buffer, dim in self.dims.items():
            length = steps + sum(self.reach[buffer])
            parts[buffer] = buffer.like((*buffer.shape[:dim], length, *buffer.shape[dim + 1 :]))
        cleared = [s for buffer, part in parts.items() for s in self._clearing(buffer, part)]
        moved = [self._in_tile(statement, parts, start, steps) for statement in self.chain.axes]
        return cleared + moved, list(parts.values())

    def _clearing(self, buffer: Buffer, part: Buffer) -> list[Statement]:
        """A halo that was widened reads further than its operand was computed."""
        first = next(s for s in self.chain.axes if s.store and s.store.buffer is buffer)
        dim, surplus = self.dims[buffer], self.reach[buffer].after - self.halos[first].after

        def write(code: Code, at: Indices) -> None:
            place = (*at[:dim], at[dim] + (part.shape[dim] - surplus), *at[dim + 1 :])
            code.store(Store(part, place, zero(part.dtype)))

        shape = (*part.shape[:dim], surplus, *part.shape[dim + 1 :])
        return statements.statement(shape, write, None)

    def _in_tile(
        self, statement: Statement, parts: dict[Buffer, Buffer], start: Expr, steps: int
    ) -> Statement:
        axis, halo = self.chain.axes[statement], self.halos[statement]
        size, length = statement.axes[axis], steps + sum(halo)
        step = ex.variable(axis, length) - halo.before
        inside = ex.less(start + step, size) if halo == NO_HALO else ex.ONE
        moved = Substitution({axis: start + step if halo == NO_HALO else (start + step) % size})

        def placed(old: Item) -> Item:
            new = moved.operands(old)
            if not isinstance(old, Load | Store) or not isinstance(new, Load | Store):
                return new
            if (shift := self.chain.shifts.get((statement, old))) is None:
                return replace(new, guards=maps.conjunction((*new.guards, inside)))
            index = step + (shift.by + self.reach[old.buffer].before)
            at = (*new.indices[: shift.dim], index, *new.indices[shift.dim + 1 :])
            return replace(new, buffer=parts[old.buffer], indices=at)

        axes = {a: length if a == axis else n for a, n in statement.axes.items()}
        axes = {a: n for a, n in axes.items() if n > 1}
        return replace(
            statement, axes=axes, outermost=axis, body=tuple(map(placed, statement.body))
        )
