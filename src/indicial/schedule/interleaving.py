"""Interleaves a few steps of an inner loop in which each operation waits for the last.

A processor overlaps steps by itself only if they are short. Wider vectors would help too, but they
would lengthen the code of the whole nest, and these steps share what they load.
"""

from dataclasses import replace
from functools import partial

from indicial.index import expr as ex
from indicial.schedule.loops import (
    Block,
    For,
    Item,
    Let,
    Load,
    blocks,
    fresh_name,
    with_blocks,
)
from indicial.schedule.names import uses
from indicial.schedule.rewrite import Rewriter
from indicial.schedule.scalars import Code
from indicial.schedule.substitution import Substitution
from indicial.schedule.target import CpuTarget


def interleave_steps(block: Block, target: CpuTarget, lanes: int = 1) -> Block:
    """`lanes` are those of the vector loop around the block."""
    items: list[Item] = []
    for item in block.items:
        if isinstance(item, For) and lanes > 1 and (count := _count(item, lanes, target)) > 1:
            items += _interleaved(item, count)
        else:
            inside = max(lanes, item.lanes) if isinstance(item, For) else lanes
            items.append(with_blocks(item, partial(interleave_steps, target=target, lanes=inside)))
    return block.holding(items)


def _count(loop: For, lanes: int, target: CpuTarget) -> int:
    """How many steps it takes to keep the processor busy."""
    body = loop.body
    if loop.serial or loop.limit is not None or body.locals or any(map(blocks, body.items)):
        return 1
    depths: dict[int, int] = {}
    for x in (x for x in body.items if isinstance(x, Let)):
        depths[x.result.name] = 1 + max((depths.get(name, 0) for name in uses(x)), default=0)
    depth = max(depths.values(), default=0)
    if depth < target.waiting_chain or body.work > 4 * depth:
        return 1
    widest = max(x.result.dtype.itemsize for x in body.items if isinstance(x, Let | Load))
    registers = max(lanes * widest // target.vector_bytes, 1)
    count = target.busy_chains // registers
    return count if loop.size >= 8 * count else 1


def _interleaved(loop: For, count: int) -> list[For]:
    code, name, (groups, rest) = Code(), fresh_name(), divmod(loop.size, count)
    first = ex.variable(name, groups) * count
    steps = [Rewriter(code, Substitution({loop.name: first + k})) for k in range(count)]
    for item in loop.body.items:
        for step in steps:
            step.emit(item)
    whole = replace(loop, name=name, size=groups, body=code.finished())
    if not rest:
        return [whole]
    return [whole, replace(loop, start=ex.Expr(groups * count), limit=ex.Expr(loop.size))]
