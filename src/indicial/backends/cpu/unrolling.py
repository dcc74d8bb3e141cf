"""Takes several steps of a short elementwise recurrence at a time, so that they share one pass.

A step of `total = total * t + c[j]` takes longer to load and store `total` than to compute it.
"""

from functools import partial

import numpy as np

from indicial.ir.builder import rewritten
from indicial.ir.core import Node, Region, Value, Var, bind, replay, type_of, with_regions
from indicial.primitives import elementwise as el
from indicial.primitives.control import LoopParts, loop, trip_count
from indicial.primitives.indexing import gather, iota, read
from indicial.primitives.reduction import reduce
from indicial.primitives.scatter import scatter
from indicial.transforms.analysis import carries_in_place

TOGETHER = 4  # Steps.
MOST_WORK = 6  # Of one step, on each element.
FEWEST_ELEMENTS = 64  # Fewer are in registers, or nearly.


def with_steps_together(region: Region) -> Region:
    def apply(node: Node, operands: list[Value]) -> list[Value]:
        if _is_short_recurrence(node):
            return _unrolled(node.params["body"], operands)
        return bind(node.primitive, operands, **with_regions(node.params, with_steps_together))

    has_any = loop in region.primitives and any(map(_is_short_recurrence, region.walk()))
    return rewritten(region, "steps together", apply) if has_any else region


def _unrolled(body: Region, operands: list[Value]) -> list[Value]:
    _, _, carries, captured = LoopParts.of(body, operands)
    groups, rest = divmod(trip_count(body, operands) or 0, TOGETHER)

    def steps(start: int, count: int, t: Value, carries: list[Value]) -> list[Value]:
        for k in range(count):
            counter = iota((), read(0, t) * count + (start + k), [t])
            carries = replay(body, [counter, *carries, *captured])[1:]
        return [np.array(True), *carries]

    carries = loop(groups, True, carries, partial(steps, 0, TOGETHER))
    return loop(rest, True, carries, partial(steps, groups * TOGETHER, 1)) if rest else carries


def _is_short_recurrence(node: Node) -> bool:
    """Whether all its work on large arrays is a little, on each element alone, or a sum of that."""
    if node.primitive is not loop or node.has_effects:
        return False
    body = node.params["body"]
    if (trip_count(body, node.inputs) or 0) < 4 * TOGETHER or any(x.regions for x in body.nodes):
        return False
    carries = zip(node.inputs_of(body).carries, carries_in_place(body), strict=True)
    replaced = {v for v, is_in_place in carries if not is_in_place and _is_large(v)}
    changing, work = set(replaced), 0
    for x in body.nodes:
        if changing.isdisjoint(x.inputs):
            worked_on = x.inputs[1:] if x.primitive is scatter else (*x.inputs, *x.outputs)
            if x.primitive not in (gather, iota) and any(map(_is_large, worked_on)):
                return False
        elif isinstance(x.primitive, el.Elementwise):
            changing.update(x.outputs)
            work += el.COSTS.get(x.primitive.name, 1)
        elif x.primitive is not reduce or x.outputs[0].shape:
            return False
    return bool(replaced) and work <= MOST_WORK


def _is_large(value: Var) -> bool:
    return type_of(value).is_tape or type_of(value).size >= FEWEST_ELEMENTS
