"""Quicker ways to the same digits, for a program that won't be differentiated again."""

import math

import numpy as np

from indicial.index import maps
from indicial.ir.builder import rewritten
from indicial.ir.core import Node, Region, Value, Var, bind, type_of, with_regions
from indicial.ir.types import is_float
from indicial.primitives import elementwise as el
from indicial.primitives import trigonometry as trig
from indicial.primitives.cumulative import cumulative_sum
from indicial.primitives.indexing import gather, window
from indicial.primitives.reduction import reduce, reduce_all
from indicial.primitives.scatter import concatenate
from indicial.primitives.sorting import argsort, reordered, sort

BLOCK = 512  # Factors. So many, if each is within a factor of 4 of 1, can't leave float64's range.
FEWEST_BLOCKS = 8


def with_shortcuts(region: Region) -> Region:
    largest = max((type_of(v).size for v in region.inputs), default=0)
    products = {node for node in region.nodes if _is_long_product(node, largest)}
    if not products and region.primitives.isdisjoint((trig.sech_squared, sort)):
        return region
    sloped = {node.inputs[1] for node in region.nodes if node.primitive is trig.sech_squared}
    ascending = (x for x in region.nodes if x.primitive is argsort and not x.params["descending"])
    ranked = {node.inputs[0] for node in ascending}

    def apply(node: Node, operands: list[Value]) -> list[Value]:
        if node in products:
            return [_product(operands[0])]
        if node.primitive is sort and node.inputs[0] in ranked:
            return [reordered(operands[0], argsort(operands[0]))]
        if node.primitive is trig.tanh and node.outputs[0] in sloped:
            return [el.copysign(_tanh_and_complement(operands[0])[0], operands[0])]
        if node.primitive is trig.sech_squared and _is_tanh_of(*node.inputs):
            size, complement = _tanh_and_complement(operands[0])
            return [el.multiply(complement, el.add(size, 1))]
        return bind(node.primitive, operands, **with_regions(node.params, with_shortcuts))

    return rewritten(region, "shortcuts", apply)


def _is_tanh_of(x: Var, y: Var) -> bool:
    return y.node is not None and y.node.primitive is trig.tanh and y.node.inputs[0] is x


def _tanh_and_complement(x: Value) -> tuple[Value, Value]:
    """|tanh x| and 1 − |tanh x|. One evaluation then serves tanh and its slope."""
    offset = trig.tanh_offset(x)
    is_from_one = el.signbit(offset)
    size = el.where(is_from_one, el.add(offset, 1), offset)
    return size, el.where(is_from_one, el.negative(offset), el.subtract(1, offset))


def _is_long_product(node: Node, largest: int) -> bool:
    """Of a vector that may be stored. One under a mask may end early, and so is left alone."""
    if node.primitive is not reduce or node.params["combiner"] != "multiply":
        return False
    (x,), (y,) = node.inputs, node.outputs
    is_masked = x.node is not None and x.node.primitive is el.where
    is_long = len(x.shape) == 1 and FEWEST_BLOCKS * BLOCK <= x.shape[0] <= largest
    return is_float(x.dtype) and is_long and not (y.shape or is_masked)


def _product(x: Value) -> Value:
    """A product keeps NumPy's order, in which each factor waits for the last.

    But any order will do within a block if no product of its factors can leave the range, alone or
    with the blocks before it. The factors above 1 give an upper bound, and the others a lower one.
    """
    (count,), limits = x.shape, np.finfo(x.dtype)
    whole = count // BLOCK
    i, j = maps.axes((whole, BLOCK))
    blocks = gather(x, maps.IndexMap((whole, BLOCK), (i * BLOCK + j,)))
    products, most = (
        bind(reduce, [factors], axes=(1,), combiner="multiply", in_any_order=True)[0]
        for factors in (blocks, el.maximum(el.absolute(blocks), 1))
    )
    own, rise = el.log(el.absolute(products)), el.log(most)
    before = el.subtract(cumulative_sum(own), own)
    highest = el.add(el.maximum(before, 0), rise)
    lowest = el.add(el.minimum(before, 0), el.subtract(own, rise))
    room = -math.log(limits.smallest_normal) - 1
    is_safe = el.less(reduce_all(el.maximum(highest, el.negative(lowest)), "maximum"), room)
    rest = gather(x, window(x.shape, 0, whole * BLOCK, count % BLOCK))
    quick = reduce_all(concatenate([products, rest], 0), "multiply")
    return el.where(el.invert(is_safe), el.seldom(reduce_all(x, "multiply")), quick)
