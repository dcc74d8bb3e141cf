"""Divides the outermost worthwhile loop of a nest among threads.

There are no atomics. Each task but the first accumulates into private copies of the shared
buffers, which are merged in order, so a call's bits depend only on the number of threads.
"""

from dataclasses import replace

from indicial.index import expr as ex
from indicial.primitives.reduction import neutral
from indicial.schedule.loops import Block, Buffer, Call, For, Item, Store, fresh_name, work
from indicial.schedule.scalars import Code, constant
from indicial.schedule.target import Target

COPY_COST = 6  # Of clearing and merging one element of a private copy, in operations.
LIBRARY_THREADS_WORK = 30_000  # From here BLAS may start threads, which would compete with ours.


def share_among_threads(item: Item, target: Target) -> Item:
    if not isinstance(item, For) or target.threads == 1 or work(item) < target.parallel_work:
        return item
    tasks = min(target.threads, item.size // item.lanes)
    copied = COPY_COST * sum(buffer.size for buffer in item.shared) * (target.parallel_work > 0)
    if copied:
        tasks = min(tasks, int((work(item) / copied) ** 0.5) + 1)
    grows = any(buffer.length for buffer in item.shared)
    if tasks > 1 and not (item.serial or grows or item.limit or _calls_threaded_library(item)):
        return replace(item, tasks=tasks)
    if item.lanes > 1:
        return item
    items = [share_among_threads(inner, target) for inner in item.body.items]
    return replace(item, body=Block(items, item.body.locals))


def whole_buffer_loops(
    target: Buffer, source: Buffer | None, combiner: str, vector_bytes: int
) -> list[For]:
    """Merges a flat private copy into its original or, with no `source`, clears it."""
    lanes = 2 * vector_bytes // target.dtype.itemsize
    whole, loops = target.size // lanes * lanes, []
    for start, size, width in ((0, whole, lanes), (whole, target.size - whole, 1)):
        code, name = Code(), fresh_name()
        at = (ex.variable(name, size) + start,)
        if source is None:
            code.store(Store(target, at, constant(neutral(combiner, target.dtype), target.dtype)))
        else:
            code.store(Store(target, at, code.load(source, at), combiner))
        loops += [For(name, size, code.block, lanes=width)] * (size > 0)
    return loops


def _calls_threaded_library(loop: For) -> bool:
    calls = (x for x in loop.body.items if isinstance(x, Call))
    lapack = (call for call in calls if getattr(call.target, "rank", 0) == 2)
    return any(work(call) > LIBRARY_THREADS_WORK for call in lapack)
