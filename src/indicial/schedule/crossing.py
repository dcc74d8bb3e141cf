"""Has a nest that crosses the grain of a large array use the whole of each line that it fetches.

for i in range(n):                      for strip in range(n // 16):
    for j in range(n):            ->        for j in range(n):
        y[i, j] = x[i, j] + x[j, i]             for i in range(16 * strip, 16 * strip + 16): …
"""

from dataclasses import replace
from math import prod

from indicial.schedule.lanes import FAR_BYTES
from indicial.schedule.loops import Block, For, Item, Load, Store, map_nests
from indicial.schedule.ranges import bounds_on
from indicial.schedule.target import LINE_BYTES, CpuTarget
from indicial.schedule.tidying import in_strips


def cross_in_strips(block: Block, target: CpuTarget) -> Block:
    def visit(item: Item) -> Item:
        if not isinstance(item, For) or item.settled:
            return item
        chain = _perfect_nest(item)
        if width := _strip_width(chain, target):
            return in_strips(chain, width)
        return replace(item, body=item.body.map(visit))

    return map_nests(block, lambda nest: Block([visit(nest)]))


def _perfect_nest(loop: For) -> list[For]:
    """The loops from this one inward, for as long as each is all that the last one holds."""
    match loop.body:
        case Block(items=(For(settled=False) as inner,), locals=()) if inner.shared == loop.shared:
            return [loop, *_perfect_nest(inner)]
    return [loop]


def _strip_width(chain: list[For], target: CpuTarget) -> int:
    """For its first loop, if the lines that one goes on with would have left the cache."""
    (outer, *inside), body = chain, chain[-1].body
    if not inside or 2 * LINE_BYTES * prod(x.size for x in inside) < target.first_cache_bytes:
        return 0
    accesses = [x for x in body.items if isinstance(x, Load | Store)]
    is_plain = body.length == len(body.items) and not any(map(bounds_on, accesses))
    if not is_plain or any(loop.serial for loop in chain):
        return 0
    for access in (x for x in accesses if x.buffer.nbytes > target.cached_bytes):
        address, itemsize = access.buffer.address(access.indices), access.buffer.dtype.itemsize
        jump = abs(address.stride(inside[-1].name) or 0) * itemsize
        # To avoid a far store, `lanes` runs the outer loop in vectors, which does as well.
        is_left = isinstance(access, Store) and jump >= FAR_BYTES
        if address.stride(outer.name) in (1, -1) and jump >= LINE_BYTES and not is_left:
            widths = (n for n in (16, 8) if n * itemsize <= LINE_BYTES and outer.size % n == 0)
            return next(widths, 0)
    return 0
