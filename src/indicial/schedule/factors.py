"""Lays out a product's factors and result, so that each steps evenly through memory.

A tensor's rows, columns or terms may each be several axes, which can lie in any order. Moving an
element costs about as much as a few dozen multiply-adds, so it pays once the element has as many.
"""

import math
from collections.abc import Sequence

from indicial.ir.core import Node, Var
from indicial.primitives.reduction import contract
from indicial.schedule.layout import memory_order, windowed
from indicial.schedule.loops import Buffer
from indicial.schedule.placement import Placement
from indicial.schedule.products import is_often_packed, stopping_early, stride_along
from indicial.schedule.statements import Statement

Dims = Sequence[int]


def order_result(values: Placement, node: Node) -> None:
    """Gives it a buffer whose rows and columns each lie together, if its own wouldn't."""
    (result,), (of_a, of_b, own) = node.outputs, node.params["labels"]
    wanted = values.wanted_in.get(result)
    order = wanted.order if wanted else _usual_order(values, result)
    long = [d for d in order if result.shape[d] > 1]
    sides = [[d for d in long if own[d] not in other] for other in (of_a, of_b)]
    terms = [n for n, label in zip(node.inputs[0].shape, of_a, strict=True) if label not in own]
    least = values.target.reordering_uses
    if math.prod(terms) < least or min(_count(result, side) for side in sides) < least:
        return
    rows, columns = sorted(sides, key=lambda side: long.index(side[-1]))
    if not _lies_evenly(result, order, rows, columns):
        values.orders[result] = _ending_in(order, [*rows, *columns])
        values.wanted_in.pop(result, None)


def prepare_factors(values: Placement, node: Node, made: Statement, left: int) -> None:
    """Stores each factor that the product's loops would otherwise read slowly."""
    labels, axes = node.params["labels"], made.axes
    made, _ = stopping_early(made)
    product, x = made.product, node.inputs[left]
    assert product is not None
    sizes = contract.sizes((v.shape for v in node.inputs), labels)
    label_of = dict(zip(axes, (k for k, n in enumerate(sizes) if n > 1), strict=True))
    rows, terms = ([labels[left].index(label_of[a]) for a in role] for role in product[:3:2])
    source = values.sources[x]
    order = source.order if isinstance(source, Buffer) else _usual_order(values, x)
    is_much_used = made.count(product.columns) >= values.target.reordering_uses
    if is_much_used and not windowed(x) and not _lies_evenly(x, order, rows, terms):
        is_along_rows = max(rows + terms, key=order.index) == rows[-1]
        values.copied(x, _ending_in(order, terms + rows if is_along_rows else rows + terms))
    elif stride_along(made, product.left, product.terms) is None:
        values.stored(x)

    right, stride = node.inputs[1 - left], stride_along(made, product.right, product.columns[-1:])
    if stride is None and memory_order(values.region, right) and not windowed(right):
        values.stored(right)
    elif stride not in (1, None) and is_often_packed(made, values.target):
        own = labels[1 - left]
        values.copied(right, sorted(range(len(own)), key=lambda dim: own[dim] not in labels[left]))


def _usual_order(values: Placement, x: Var) -> Dims:
    return memory_order(values.region, x) or range(len(x.shape))


def _count(x: Var, dims: Dims) -> int:
    return math.prod(x.shape[d] for d in dims)


def _lies_evenly(x: Var, order: Dims, *groups: Dims) -> bool:
    """Whether each group could be one axis, and one of them would be contiguous."""
    long = [d for d in order if x.shape[d] > 1]
    are_runs = all(long[long.index(group[0]) :][: len(group)] == group for group in groups)
    return are_runs and any(long[-1] in group for group in groups)


def _ending_in(order: Dims, last: Dims) -> tuple[int, ...]:
    return (*(d for d in order if d not in last), *last)
