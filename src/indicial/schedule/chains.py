"""Finds chains of stencils: runs of loops in which each reads the last one's array at small shifts.

Such loops can't share their steps. But they can share tiles, if each tile computes again a halo of
what its neighbours compute. The arrays between them then shrink to a tile, and stay in cache.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass
from typing import NamedTuple

from indicial.schedule.fusion import Group, Piece, Usage, buffers_of, effects, usages
from indicial.schedule.loops import Access, Buffer, Store
from indicial.schedule.statements import Shift, Statement
from indicial.schedule.target import Target

MOST_GROUPS = 24  # In one chain, which keeps the search linear.
FURTHEST_SHIFT = 8
SHORTEST_AXIS = 32  # A shorter one has too few tiles.


class Halo(NamedTuple):
    """The steps that are needed before a tile's first, and after its last."""

    before: int = 0
    after: int = 0

    def around(self, other: "Halo", shift: int) -> "Halo":
        """This, and the other at that shift."""
        return Halo(max(self.before, other.before - shift), max(self.after, other.after + shift))


NO_HALO = Halo()
Shifts = dict[tuple[Statement, Access], Shift]


@dataclass(frozen=True)
class Chain:
    axes: dict[Statement, int]  # In the order in which they run, each with the axis to tile.
    halos: dict[Statement, Halo]
    shifts: Shifts  # Of each access to a buffer that shrinks.
    outer: dict[Buffer, Usage]  # The other buffers.

    @property
    def sizes(self) -> list[int]:
        return [statement.axes[axis] for statement, axis in self.axes.items()]


def with_chains(
    units: Sequence[Group | Piece],
    temporaries: Set[Buffer],
    target: Target,
    write: Callable[[Chain], Piece | None],
) -> Iterator[Group | Piece]:
    """The units, with each longest run that is a chain as `write` makes it, unless it declines."""
    spans: dict[Buffer, tuple[int, int]] = {}
    for k, unit in enumerate(units):
        for buffer in buffers_of(unit) & temporaries:
            spans[buffer] = spans.get(buffer, (k,))[0], k
    links = sorted(span for buffer, span in spans.items() if buffer.nbytes >= target.chained_bytes)
    start = 0
    while start < len(units):
        for end in _ends(units, start, links):
            own = {b for b, (first, last) in spans.items() if start <= first and last <= end}
            groups = [unit for unit in units[start : end + 1] if isinstance(unit, Group)]
            if (chain := _as_chain(groups, own)) and (piece := write(chain)):
                yield piece
                break
        else:
            yield units[end := start]
        start = end + 1


def depends_on_neighbours(update: Statement, earlier: Sequence[Piece], target: Target) -> bool:
    """Whether it needs old elements of its buffer other than the one that it replaces.

    Those that come through a second stencil count only if the two could be a chain.
    """
    assert update.store is not None
    buffer, needed, shifted = update.store.buffer, set[Buffer](), set[Buffer]()
    may_chain = buffer.nbytes >= target.chained_bytes
    for piece in (update, *reversed(earlier)):
        if not isinstance(piece, Statement) or piece.size < update.size:
            continue
        reads, writes = effects(piece)
        if piece is update or needed & writes:
            near = {b for b in reads if (may_chain or b is buffer) and piece.reads_neighbours(b)}
            shifted |= reads if (shifted - {buffer}) & writes else near
            needed |= reads - {buffer}
    return buffer in shifted


def _ends(units: Sequence[Group | Piece], start: int, links: list[tuple[int, int]]) -> list[int]:
    """Where a chain from `start` might end, from the furthest."""
    stop, ends = start, {start}
    while stop < min(start + MOST_GROUPS, len(units)) and _may_join(units[stop]):
        stop += 1
    for first, last in links:
        if start <= first <= max(ends) and last < stop:
            ends.add(last)
    return sorted(ends - {start}, reverse=True)


def _may_join(unit: Group | Piece) -> bool:
    return isinstance(unit, Group) and all(map(_suits_tiles, unit.axes))


def _suits_tiles(statement: Statement) -> bool:
    """Tiles would cost the whole axis, where a length known at run time ends a loop early."""
    store = statement.store
    is_plain = store is not None and not store.ordered and statement.product is None
    return is_plain and all(gap.variables.issubset(statement.axes) for gap in statement.bounds)


def _as_chain(groups: Sequence[Group], own: Set[Buffer]) -> Chain | None:
    """`own` are the buffers that nothing else uses."""
    axes = {s: _slowest_axis(s) for group in groups for s in group.statements}
    sizes = {statement.axes[axis] for statement, axis in axes.items()}
    if max(sizes) - min(sizes) > FURTHEST_SHIFT * len(groups):
        return None
    shifts = _shifts(axes, own, may_wrap=len(sizes) == 1)
    halos, inner = _halos(list(axes), shifts), {access.buffer for _, access in shifts}
    outer = {b: usage for b, usage in usages(axes.items()).items() if b not in inner}
    in_halos = [x.buffer for s, halo in halos.items() if halo != NO_HALO for x in s.accesses]
    if not in_halos or any(buffer in outer and outer[buffer].written for buffer in in_halos):
        return None
    return Chain(axes, halos, shifts, outer) if all(x.is_safe for x in outer.values()) else None


def _slowest_axis(statement: Statement) -> int:
    """The long one that moves furthest through memory, in what it writes or else what it reads."""
    long = {axis for axis, size in statement.axes.items() if size >= SHORTEST_AXIS}
    for access in reversed(statement.accesses):
        for dim in access.buffer.order:
            if moving := access.indices[dim].variables & long:
                return min(moving)
    return next(iter(statement.axes))


def _shifts(axes: dict[Statement, int], own: Set[Buffer], *, may_wrap: bool) -> Shifts:
    """For the buffers that are written step by step, and read only near the reader's step."""
    shifts: Shifts = {}
    dims: dict[Buffer, int] = {}
    written = {buffer for statement in axes for buffer in statement.summary.writes}
    unfit = {buffer for buffer in own if buffer.length is not None or buffer not in written}
    for statement, axis in axes.items():
        for access in (x for x in statement.accesses if x.buffer in own):
            shift, buffer = statement.shift(access, axis), access.buffer
            if shift is None or dims.setdefault(buffer, shift.dim) != shift.dim:
                unfit.add(buffer)
                continue
            shifts[statement, access] = shift
            is_whole = not shift.by and buffer.shape[shift.dim] == statement.axes[axis]
            is_near = abs(shift.by) <= FURTHEST_SHIFT and (may_wrap or not shift.wraps)
            across = [x.variables for dim, x in enumerate(access.indices) if dim != shift.dim]
            moves_across = any(axis in names or names & statement.looked_up for names in across)
            if moves_across or not (is_whole if isinstance(access, Store) else is_near):
                unfit.add(buffer)
    return {key: shift for key, shift in shifts.items() if key[1].buffer not in unfit}


def _halos(statements: Sequence[Statement], shifts: Shifts) -> dict[Statement, Halo]:
    halos: dict[Statement, Halo] = {}
    needed: dict[Buffer, Halo] = defaultdict(Halo)
    for statement in reversed(statements):
        assert statement.store is not None
        halo = halos[statement] = needed[statement.store.buffer]
        for access in statement.accesses:
            if shift := shifts.get((statement, access)):
                needed[access.buffer] = needed[access.buffer].around(halo, shift.by)
    return halos
