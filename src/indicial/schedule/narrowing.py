"""Runs each loop over only the steps that have an effect, and drops the tests that this settles.

A loop of 8 lanes over `if j < n: y[j] = f(x[j])` becomes:

    for j in range(n // 8 * 8): y[j] = f(x[j])
    for j in range(n // 8 * 8, n): if j < n: y[j] = f(x[j])

Where a mask leaves some steps with little to do, such as writing zeros, those get a loop of their
own.
"""

from collections.abc import Iterator, Set
from dataclasses import dataclass, field, replace

from indicial.index import bounds as bd
from indicial.index import expr as ex
from indicial.index.bounds import Bounds
from indicial.index.expr import Apply, Expr
from indicial.ir.types import BOOL
from indicial.schedule.loops import (
    Block,
    Check,
    For,
    Item,
    LetIndex,
    Load,
    Repeat,
    Store,
    blocks,
    map_nests,
    with_blocks,
)
from indicial.schedule.names import defined_in
from indicial.schedule.ranges import Surroundings, bounds_on, live_steps, on_counter, varying_in
from indicial.schedule.rewrite import rewrite, sweep
from indicial.schedule.substitution import Assuming
from indicial.schedule.target import Target

MOST_TRIED = 2  # Masks of one loop.
NEAR = 16  # Steps.


def narrow_loops(block: Block, target: Target) -> Block:
    def narrowed(nest: For) -> Block:
        return Block(_Narrower(target).item(nest) if _has_bounds(nest) else [nest])

    return _without_bounds(map_nests(block, narrowed))


def assume_limits(block: Block) -> Block:
    """Drops the checks and guards that the limit of a user's loop settles, as in a triangle."""

    def visit(item: Item) -> Item:
        item = with_blocks(item, lambda inner: inner.map(visit))
        if not isinstance(item, Repeat) or item.limit.is_constant:
            return item
        facts = bd.both([item.limit - ex.variable(item.name, item.limit.hi)])
        stored = frozenset(x.buffer for x in item.body.walk() if isinstance(x, Store))
        return replace(item, body=Assuming(facts, item.name, stored)(item.body))

    return block.map(visit)


def narrowed_inside(nest: For, target: Target) -> For:
    """The outermost loop keeps its size."""
    if not _has_bounds(nest):
        return nest
    return replace(nest, body=sweep(_without_bounds(_Narrower(target).inside(nest).body)))


def _has_bounds(nest: For) -> bool:
    return any(bounds_on(item) or _masks(item) for item in nest.body.walk())


def _without_bounds(block: Block) -> Block:
    """Forgets where stores and checks may be skipped, so that what only said so is dead."""

    def plain(item: Item) -> Item:
        if isinstance(item, Store) and (item.needed or item.effective):
            return replace(item, needed=(), effective=())
        if isinstance(item, Check) and item.effective:
            return replace(item, effective=())
        return with_blocks(item, lambda inner: inner.map(plain))

    return block.map(plain) if any(map(bounds_on, block.walk())) else block


@dataclass
class _Narrower:
    """`varying` are the names that differ between the lanes of an enclosing vector loop."""

    target: Target
    around: Surroundings = field(default_factory=Surroundings)
    varying: frozenset[int] = frozenset()

    def item(self, item: Item) -> list[Item]:
        if not isinstance(item, For):
            return [with_blocks(item, self.block)]
        return list(map(self.inside, self.pieces(item)))

    def block(self, block: Block) -> Block:
        return block.holding(new for old in block.items for new in self.item(old))

    def inside(self, loop: For) -> For:
        varying = varying_in(loop) if loop.lanes > 1 else self.varying
        inner = _Narrower(self.target, self.around.within(loop), varying)
        return replace(loop, body=inner.block(loop.body))

    def pieces(self, loop: For) -> list[For]:
        """The loops that stand for it, in order."""
        if loop.limit is not None:
            return [loop]
        live = live_steps(loop, self.varying)
        if (cheaper := self.cheapening(loop, live)) is None:
            return self.within(loop, live) if live else [loop]
        mask, idle = cheaper
        busy = bd.both(live, [mask])
        (start, stop), (earliest, latest) = _covering(loop, busy), _covering(loop, live)
        steps = max(self.expected(loop, live) - self.expected(loop, busy), loop.size // 2)
        if (mask.stride(loop.name) or 0) > 0:
            before = _piece(loop, earliest, bd.smaller(start, latest), idle, steps)
            return [before, *self.within(loop, busy)]
        after = _piece(
            loop, bd.larger(_rounded_up(stop, loop.lanes), earliest), latest, idle, steps
        )
        return [*self.within(loop, busy), after]

    def within(self, loop: For, bounds: Bounds) -> list[For]:
        """Its steps within the bounds. A vector that straddles one keeps its masks."""
        (start, stop), lanes = _covering(loop, bounds), loop.lanes
        steps = self.expected(loop, bounds)
        if lanes == 1:
            return [_piece(loop, start, stop, _settled(loop, bounds), steps)]
        if loop.size < self.target.split_steps * lanes:
            return [_piece(loop, start, stop, loop.body, steps)]
        clear = (*bounds, *bd.both(_usually_true(loop, bounds, defined_in(loop) | self.varying)))
        first, last = bd.interval(clear, loop.name, loop.size)
        first, last = _rounded_up(first, lanes), last // lanes * lanes
        head = _piece(loop, start, bd.smaller(first, stop), loop.body, lanes)
        whole = _piece(loop, first, last, _settled(loop, clear), steps)
        tail = _piece(loop, bd.larger(first, last), stop, loop.body, lanes)
        return [whole, tail] if first == start else [head, whole, tail]

    def expected(self, loop: For, bounds: Bounds) -> int:
        return self.around.expected_steps(loop, bounds, self.target)

    def cheapening(self, loop: For, live: Bounds) -> tuple[Expr, Block] | None:
        """The mask outside which a step does least, if that is much less, and what it does."""
        if loop.size < self.target.split_steps * loop.lanes:
            return None
        changing = defined_in(loop) | self.varying
        stated = (gap for item in loop.body.walk() for gap in (*_masks(item), *bounds_on(item)))
        options = {part for gap in set(stated) for part in on_counter([gap], loop.name, changing)}
        unsettled = [
            gap
            for gap in sorted(options, key=lambda gap: (-gap.constant, gap.key))
            if not (bd.implies(live, gap) or _is_near(gap, live))
        ]
        trials = [(gap, _settled(loop, (1 - gap,))) for gap in unsettled[:MOST_TRIED]]
        cheap = [trial for trial in trials if trial[1].work <= loop.body.work / 2]
        return min(cheap, key=lambda trial: trial[1].work, default=None)


def _covering(loop: For, bounds: Bounds) -> tuple[Expr, Expr]:
    start, stop = bd.interval(bounds, loop.name, loop.size)
    return start // loop.lanes * loop.lanes, stop


def _piece(loop: For, start: Expr, stop: Expr, body: Block, expected: int) -> For:
    shared = {b: combiner for b, combiner in loop.shared.items() if b in body.summary.writes}
    return replace(loop, start=start, limit=stop, body=body, shared=shared, expected=expected)


def _settled(loop: For, facts: Bounds) -> Block:
    """A local keeps its stores, or LLVM could take an index that is read from it for undefined."""
    own = (buffer for item in Block([loop]).walk() for b in blocks(item) for buffer in b.locals)
    return rewrite(Assuming(facts, loop.name, frozenset(own))(loop.body))


def _is_near(gap: Expr, bounds: Bounds) -> bool:
    """Whether it fails only in the last few steps, as a stencil's shifted guard does."""
    return bd.implies(bounds, gap + NEAR)


def _rounded_up(e: Expr, lanes: int) -> Expr:
    return (e + (lanes - 1)) // lanes * lanes


def _conditions(item: Item) -> tuple[Expr, ...]:
    if isinstance(item, Load | Store):
        return item.guards
    return (item.value,) if isinstance(item, LetIndex) and item.result.dtype == BOOL else ()


def _masks(item: Item) -> Bounds:
    return tuple(gap for condition in _conditions(item) for gap in bd.gaps(condition))


def _usually_true(loop: For, busy: Bounds, changing: Set[int]) -> Iterator[Expr]:
    """The gaps that keep accesses in range, and those that end near where the loop does."""
    name = loop.name
    for condition in {c for item in loop.body.walk() for c in _conditions(item)}:
        atom = condition.atom
        if isinstance(atom, Apply) and atom.op == "within" and atom.b.constant > loop.lanes:
            yield from on_counter(bd.sides_of(atom), name, changing)
        for gap in on_counter(bd.gaps(condition), name, changing):
            if _is_near(gap, busy) or (gap.stride(name) or 0) < 0:
                yield gap
