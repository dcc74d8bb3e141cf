"""Divides the outermost worthwhile loops among threads.

There are no atomics. Each task but the first accumulates into private copies of the shared
buffers, which are merged in order, so a call's bits depend only on the number of threads.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from indicial.index import expr as ex
from indicial.index.expr import Expr
from indicial.primitives.reduction import neutral
from indicial.primitives.routine import Routine
from indicial.schedule.loops import (
    Block,
    Buffer,
    Call,
    For,
    Item,
    Procedure,
    Repeat,
    Store,
    When,
    fresh_name,
    touched,
    with_blocks,
    work,
)
from indicial.schedule.names import uses
from indicial.schedule.scalars import Code, constant
from indicial.schedule.target import CpuTarget


def share_among_threads(
    block: Block, target: CpuTarget, steps: frozenset[int] = frozenset()
) -> Block:
    """A small loop follows its neighbours, or their data would move between the cores' caches.

    `steps` are the counters of the loops around the block.
    """
    if target.threads == 1:
        return block
    leaders = [_leader(item, target, steps) for item in block.items]
    even = [loop for loop in leaders if loop and not loop.takes_turns]
    spread = frozenset().union(*(touched(loop) - loop.shared.keys() for loop in even))
    heaviest = max(map(work, even), default=0)
    items: list[Item] = []
    for item, loop in zip(block.items, leaders, strict=True):
        if loop is None and isinstance(item, For) and not spread.isdisjoint(touched(item)):
            loop = _divided(item, target, target.parallel_work // target.following)
        if loop is None and not (isinstance(item, For) and item.lanes > 1):
            inside = steps | {item.name} if isinstance(item, For | Repeat) else steps
            item = with_blocks(item, partial(share_among_threads, target=target, steps=inside))
        items.append(_unless_short(loop, heaviest, target) if loop else item)
    return block.holding(items)


def _leader(item: Item, target: CpuTarget, steps: frozenset[int]) -> For | None:
    is_row = isinstance(item, Repeat) and steps and not item.limit.is_constant
    if is_row and work(item) < target.parallel_work / target.following:
        return None  # Even to ask if it has enough steps would slow the loop around it.
    # Shares that shift from run to run find their data in another core's cache.
    shifts = isinstance(item, For) and not steps.isdisjoint(uses(item))
    times = target.shifting if shifts else target.leading
    return _divided(item, target, target.parallel_work * times)


def _divided(item: Item, target: CpuTarget, least_work: int) -> For | None:
    if isinstance(item, Repeat) and item.shared is not None:
        item = _as_for(item, item.shared, target)
    if not isinstance(item, For) or item.serial or work(item) < least_work:
        return None
    tasks = min(target.threads, item.size // item.lanes)
    if copied := _copying_work(item, target) * (least_work > 0):
        tasks = min(tasks, int((work(item) / copied) ** 0.5) + 1)
    inside = list(item.body.walk())
    if held := sum(buffer.nbytes for buffer in item.body.locals):  # Each task has its own.
        tasks = min(tasks, target.tasks_bytes // held)
    may_divide = all(_may_run_at_once(x, target) for x in inside)
    if tasks < 2 or any(b.length for b in item.shared) or not may_divide:
        return None
    is_uneven = any(
        (isinstance(x, When) and not x.rare)
        or (isinstance(x, Repeat) and (x.go is not None or not x.limit.is_constant))
        for x in inside
    )
    is_uneven &= item.size <= target.most_turns
    narrowed = (x for x in inside if isinstance(x, For) and x.expected)
    is_uneven |= item.takes_turns or any(item.name in uses(x) for x in narrowed)
    return replace(item, tasks=tasks, takes_turns=is_uneven)


def _as_for(loop: Repeat, shared: Mapping[Buffer, str], target: CpuTarget) -> For:
    """One whose length is unknown is taken to be worth sharing, and is tested as it runs."""
    size, lines = max(loop.limit.hi, 0), (loop.location,) if loop.location else ()
    whole = For(loop.name, size, loop.body, shared, settled=True, locations=lines)
    if loop.limit.is_constant:
        return whole
    enough = int(target.following * target.parallel_work / (loop.body.work + 1)) + 2
    return replace(whole, limit=ex.clamp(loop.limit, 0, size), expected=min(size, enough))


def _unless_short(loop: For, heaviest: float, target: CpuTarget) -> For:
    """A loop with a limit is shared when the heaviest of its neighbours, if as short, would be."""
    if loop.limit is None or not target.parallel_work:
        return loop
    share = target.parallel_work / min(max(heaviest, work(loop)), target.following * work(loop))
    share = max(share, _copying_work(loop, target) / work(loop))
    return replace(loop, fewest_shared=int(share * (loop.expected or loop.size)))


def _copying_work(loop: For, target: CpuTarget) -> int:
    return target.copy_work * sum(buffer.size for buffer in loop.shared)


def _may_run_at_once(item: Item, target: CpuTarget) -> bool:
    """A procedure divides its own loops, and has one set of tapes. Python runs on the caller."""
    if not isinstance(item, Call):
        return True
    if not isinstance(item.target, Routine):
        return isinstance(item.target, Procedure) and item.target.is_leaf
    is_own_code = item.tile is not None or not item.target.starts_threads
    return is_own_code or work(item) <= target.library_threads_work


def whole_buffer_loops(
    target: Buffer, source: Buffer | None, combiner: str, vector_bytes: int
) -> list[For]:
    """Merges a flat private copy into its original or, with no `source`, clears it."""

    def write(code: Code, flat: Expr) -> None:
        if source is None:
            code.store(
                Store(target, (flat,), constant(neutral(combiner, target.dtype), target.dtype))
            )
        else:
            code.store(Store(target, (flat,), code.load(source, (flat,)), combiner))

    return flat_loops(target, vector_bytes, write)


def flat_loops(like: Buffer, vector_bytes: int, write: Callable[[Code, Expr], None]) -> list[For]:
    """Over the number of each of a buffer's elements, in vectors as far as those go."""
    lanes = 2 * vector_bytes // like.dtype.itemsize
    whole, loops = like.size // lanes * lanes, []
    for start, size, width in ((0, whole, lanes), (whole, like.size - whole, 1)):
        code, name = Code(), fresh_name()
        write(code, ex.variable(name, size) + start)
        loops += [For(name, size, code.finished(), lanes=width)] * (size > 0)
    return loops
