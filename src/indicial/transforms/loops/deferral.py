"""Puts off the outer products that a loop adds up, until they make one matrix product.

    for t in range(n):                  for t in range(n):
        h = f(h)                 ->         h = f(h)
        total += outer(h, x[t])             a[t], b[t] = h, x[t]
                                        total += a.T @ b

The reverse of every `W @ h` in a loop has such a sum, and each step would load and store all of it.
A long loop does this for a strip of steps at a time.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from indicial.index import expr as ex
from indicial.index import maps
from indicial.ir.builder import literal, rewritten
from indicial.ir.core import (
    Node,
    Primitive,
    Region,
    Value,
    Var,
    bind,
    bounds_of,
    replay,
    state,
    type_of,
    with_regions,
)
from indicial.ir.types import BOOL, HALVES, Type, is_inexact
from indicial.primitives import elementwise as el
from indicial.primitives.control import LoopParts, is_true, loop
from indicial.primitives.indexing import empty, gather, iota, read
from indicial.primitives.reduction import contract
from indicial.primitives.scatter import put
from indicial.transforms.analysis import readers
from indicial.transforms.loops.chains import combiner_of
from indicial.transforms.simplify import simplify
from indicial.transforms.simplify.site import made_by, restricted, varying_axes, widened_to

FEWEST_STEPS = 4  # In a strip.
SMALLER = 3  # How many times smaller than their product the two factors must be together.


def with_products_deferred(region: Region) -> Region:
    """Of a simplified region. It comes after any derivative, which would tape the factors twice."""
    has_any = loop in region.primitives and any(map(_deferrable, region.walk()))
    return simplify(_rewritten(region), rounds=1) if has_any else region


def _rewritten(region: Region) -> Region:
    def apply(node: Node, operands: list[Value]) -> list[Value]:
        if terms := _deferrable(node):
            return _in_strips(node, operands, terms)
        return _again(node, operands)

    return rewritten(region, "products deferred", apply)


def _again(node: Node, operands: list[Value]) -> list[Value]:
    return bind(node.primitive, operands, **with_regions(node.params, _rewritten))


class _Term(NamedTuple):
    """A product, and the linear `path` by which it reaches a carry. That ends in the addition."""

    carry: int
    product: Node
    path: list[Node]
    total: Var  # What the addition adds it to.

    @property
    def axes(self) -> list[list[int]]:
        """Those of each factor that are worth keeping."""
        is_contract = self.product.primitive is contract
        return [
            sorted(range(len(x.shape)) if is_contract else varying_axes(x))
            for x in self.product.inputs
        ]

    @property
    def labels(self) -> Sequence[Sequence[int]]:
        a, b = self.axes
        return self.product.params.get("labels") or (a, b, sorted({*a, *b}))

    @property
    def factors(self) -> list[Type]:
        pairs = zip(self.product.inputs, self.axes, strict=True)
        return [Type(x.dtype, tuple(x.shape[k] for k in kept)) for x, kept in pairs]

    @property
    def steps(self) -> int:
        """How many of its steps are worth taking together."""
        tuning, (of_a, of_b, of_result) = state.tuning, self.labels
        a, b = self.factors
        sizes = dict(zip((*of_a, *of_b), a.shape + b.shape, strict=True))
        rows, columns, terms = (
            math.prod(n for label, n in sizes.items() if label not in other)
            for other in (of_b, of_a, of_result)
        )
        whole = Type(a.dtype, tuple(sizes[label] for label in of_result))
        if whole.nbytes < tuning.deferred_bytes or min(rows, columns) < tuning.smallest_product:
            return 0
        if not terms or whole.size < SMALLER * (a.size + b.size):
            return 0
        room = max(tuning.held_bytes, whole.nbytes) // (a.nbytes + b.nbytes)
        return min(tuning.deferred_terms // terms, room)

    def added(self, total: Value, a: Value, b: Value) -> Value:
        """Given the factors of several steps."""
        (of_a, of_b, of_result), (result,) = self.labels, self.product.outputs
        keeps_zeros = self.product.params.get("keeps_zeros", self.product.primitive is el.mul0)
        product = contract(a, b, ((-1, *of_a), (-1, *of_b), of_result), keeps_zeros)
        path = Region((self.total, result), tuple(self.path), self.path[-1].outputs)
        return replay(path, [total, widened_to(product, result.shape, of_result)])[0]


def _deferrable(node: Node) -> list[_Term]:
    if node.primitive is not loop or bounds_of(node.inputs[0])[1] < FEWEST_STEPS:
        return []
    (body,) = node.regions
    if not (is_true(node.inputs[1]) and is_true(body.outputs[0])):
        return []
    terms = (term for carry in range(len(node.outputs)) for term in _terms(body, carry))
    return [term for term in terms if term.steps >= FEWEST_STEPS]


def _terms(body: Region, carry: int) -> Iterator[_Term]:
    for addition, total in _additions(body, carry):
        path, (value, *indices) = [addition], [x for x in addition.inputs if x is not total]
        while (node := _alone(body, value, el.negative, gather)) and len(node.inputs) == 1:
            path, value = [node, *path], node.inputs[0]
        if not indices and (product := _alone(body, value, el.multiply, el.mul0, contract)):
            yield _Term(carry, product, path, total)


def _alone(body: Region, value: Var, *primitives: Primitive) -> Node | None:
    """Its node, if that is one of these and has one reader."""
    return made_by(value, *primitives) if len(readers(body)[value]) == 1 else None


def _additions(body: Region, carry: int) -> list[tuple[Node, Var]]:
    """Each with the version that it adds to, if the step does nothing else with the carry."""
    total, found = body.inputs[1 + carry], list[tuple[Node, Var]]()
    if not is_inexact(total.dtype) or total.dtype in HALVES or type_of(total).is_tape:
        return []
    while len(uses := readers(body)[total]) == 1:
        ((node, position),) = uses
        if node is None:
            return found if position == 1 + carry else []
        if combiner_of(node) != "add" or (position and node.primitive is not el.add):
            break
        found.append((node, total))
        total = node.outputs[0]
    return []


def _in_strips(node: Node, operands: list[Value], terms: list[_Term]) -> list[Value]:
    (body,) = node.regions
    limit, _, carries, captured = LoopParts.of(body, operands)
    steps = bounds_of(node.inputs[0])[1]
    width = -(-steps // -(-steps // min(term.steps for term in terms)))
    is_even = literal(node.inputs[0]) is not None and steps % width == 0
    skipped = {term.path[-1]: term.path[-1].inputs.index(term.total) for term in terms}

    def strip(k: Value, carries: list[Value]) -> list[Value]:
        first = read(0, k) * width
        count = ex.Expr(width) if is_even else ex.clamp(read(1, limit) - first, 0, width)
        taken = iota((), count, [k, limit])

        def step(t: Value, values: list[Value]) -> list[Value]:
            rows = dict(zip(stacks, values[len(carries) :], strict=True))

            def apply(node: Node, operands: list[Value]) -> list[Value]:
                for term in (term for term in terms if term.product is node):
                    for side, (x, kept) in enumerate(zip(operands, term.axes, strict=True)):
                        rows[node, side] = put(rows[node, side], t, restricted(x, kept), "place")
                return [operands[skipped[node]]] if node in skipped else _again(node, operands)

            counter = iota((), ex.clamp(first + read(1, t), 0, steps - 1), [k, t])
            results = replay(body, [counter, *values[: len(carries)], *captured], apply)
            return [*results, *rows.values()]

        stacks = {
            (term.product, side): empty(type_.batched(width))
            for term in terms
            for side, type_ in enumerate(term.factors)
        }
        results = loop(taken, True, [*carries, *stacks.values()], step)
        filled = (x if is_even else _first_rows(x, taken) for x in results[len(carries) :])
        for term in terms:
            results[term.carry] = term.added(results[term.carry], next(filled), next(filled))
        return [np.array(True), *results[: len(carries)]]

    strips = (ex.maximum(read(0, limit), ex.ZERO) - 1) // width + 1
    return loop(iota((), strips, [limit]), True, carries, strip)


def _first_rows(x: Value, count: Value) -> Value:
    """With zeros after them. The scheduler ends a product at the count."""
    is_filled = ex.less(maps.axes(x.shape)[0], read(0, count))
    return el.where(iota(x.shape, is_filled, [count], BOOL), x, 0)
