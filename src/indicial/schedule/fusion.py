"""Groups statements that can share an outermost loop.

From the largest statement, a group is grown along each of its axes through the buffers that the
axis slices. The axis that keeps most bytes out of memory wins. Consumers that reduce over the axis
join as accumulators, and what needs a finished accumulator is left for a later group.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

from indicial.schedule.loops import Access, Buffer, Check, Item, Store, Summary, calls_back, summary
from indicial.schedule.statements import Slicing, Statement
from indicial.schedule.target import Target

Piece: TypeAlias = Statement | Item


@dataclass(eq=False)
class Group:
    """Statements, each with its axis that the loop runs over, and their places in the program."""

    axes: dict[Statement, int] = field(default_factory=dict)
    positions: dict[Statement, int] = field(default_factory=dict)

    @property
    def size(self) -> int:
        statement, axis = next(iter(self.axes.items()))
        return statement.axes[axis]

    @property
    def statements(self) -> list[Statement]:
        return sorted(self.axes, key=self.positions.__getitem__)

    def exchange(self, old: Statement, new: Statement) -> None:
        self.axes = {new if s is old else s: axis for s, axis in self.axes.items()}
        self.positions[new] = self.positions.pop(old)

    @property
    def needs_tiles(self) -> bool:
        return any(s.product and axis in s.product.axes for s, axis in self.axes.items())


class Usage(NamedTuple):
    """How a group uses a buffer."""

    slicings: frozenset[Slicing]  # Those by the group's axis that every access has.
    written: bool
    combiner: str | None  # Set if every access is a store that commutes with the others.

    @classmethod
    def of(cls, statement: Statement, access: Access, axis: int) -> "Usage":
        if not isinstance(access, Store):
            return cls(statement.slicings(access, axis), False, None)
        combiner = None if access.ordered else access.combiner
        return cls(statement.slicings(access, axis), True, combiner)

    def merged(self, other: "Usage") -> "Usage":
        if self == other:
            return self
        combiner = self.combiner if self.combiner == other.combiner else None
        return Usage(self.slicings & other.slicings, self.written or other.written, combiner)

    @property
    def is_safe(self) -> bool:
        return not self.written or bool(self.slicings) or self.combiner is not None


def usages(members: Iterable[tuple[Statement, int]]) -> dict[Buffer, Usage]:
    return _by_buffer(pair for member in members for pair in _own_usages(*member).items())


def _own_usages(statement: Statement, axis: int) -> dict[Buffer, Usage]:
    known = _USAGES.setdefault(statement, {})
    if axis not in known:
        pairs = ((x.buffer, Usage.of(statement, x, axis)) for x in statement.accesses)
        known[axis] = _by_buffer(pairs)
    return known[axis]


def _by_buffer(pairs: Iterable[tuple[Buffer, Usage]]) -> dict[Buffer, Usage]:
    found: dict[Buffer, Usage] = {}
    for buffer, usage in pairs:
        found[buffer] = found[buffer].merged(usage) if buffer in found else usage
    return found


# Each group that is tried asks again.
_USAGES: WeakKeyDictionary[Statement, dict[int, dict[Buffer, Usage]]] = WeakKeyDictionary()


def effects(piece: Piece) -> Summary:
    return piece.summary if isinstance(piece, Statement) else summary(piece)


def buffers_of(unit: Group | Piece) -> set[Buffer]:
    pieces = unit.axes if isinstance(unit, Group) else [unit]
    return set().union(*(part for piece in pieces for part in effects(piece)))


class Graph:
    """The pieces' dependences. Sets of pieces are the bits of an int."""

    def __init__(self, pieces: Sequence[Piece], temporaries: set[Buffer], target: Target) -> None:
        self.pieces, self.temporaries, self.target = pieces, temporaries, target
        self.users: dict[Buffer, int] = defaultdict(int)
        self.statements_on: dict[Buffer, list[int]] = defaultdict(list)
        self.before, self.after = [0] * len(pieces), [0] * len(pieces)
        self.needs: list[set[int]] = []
        writer: dict[Buffer, int] = {}
        readers: dict[Buffer, list[int]] = defaultdict(list)
        last_opaque: list[int] = []  # Checks stay in order with loops, which may never end.
        last_callback: list[int] = []  # A later check mustn't fail before it.
        checks: list[int] = []
        for k, piece in enumerate(pieces):
            reads, writes = effects(piece)
            needs = {writer[b] for b in reads | writes if b in writer}
            needs.update(reader for b in writes for reader in readers.pop(b, ()))
            if not isinstance(piece, Statement):
                needs.update(last_opaque, checks)
                last_opaque, checks = [k], []
                last_callback = [k] if calls_back(piece) else last_callback
            elif piece.store is None:
                needs.update(last_callback)
                kind = _error_of(piece)  # A failed check's rubbish may fail a later one too.
                needs.update(j for j in checks if _error_of(pieces[j]) is not kind)
                checks.append(k)
            for buffer in sorted(reads | writes, key=hash):
                self.users[buffer] |= 1 << k
                self.statements_on[buffer] += [k] * isinstance(piece, Statement)
                if buffer in writes:
                    writer[buffer] = k
                else:
                    readers[buffer].append(k)
            self.needs.append(needs)
            for j in needs:
                self.before[k] |= self.before[j] | 1 << j
        for k in reversed(range(len(pieces))):
            for j in self.needs[k]:
                self.after[j] |= self.after[k] | 1 << k
        self.taken = 0

    def partition(self) -> list[Group | Piece]:
        """Groups, and the pieces that have no loop to share, in an order in which they can run."""
        looping = [k for k, p in enumerate(self.pieces) if isinstance(p, Statement) and p.axes]
        units: dict[int, Group] = {}
        for seed in sorted(looping, key=lambda k: -self.statement(k).size):
            if not self.taken >> seed & 1 and (members := self._best_group(seed)):
                self._merge(members)
                group = Group({self.statement(k): axis for k, axis in members.items()})
                group.positions = {self.statement(k): k for k in members}
                units.update(dict.fromkeys(members, group))
        return self._ordered(units)

    def statement(self, k: int) -> Statement:
        piece = self.pieces[k]
        assert isinstance(piece, Statement)
        return piece

    def _best_group(self, seed: int) -> dict[int, int] | None:
        statement = self.statement(seed)
        options = [axis for axis in statement.axes if statement.may_loop_over(axis, self.target)]
        longest = max(statement.axes[axis] for axis in options)
        shortest = min(self.target.short_axis, longest / 2)
        options = [axis for axis in options if statement.axes[axis] >= shortest]
        best, best_score = None, -float("inf")
        for axis in options:
            for tiles in (True, False):
                if not _admits(statement, axis, tiles, self.target):
                    continue
                members = self._grow(seed, axis, tiles) if self.target.fuse else {seed: axis}
                score, largest = self._score(members)
                group = Group({self.statement(k): a for k, a in members.items()})
                if group.needs_tiles and largest <= self.target.tiled_bytes:
                    continue
                if score > best_score:
                    best, best_score = members, score
                break
        return best

    def _grow(self, seed: int, axis: int, tiles: bool) -> dict[int, int]:
        size = self.statement(seed).axes[axis]
        members: dict[int, int] = {}
        used: dict[Buffer, Usage] = {}
        inside = before = after = 0
        queue, seen, blocked = [(0.0, seed, axis)], {(seed, axis)}, list[tuple[float, int, int]]()
        while queue:
            entry = heapq.heappop(queue)
            _, k, axis = entry
            if k in members:
                continue
            if (after | self.after[k]) & (before | self.before[k]) & ~(inside | 1 << k):
                blocked.append(entry)  # Something must run between. It may yet join.
                continue
            own = _own_usages(self.statement(k), axis)
            merged = {b: used[b].merged(u) for b, u in own.items() if b in used}
            if not all(usage.is_safe for usage in merged.values()):
                continue
            members[k], inside = axis, inside | 1 << k
            before, after = before | self.before[k], after | self.after[k]
            for entry in blocked:
                heapq.heappush(queue, entry)
            blocked = []
            for buffer, usage in own.items():
                fresh = buffer not in merged or not usage.slicings <= used[buffer].slicings
                for j, other in self._sliced_alike(buffer, usage.slicings, size) if fresh else ():
                    if (j, other) not in seen and _admits(
                        self.statement(j), other, tiles, self.target
                    ):
                        seen.add((j, other))
                        weight = 1.0 if buffer in self.temporaries else 0.01
                        heapq.heappush(queue, (-weight * buffer.nbytes, j, other))
            used |= own | merged
        return members

    def _sliced_alike(
        self, buffer: Buffer, slicings: frozenset[Slicing], size: int
    ) -> list[tuple[int, int]]:
        """The free statements that slice the buffer in one of these ways, each with that axis."""
        return [
            (k, axis)
            for k in (self.statements_on[buffer] if slicings else ())
            if not self.taken >> k & 1
            for statement in [self.statement(k)]
            for access in statement.accesses
            if access.buffer is buffer
            for axis, extent in statement.axes.items()
            if extent == size and slicings & statement.slicings(access, axis)
        ]

    def _score(self, members: dict[int, int]) -> tuple[float, int]:
        """Bytes saved less bytes that would be read across their grain, and the largest saving."""
        inside = sum(1 << k for k in members)
        score, largest = 0.0, 0
        pairs = [(self.statement(k), axis) for k, axis in members.items()]
        for buffer, usage in usages(pairs).items():
            if usage.slicings and buffer in self.temporaries and not self.users[buffer] & ~inside:
                score += 2 * buffer.nbytes
                largest = max(largest, buffer.nbytes)
            elif usage.written and not usage.slicings:
                score -= buffer.nbytes / 4  # Each thread would need a copy.
        for statement, axis in pairs:
            for access in statement.accesses if len(statement.axes) > 1 else ():
                buffer = access.buffer
                kept = buffer not in self.temporaries or self.users[buffer] & ~inside
                if kept and _is_finest(statement, access, axis):
                    size = min(buffer.nbytes, statement.size * buffer.dtype.itemsize)
                    weight = 0.5 if size <= self.target.cached_bytes else 1.5
                    score -= size * (weight if isinstance(access, Store) else 1.1 * weight)
        return score, largest

    def _merge(self, members: dict[int, int]) -> None:
        """From now on, what depends on one member depends on all."""
        inside = sum(1 << k for k in members)
        self.taken |= inside
        if len(members) > 1:
            before = after = inside
            for k in members:
                before, after = before | self.before[k], after | self.after[k]
            for k in range(len(self.pieces)):
                if self.before[k] & inside:
                    self.before[k] |= before
                if self.after[k] & inside:
                    self.after[k] |= after

    def _ordered(self, groups: dict[int, Group]) -> list[Group | Piece]:
        """Each unit runs just after what it needs, in the order of the units' last members."""
        last = {group: max(group.positions.values()) for group in dict.fromkeys(groups.values())}
        leader = [last[groups[k]] if k in groups else k for k in range(len(self.pieces))]
        needs: dict[int, set[int]] = defaultdict(set)
        for k, own in enumerate(self.needs):
            needs[leader[k]].update(leader[j] for j in own if leader[j] != leader[k])
        done: dict[int, None] = {}
        pending = sorted(needs, reverse=True)
        while pending:
            waiting = [j for j in needs[pending[-1]] if j not in done]
            if waiting:
                pending += sorted(waiting, reverse=True)
            else:
                done[pending.pop()] = None
        return [groups.get(k) or self.pieces[k] for k in done]


def _error_of(piece: Piece) -> type[Exception]:
    check = piece.body[-1] if isinstance(piece, Statement) else None
    assert isinstance(check, Check)
    return check.failure.kind


def _admits(statement: Statement, axis: int, tiles: bool, target: Target) -> bool:
    product = statement.product
    if product is not None and axis in product.axes:
        return tiles and not product.tiled and statement.may_loop_over(axis, target)
    return statement.may_loop_over(axis, target)


def _is_finest(statement: Statement, access: Access, axis: int) -> bool:
    """Whether the axis is the one that the access runs along in memory, and it has others."""
    moving = [
        names
        for d in access.buffer.order
        if (names := access.indices[d].variables & statement.axes.keys())
    ]
    return len(moving) > 1 and axis in moving[-1]
