"""Rules for reductions."""

import functools
import math
from itertools import pairwise

from indicial.ir.core import Value, state
from indicial.ir.types import is_complex, is_float, is_inexact
from indicial.primitives import elementwise as el
from indicial.primitives.indexing import broadcast_to, reshape
from indicial.primitives.reduction import contract, neutral, reduce
from indicial.transforms.simplify.masks import Masked, Masks
from indicial.transforms.simplify.site import (
    Rule,
    Site,
    is_zero,
    made_by,
    restricted,
    varying_axes,
    widened_to,
)

MOST_AXES = 8


def reduce_nothing(site: Site) -> Value | None:
    """A reduction of no terms  ->  its neutral element"""
    if 0 not in site.args[0].shape:
        return None
    return broadcast_to(neutral(site.params["combiner"], site.type.dtype), site.type.shape)


def reduce_broadcast(site: Site) -> Value | None:
    """Σ_j a[i]  ->  n·a[i], and Σ_j broadcast(a[j])  ->  broadcast(Σ_j a[j])"""
    (x,), axes, combiner = site.args, site.params["axes"], site.params["combiner"]
    kept = sorted(varying_axes(x))
    copies = math.prod(x.shape[k] for k in axes if k not in kept)
    scales = combiner == "add" and (is_float(x.dtype) or x.dtype.itemsize == 8)
    scales &= not is_complex(x.dtype)
    # Dropping only axes of size 1 gains nothing, and would hide a sum of products.
    is_full = all(size == 1 or k in kept for k, size in enumerate(x.shape))
    if is_full and any(k in kept for k in axes):
        return None
    if copies > 1 and combiner in ("add", "multiply") and not scales:
        return None
    total = reduce(restricted(x, kept), (kept.index(k) for k in axes if k in kept), combiner)
    remaining = [k for k in range(len(x.shape)) if k not in axes]
    total = el.multiply(total, copies) if scales else total
    return widened_to(total, site.type.shape, [remaining.index(k) for k in kept if k not in axes])


def fold_contraction(site: Site) -> Value | None:
    """Σ_k a[i, k] · b[k, j]  ->  contract(a, b), which runs as a matrix product.

    A mask on k moves to the factors, and one on i or j to the result.
    """
    (x,), axes = site.args, site.params["axes"]
    if site.params["combiner"] != "add" or not is_inexact(x.dtype):
        return None
    masks = Masks(x.shape)
    product = masks.peeled(x)
    if (node := made_by(product.inner, el.multiply, el.mul0)) is None:
        return None
    times = el.ELEMENTWISE[node.primitive.name]
    summed = frozenset(k for k in axes if x.shape[k] != 1)
    factors: list[Masked] = []
    for factor in node.inputs:
        inner = made_by(factor, times)
        factors += map(masks.peeled, inner.inputs if inner else [factor])
    conditions = product.conditions.union(*(f.conditions for f in factors))
    if times is el.multiply:  # One factor's 0 may meet another's ∞, so its mask stays with it.
        common = conditions.intersection(*(f.conditions | masks.guarding(f.inner) for f in factors))
        conditions = product.conditions | common
    factors = [f if f.conditions <= conditions else f.whole() for f in factors]
    early = {c for c in conditions if not c.variables.isdisjoint(axes)}

    def multiplied(group: list[Masked], side: list[int]) -> Value:
        values = (restricted(f.bare(), side) if f.inner.shape else f.inner for f in group)
        own = (c for c in early if c.variables.issubset(side))
        return masks.applied(own, functools.reduce(times, values), side)

    for first in factors:
        left = [f for f in factors if f.axes <= first.axes]
        right = [f for f in factors if f not in left]
        own, other = first.axes, frozenset().union(*(f.axes for f in right))
        sizes = (
            math.prod(x.shape[k] for k in group) for group in (own - other, other - own, summed)
        )
        homes = (own, other) if times is el.mul0 else (own & other,)
        fits = all(any(c.variables <= home for home in homes) for c in early)
        if fits and summed <= own & other and min(sizes) >= state.tuning.smallest_product:
            sides, kept = (sorted(own), sorted(other)), sorted((own | other) - summed)
            a, b = map(multiplied, (left, right), sides)
            remaining = [k for k in range(len(x.shape)) if k not in axes]
            total = contract(a, b, (*sides, kept), times is el.mul0)
            total = widened_to(total, site.type.shape, [remaining.index(k) for k in kept])
            return masks.applied(conditions - early, total, remaining)
    return None


def sum_before_multiplying(site: Site) -> Value | None:
    """Σ_i ±Σ_k a[i, k] · b[k, j]  ->  ±Σ_k (Σ_i a[i, k]) · b[k, j], in derivatives only."""
    (x,), axes = site.args, site.params["axes"]
    negated = made_by(x, el.negative)
    node = made_by(negated.inputs[0] if negated else x, contract)
    if node is None or site.params["combiner"] != "add" or not node.params["keeps_zeros"]:
        return None
    of_a, of_b, of_result = node.params["labels"]
    early = {of_result[k] for k in axes} - (set(of_a) & set(of_b))
    if not early:
        return None
    a, b = (
        reduce(factor, (k for k, label in enumerate(labels) if label in early))
        for factor, labels in zip(node.inputs, (of_a, of_b), strict=True)
    )
    labels = [[label for label in part if label not in early] for part in (of_a, of_b)]
    total = contract(a, b, [*labels, [x for k, x in enumerate(of_result) if k not in axes]], True)
    return el.negative(total) if negated else total


def sum_only_winners(site: Site) -> Value | None:
    """Σ_j where(wins[j], Σ_k a[j, k], 0)  ->  Σ_jk where(wins[j], a[j, k], 0)

    That is the tangent of a `min` or `max` of sums. Few win, so the scheduler skips most terms.
    """
    choice = made_by(site.args[0], el.where)
    if choice is None or site.params["combiner"] != "add":
        return None
    wins, totals, otherwise = choice.inputs
    inner = made_by(totals, reduce)
    if not (inner and inner.params["combiner"] == "add" and is_zero(otherwise)):
        return None
    (terms,), summed = inner.inputs, inner.params["axes"]
    is_computed = terms.node and isinstance(terms.node.primitive, el.Elementwise)
    if not (wins.shape and made_by(wins, el.not_less) and is_computed):
        return None
    kept = [k for k in range(len(terms.shape)) if k not in summed]
    masked = el.where(widened_to(wins, terms.shape, kept), terms, 0)
    return reduce(masked, [*summed, *(kept[k] for k in site.params["axes"])])


def contract_to_product(site: Site) -> Value | None:
    """A contraction that sums over nothing  ->  an elementwise product, which fuses."""
    *parts, of_result = site.params["labels"]
    if not {*parts[0], *parts[1]} <= set(of_result):
        return None
    a, b = (widened_to(x, site.type.shape, part) for x, part in zip(site.args, parts, strict=True))
    return (el.mul0 if site.params["keeps_zeros"] else el.multiply)(a, b)


def merge_labels(site: Site) -> Value | None:
    """Σ_k a[k] · b[i, j, k]  ->  Σ_k a[k] · b[ij, k], if there are many axes, as of qubits.

    A deep nest is slow to schedule. A few axes stay apart, to share loops with their neighbours.
    """
    labels = site.params["labels"]
    sizes = list(contract.sizes((x.shape for x in site.args), labels))
    if sum(size > 1 for size in sizes) <= MOST_AXES:
        return None
    joins: dict[int, int] = {}  # The first label of its run.
    for a, b in (pair for part in labels for pair in pairwise(part)):
        if b not in joins and all((a, b) in pairwise(x) for x in labels if a in x or b in x):
            joins[b] = joins.get(a, a)
            sizes[joins[b]] *= sizes[b]
    if not joins:
        return None
    parts = [[label for label in part if label not in joins] for part in labels]
    x, y = (reshape(x, tuple(sizes[k] for k in part)) for x, part in zip(site.args, parts))
    return reshape(contract(x, y, parts, site.params["keeps_zeros"]), site.type.shape)


RULES: list[Rule] = [
    reduce_nothing,
    reduce_broadcast,
    fold_contraction,
    sum_before_multiplying,
    sum_only_winners,
]
CONTRACT_RULES: list[Rule] = [contract_to_product, merge_labels]
