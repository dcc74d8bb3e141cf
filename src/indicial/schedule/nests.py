"""Arranges statements as loop nests, by fusing on one axis at a time.

A temporary that only one loop uses, slice by slice, loses that axis and becomes a local of the
loop. In the end most are scalars, which live in registers.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Generic

from indicial.index import bounds as bd
from indicial.index import expr as ex
from indicial.index.bounds import Bounds
from indicial.index.expr import Expr
from indicial.schedule.fusion import Graph, Group, Piece, buffers_of, usages
from indicial.schedule.loops import Block, Buffer, Check, For, Item, Store, fresh_name
from indicial.schedule.products import is_deep
from indicial.schedule.recompute import recompute
from indicial.schedule.scalars import zero
from indicial.schedule.statements import Statement
from indicial.schedule.substitution import Move, Substitution
from indicial.schedule.target import AnyTarget

WINDOW = 600  # The most pieces that are searched together, which keeps long programs linear.


@dataclass(frozen=True)
class Arranger(ABC, Generic[AnyTarget]):
    """Each back end says how it does matrix products."""

    target: AnyTarget
    scale: int = 0  # The bytes of the region's largest operand or result.

    @abstractmethod
    def product(self, statement: Statement) -> Sequence[Item]:
        """The code for a product that shares no loop with another statement."""

    @abstractmethod
    def tile_size(self, group: Group, sliced: dict[Buffer, int]) -> int:
        """How many steps of its axis a group that has products takes at a time."""

    def joined(self, units: list[Group | Piece], temporaries: list[Buffer]) -> list[Group | Piece]:
        """The units, of which it may have made some neighbours into one."""
        return units

    def arrange(self, pieces: Sequence[Piece], temporaries: Sequence[Buffer]) -> Block:
        """`temporaries` are the buffers that nothing but these pieces uses."""
        if not any(isinstance(piece, Statement) and piece.axes for piece in pieces):
            return Block([item for piece in pieces for item in self.items(piece)], [*temporaries])
        buffers, units = list(temporaries), []
        windows = [pieces[start : start + WINDOW] for start in range(0, len(pieces), WINDOW)]
        spans = Counter(b for window in windows for b in set().union(*map(buffers_of, window)))
        for window in windows:
            own = [b for b in temporaries if spans[b] == 1]
            count, found = len(own), Graph(window, set(own), self.target).partition()
            if self.target.fuse:
                found = recompute(found, window, own, self.target.most_stored(self.scale))
            units += found
            buffers += own[count:]
        units = self.joined(_without_clearing(units, pieces), buffers)
        users = Counter(b for unit in units for b in buffers_of(unit))
        free = dict.fromkeys(buffers)
        items: list[Item] = []
        for unit in units:
            if isinstance(unit, Group):
                items += self.loops(
                    unit, [b for b in buffers_of(unit) if b in free and users[b] == 1], free
                )
            else:
                items += self.items(unit)
        return Block(items, free)

    def items(self, piece: Piece) -> Sequence[Item]:
        if not isinstance(piece, Statement):
            return [piece]
        return self.product(piece) if piece.axes else piece.body

    def loops(self, group: Group, private: list[Buffer], free: dict[Buffer, None]) -> list[Item]:
        used = usages(group.axes.items())
        dims = {b: [d for d, offset in used[b].slicings if offset == ex.ZERO] for b in private}
        sliced = {b: min(dims[b]) for b in sorted(private, key=hash) if dims[b] and not b.length}
        for buffer in sliced:
            del free[buffer]
        stores = [(s.store, used[s.store.buffer]) for s in group.axes if s.store]
        writers = Counter(store.buffer for store, _ in stores)
        meeting = [
            store
            for store, usage in stores
            if not usage.slicings and not (store.unique and writers[store.buffer] == 1)
        ]
        locations = tuple(dict.fromkeys(x for s in group.statements for x in s.locations))

        def loop(name: int, size: int, body: Block) -> For:
            shared = {store.buffer: store.combiner or "" for store in meeting}
            serial = any(store.ordered or store.combiner is None for store in meeting)
            return For(name, size, body, shared, serial, locations=locations)

        name, size = fresh_name(), group.size
        if not group.needs_tiles:
            return [loop(name, size, self.body(group, sliced, ex.variable(name, size), 1))]
        tile = self.tile_size(group, sliced)
        count, rest = divmod(size, tile)
        tiles = ex.variable(name, count) * tile
        loops: list[Item] = [loop(name, count, self.body(group, sliced, tiles, tile))]
        if rest:
            loops.append(loop(fresh_name(), 1, self.body(group, sliced, Expr(count * tile), rest)))
        return loops

    def body(self, group: Group, sliced: dict[Buffer, int], start: Expr, tile: int) -> Block:
        """The group's work on `tile` steps of its axis, from `start`."""
        moves = {buffer: _to_slice(buffer, dim, start, tile) for buffer, dim in sliced.items()}
        statements = []
        for statement in group.statements:
            axis, product = group.axes[statement], statement.product
            axes = {a: tile if a == axis else n for a, n in statement.axes.items()}
            axes = {a: n for a, n in axes.items() if n > 1}
            if product is not None and axis in product.axes:
                is_mirrored = product.is_mirrored and axis in product.terms
                product = product._replace(tiled=True, is_mirrored=is_mirrored)
            narrowed = Substitution({axis: start + ex.variable(axis, tile)}, moves)
            statement = _bounding_tiles(statement, axis, start) if tile > 1 else statement
            statements.append(statement.substituted(narrowed, axes=axes, product=product))
        return self.arrange(statements, [move.to for move in moves.values()])


def _bounding_tiles(statement: Statement, axis: int, start: Expr) -> Statement:
    """With bounds that say which tiles do nothing: past an axis's end, the first step does none."""
    *others, last = statement.body

    def extended(bounds: Bounds) -> Bounds:
        ends = statement.ends(axis, bounds)
        return (*bounds, *(ex.substitute(gap, {axis: start}) for gap in ends))

    if isinstance(last, Store):
        guarding = (gap for guard in last.guards for gap in bd.gaps(guard))
        needed, effective = extended(last.needed), extended((*last.effective, *guarding))
        last = replace(last, needed=needed, effective=effective)
    elif isinstance(last, Check):
        last = replace(last, effective=extended(last.effective))
    return replace(statement, body=[*others, last])


def _to_slice(buffer: Buffer, dim: int, start: Expr, length: int) -> Move:
    part = buffer.like((*buffer.shape[:dim], length, *buffer.shape[dim + 1 :]))
    return Move(part, lambda at: (*at[:dim], at[dim] - start, *at[dim + 1 :]))


def _without_clearing(units: list[Group | Piece], pieces: Sequence[Piece]) -> list[Group | Piece]:
    """A product that is left whole overwrites its target, instead of adding to zeros."""
    whole = {unit for unit in units if isinstance(unit, Statement)}
    latest: dict[Buffer, Piece] = {}
    needless: set[Piece] = set()
    overwriting: dict[Group | Piece, Statement] = {}
    for piece in pieces:
        if isinstance(piece, Statement) and piece.product and piece.store and piece in whole:
            before = latest.get(piece.store.buffer)
            if piece.axes and isinstance(before, Statement) and _clears_for(before, piece):
                overwriting[piece] = replace(piece, product=piece.product._replace(overwrites=True))
                needless.add(before)
        latest.update(dict.fromkeys(buffers_of(piece), piece))
    for group in (unit for unit in units if isinstance(unit, Group) and needless):
        group.axes = {s: axis for s, axis in group.axes.items() if s not in needless}
    kept = (u for u in units if (u.axes if isinstance(u, Group) else u not in needless))
    return [overwriting.get(unit, unit) for unit in kept]


def _clears_for(fill: Statement, product: Statement) -> bool:
    assert product.product is not None
    store, targets = fill.store, product.size // product.count(product.product.terms)
    is_zero = store is not None and not store.combiner and store.value == zero(store.buffer.dtype)
    return is_zero and fill.size == targets and not is_deep(product)
