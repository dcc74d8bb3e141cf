"""What each primitive does with padded arrays."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from functools import reduce as fold

import numpy as np

from indicial.errors import ShapeError, error
from indicial.frontend.lengths.length import Length, all_agreed
from indicial.frontend.lengths.padded import (
    Shapes,
    closed,
    filled,
    flattened,
    guarded,
    inside,
    is_made_in,
    padded,
    place_in,
    static_map,
    stored,
    with_shape,
)
from indicial.frontend.lengths.symbols import computed
from indicial.index import expr as ex
from indicial.index import maps
from indicial.index.expr import Expr
from indicial.index.maps import Shape
from indicial.ir.core import (
    Compound,
    Padding,
    Params,
    Primitive,
    Region,
    Trace,
    Value,
    bind,
    regions_in,
    replay,
    type_of,
    with_regions,
)
from indicial.ir.types import Type, is_inexact
from indicial.primitives import elementwise as el
from indicial.primitives import indexing
from indicial.primitives.checks import check
from indicial.primitives.control import CompoundRules, build, cond, loop
from indicial.primitives.cumulative import cumulative_sum
from indicial.primitives.linalg.euclidean import euclidean
from indicial.primitives.pullback import pullback
from indicial.primitives.reduction import contract, dropping, neutral, reduce, shared_among, winners
from indicial.primitives.routine import Routine
from indicial.primitives.scatter import scatter
from indicial.primitives.sorting import argpartition, argsort, largest, partition, sort

Operands = Sequence[Value]
Rule = Callable[[Primitive, Operands, Params], list[Value]]


class _Padding(Padding):
    def __init__(self) -> None:
        self.level, self.staging = 2.0**100, None

    def process(self, primitive: Primitive, args: Sequence[Value], params: Params) -> list[Value]:
        return _rule_for(primitive)(primitive, args, params)

    def around(self, value: Value, shape: Shape) -> Value:
        return padded(value, shape)

    def close(self, builder: Trace, results: list[Value]) -> tuple[list[Value], Shapes]:
        return Shapes.of(results, is_made_in(builder))


def _rule_for(primitive: Primitive) -> Rule:
    if isinstance(primitive, Compound):
        return _COMPOUND_RULES[primitive]
    if isinstance(primitive, el.Elementwise):
        return _elementwise
    return _RULES.get(primitive, _routine if isinstance(primitive, Routine) else _with_numbers)


def _common(shapes: Sequence[Shape]) -> Shape:
    sizes = [all_agreed(list(column)) for column in zip(*shapes, strict=True)]
    if any(size is None for size in sizes):
        cause = f"The shapes {' and '.join(map(str, shapes))} don't match."
        raise error(ShapeError, cause, "Give them one shape.")
    return tuple(sizes)  # type: ignore[arg-type]


def _with_numbers(primitive: Primitive, operands: Operands, params: Params) -> list[Value]:
    """For a primitive with no rule, each length must be a plain int."""
    values = [with_shape(x, tuple(map(operator.index, x.shape))) for x in operands]
    numbers = {name: int(x) if isinstance(x, Length) else x for name, x in params.items()}
    return bind(primitive, values, **numbers)


def _elementwise(primitive: Primitive, operands: Operands, params: Params) -> list[Value]:
    shape = _common([x.shape for x in operands if x.shape])
    values = [stored(with_shape(x, shape)) if x.shape else x for x in operands]
    return [padded(bind(primitive, values, **params)[0], shape)]


def _divides_along(axis: int, indices: Sequence[Expr]) -> bool:
    atoms = (x for e in indices if e.is_open for x in e.atoms())
    quotients = (x for x in atoms if isinstance(x, ex.Apply) and x.op in ("quotient", "remainder"))
    return any(axis in x.variables for x in quotients)


def _are_inside(indices: Sequence[Expr], shape: Shape) -> bool:
    def is_inside(index: Expr, size: int) -> bool:
        atom = index.atom
        if isinstance(atom, ex.Apply) and atom.op == "remainder":
            return atom.b == ex.maximum(ex.as_expr(size), ex.ONE)
        return ex.within(index, size) == ex.ONE

    return all(map(is_inside, indices, shape))


def _gather(_: Primitive, operands: Operands, params: Params) -> list[Value]:
    (source, *indexers), map = operands, params["map"]
    if _divides_along(last := len(map.shape) - 1, map.indices):
        place = place_in(source.shape, map.indices)
        # Only the first index of a reshape can be out of range, and then its place is too.
        if not _divides_along(last, [place]) and _are_inside(map.indices[1:], source.shape[1:]):
            return [indexing.gather(flattened(source), replace(map, indices=(place,)), indexers)]
    pairs = zip(map.indices, source.shape, strict=True)
    map = map.guarded(ex.less(i, size.expr) for i, size in pairs if isinstance(size, Length))
    return [padded(indexing.gather(stored(source), *static_map(map, indexers)), map.shape)]


def _iota(_: Primitive, operands: Operands, params: Params) -> list[Value]:
    map, values = static_map(params["map"], operands, guarded=False)
    (index,) = map.indices
    return [padded(indexing.iota(map.shape, index, values, params["dtype"]), params["map"].shape)]


def _scatter(_: Primitive, operands: Operands, params: Params) -> list[Value]:
    """A write past the base's length lands in its padding, which is as good as being dropped."""
    base, updates, *indexers = operands
    updates = stored(with_shape(updates, _common([updates.shape, params["map"].shape])))
    map, values = static_map(params["map"], indexers)
    result = scatter(stored(base), padded(updates, map.shape), map, values, params["combiner"])
    return [padded(result, base.shape)]


def _empty(_: Primitive, operands: Operands, params: Params) -> list[Value]:
    return [padded(indexing.empty(_static(params["type"])), params["type"].shape)]


def _static(type_: Type) -> Type:
    return Type(type_.dtype, maps.capacities(type_.shape))


def _check(_: Primitive, operands: Operands, params: Params) -> list[Value]:
    shape, (value, active) = operands[0].shape, map(stored, operands)
    if check.is_open(params):
        lo, hi = (computed(ex.as_expr(params[end])) for end in ("lo", "hi"))
        active = el.bitwise_and(active, el.bitwise_or(el.less(value, lo), el.less(hi, value)))
        params = {**params, "lo": 1, "hi": 0}
    if (mask := inside(shape)) is not None:
        active = el.bitwise_and(active, mask)
    return [padded(bind(check, [value, active], **params)[0], shape)]


def _reduce(primitive: Primitive, operands: Operands, params: Params) -> list[Value]:
    (x,), axes = operands, params["axes"]
    combiner, mask = params.get("combiner", "add"), inside(x.shape, axes)
    terms = filled(x, neutral(combiner, x.dtype), axes)
    if mask is not None and combiner in ("maximum", "minimum") and is_inexact(x.dtype):
        result = _extreme(terms, mask, axes, combiner)
    else:
        (result,) = bind(primitive, [terms], **params)
    return [padded(result, tuple(size for k, size in enumerate(x.shape) if k not in axes))]


def _extreme(terms: Value, mask: Value, axes: Sequence[int], combiner: str) -> Value:
    """Ties share the derivative. The padding would tie with -∞, so it is kept out of the count."""
    numbers = el.stop_gradient(terms)
    best = reduce(numbers, axes, combiner)
    spread = indexing.gather(best, dropping(terms.shape, axes))
    wins = el.bitwise_and(mask, winners(numbers, spread, combiner))
    total, count = (reduce(x, axes) for x in (el.where(wins, terms, 0), el.cast(wins, best.dtype)))
    return el.differentiated_as(best, shared_among(total, count, best))


def _contract(_: Primitive, operands: Operands, params: Params) -> list[Value]:
    *labels, of_result = params["labels"]
    named = [dict(zip(own, x.shape, strict=True)) for own, x in zip(labels, operands, strict=True)]
    sizes = {k: _common([(n[k],) for n in named if k in n])[0] for k in named[0] | named[1]}
    values = [
        filled(
            with_shape(x, tuple(sizes[k] for k in own)),
            0,
            [axis for axis, k in enumerate(own) if k not in of_result],
        )
        for own, x in zip(labels, operands, strict=True)
    ]
    return [padded(bind(contract, values, **params)[0], tuple(sizes[k] for k in of_result))]


def _cumulative_sum(_: Primitive, operands: Operands, params: Params) -> list[Value]:
    (x,) = operands
    return [padded(cumulative_sum(filled(x, 0, [len(x.shape) - 1]), params["reverse"]), x.shape)]


def _padding_last(x: Value, descending: bool = False) -> Value:
    """Ranking is stable, so padding that ties with the last in order stays behind it."""
    last = np.asarray(argsort.blank(x.dtype, descending=descending), x.dtype)
    return filled(x, last, [len(x.shape) - 1])


def _argsort(_: Primitive, operands: Operands, params: Params) -> list[Value]:
    (x,), descending = operands, params["descending"]
    return [padded(argsort(_padding_last(x, descending), descending), x.shape)]


def _sort(_: Primitive, operands: Operands, params: Params) -> list[Value]:
    return [padded(sort(_padding_last(operands[0])), operands[0].shape)]


def _largest(_: Primitive, operands: Operands, params: Params) -> list[Value]:
    (x,), count = operands, params["count"]
    return [padded(largest(_padding_last(x, True), count), (*x.shape[:-1], count))]


def _partition(primitive: Primitive, operands: Operands, params: Params) -> list[Value]:
    x, ranks = operands
    ranks = stored(with_shape(ranks, (*x.shape[:-1], int(ranks.shape[-1]))))
    return [padded(bind(primitive, [_padding_last(x), ranks])[0], x.shape)]


def _routine(primitive: Primitive, operands: Operands, params: Params) -> list[Value]:
    """It also runs on the padding of its batch, where nothing that it does can fail.

    Its derivative may make NaN there, which the guarded reads keep from the operands' cotangents.
    """
    assert isinstance(primitive, Routine)
    rank = len(operands[0].shape) - primitive.rank
    batch = _common([x.shape[:rank] for x in operands])
    values = [stored(guarded(with_shape(x, (*batch, *map(int, x.shape[rank:]))))) for x in operands]
    results = _with_numbers(primitive, values, params)
    return [padded(result, batch + result.shape[rank:]) for result in results]


def _pullback(_: Primitive, operands: Operands, params: Params) -> list[Value]:
    def backward(saved: Operands, cotangents: Operands) -> list[Value]:
        return list(map(stored, params["backward"](saved, cotangents)))

    count, types = params["saved"], params["types"]
    values = list(map(stored, [*operands[:count], *map(guarded, operands[count:])]))
    static = {**params, "types": tuple(map(_static, types)), "backward": backward}
    results = bind(pullback, values, **static)
    return [padded(x, type_.shape) for x, type_ in zip(results, types, strict=True)]


def _shapes(region: Region) -> Shapes:
    assert region.openings is None or isinstance(region.openings, Shapes)
    return region.openings or Shapes([v.shape for v in region.outputs], [])


def _as_closed(primitive: Primitive, operands: Operands, params: Params) -> list[Value]:
    return bind(primitive, list(map(stored, operands)), **with_regions(params, closed))


def _call(primitive: Primitive, operands: Operands, params: Params) -> list[Value]:
    """It serves a branch too, whose two sides the front end has given the same shapes."""
    return _shapes(regions_in(params)[0]).reopened(_as_closed(primitive, operands, params))


def _custom(primitive: Primitive, operands: Operands, params: Params) -> list[Value]:
    return _call(primitive, operands, {**params, "rule": cache(lambda: closed(params["rule"]()))})


def _loop(primitive: Primitive, operands: Operands, params: Params) -> list[Value]:
    pairs = zip(
        _as_closed(loop, operands, params), loop.operands(operands, params).carries, strict=True
    )
    return [padded(last, first.shape) for last, first in pairs]


def _build(_: Primitive, operands: Operands, params: Params) -> list[Value]:
    """In the padding the body mustn't fail or hang. If it might, it isn't run there."""
    body, shape, values = closed(params["body"]), params["shape"], list(map(stored, operands))

    def at(*indices: Value) -> list[Value]:
        run = partial(replay, body, [*indices, *values])
        tests = [el.less(i, n.value()) for i, n in zip(indices, shape) if isinstance(n, Length)]
        if not (tests and (body.has_effects or loop in body.primitives)):
            return run()
        test = fold(el.bitwise_and, tests)
        return cond(test, run, lambda: [indexing.zeros(type_of(v)) for v in body.outputs])

    return _shapes(params["body"]).reopened(build(maps.capacities(shape), at), shape)


_RULES: dict[Primitive, Rule] = {
    indexing.gather: _gather,
    indexing.iota: _iota,
    indexing.empty: _empty,
    scatter: _scatter,
    check: _check,
    reduce: _reduce,
    euclidean: _reduce,
    contract: _contract,
    cumulative_sum: _cumulative_sum,
    sort: _sort,
    argsort: _argsort,
    largest: _largest,
    partition: _partition,
    argpartition: _partition,
    pullback: _pullback,
}
_COMPOUND_RULES: CompoundRules[Rule] = CompoundRules(
    build=_build, loop=_loop, cond=_call, call=_call, custom=_custom
)
Padding.instance = _Padding()
