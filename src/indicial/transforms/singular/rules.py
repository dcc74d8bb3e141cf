"""How spikes follow a value through each operation that holds no region."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from indicial.index import maps
from indicial.ir.builder import literal
from indicial.ir.core import Params, Primitive, Trace, Value, bind, type_of
from indicial.ir.types import is_inexact
from indicial.primitives import elementwise as el
from indicial.primitives import trigonometry as trig
from indicial.primitives.cumulative import cumulative_sum
from indicial.primitives.indexing import broadcast_to, gather, zeros
from indicial.primitives.linalg.determinant import determinant
from indicial.primitives.linalg.euclidean import euclidean
from indicial.primitives.linalg.routine import MatrixRoutine
from indicial.primitives.linalg.solvers import Solver
from indicial.primitives.linalg.spectra import Spectral
from indicial.primitives.orders import held_once
from indicial.primitives.reduction import contract, dropping, reduce
from indicial.primitives.scatter import scatter
from indicial.primitives.sorting import argpartition, argsort, partition, reordered, sort
from indicial.primitives.special.native import Native
from indicial.transforms.singular.distances import flat_at_its_bound, note_form
from indicial.transforms.singular.opaque import bridge
from indicial.transforms.singular.peaks import note_peaks
from indicial.transforms.singular.powers import carried, exact_root, note_powers, uncover_powers
from indicial.transforms.singular.shadows import (
    before_meeting,
    follow_shadows,
    keep_to_columns,
    start_shadows,
)
from indicial.transforms.singular.sources import (
    MOST_SQUARES,
    note_facts,
    start_determinant_spike,
    start_length_spike,
    start_spikes,
)
from indicial.transforms.singular.ties import mark_ties, uncover_turns
from indicial.transforms.singular.watched import (
    COUNTS,
    Carry,
    Root,
    Squares,
    Watched,
    raised,
    spiked,
    total_of,
    unless_idle,
)

Operands = Sequence[Value]

_LINEAR = (
    el.add,
    el.subtract,
    el.negative,
    el.conj,
    el.cast,
    el.where,
    el.maximum,
    el.minimum,
    held_once,
)
_PRODUCTS, _QUOTIENTS = (el.multiply, el.mul0), (el.divide, el.div0)
# These make a finite number of an infinite one, with a slope of 0.
_SQUASHING = (el.exp, el.expm1, trig.tanh, trig.arctan, trig.arctan2, el.erf, el.erfc, el.power)


def watch(trace: Trace, primitive: Primitive, operands: Operands, params: Params) -> list[Value]:
    """Applies a primitive to operands of which some are `Watched`."""
    if primitive is sort:  # Its derivative needs the order anyway.
        return [reordered(operands[0], argsort(operands[0]))]
    operands = before_meeting(primitive, flat_at_its_bound(primitive, operands))
    rule = _elementwise if isinstance(primitive, el.Elementwise) else _RULES.get(primitive)
    if rule is not None and (result := rule(trace, primitive, operands, params)) is not None:
        results = [result]
        if isinstance(result, Watched) and result.trace is trace:
            note_peaks(primitive, operands, params, result)
    else:
        results = watch_plainly(trace, primitive, operands, params)
    if len(results) == 1:
        note_form(trace, primitive, operands, params, results[0])
    if isinstance(primitive, MatrixRoutine):
        _after_routine(primitive, operands, params, results)
    elif "rules" in params:  # A callback that solves a system.
        bridge(operands, results, 0)
    if isinstance(primitive, Spectral):
        mark_ties(primitive, results)
        if not params["trusted"]:
            start_shadows(results, params["rounding"])
    elif primitive in (*_PRODUCTS, contract) and isinstance(results[0], Watched):
        uncover_turns(primitive, operands, params, results[0])
    follow_shadows(primitive, operands, params, results)
    return results


def watch_plainly(
    trace: Trace, primitive: Primitive, operands: Operands, params: Params
) -> list[Value]:
    """The spikes end here."""
    values = [x.settled() if isinstance(x, Watched) else x for x in operands]
    results = bind(primitive, values, **params)
    return [_watched(trace, y, operands) if is_inexact(y.dtype) else y for y in results]


def _after_routine(
    primitive: Primitive, operands: Operands, params: Params, results: Sequence[Value]
) -> None:
    matrix, last = operands[0], results[-1]
    bridge(operands, results, len(matrix.shape) - 2)
    if isinstance(primitive, Solver) and isinstance(last, Watched):
        keep_to_columns(operands[0], operands[1], last)
    if primitive is determinant and params["logarithm"]:
        assert isinstance(matrix, Watched) and isinstance(last, Watched)
        last.pole = start_determinant_spike(matrix, last)


def _watched(trace: Trace, value: Value, operands: Operands) -> Watched:
    result = Watched(trace, value)
    result.turns = any(isinstance(x, Watched) and x.turns for x in operands)
    return result


def _applied(trace: Trace, primitive: Primitive, operands: Operands, params: Params) -> Watched:
    values = [x.value if isinstance(x, Watched) else x for x in operands]
    return _watched(trace, bind(primitive, values, **params)[0], operands)


def _steep(x: Value) -> Value | None:
    return x.steep if isinstance(x, Watched) else None


def _follow(result: Watched, routes: Sequence[tuple[Value, Carry]], *, bends: bool = False) -> None:
    """Gives the result the spikes of these operands."""
    own = [(x, carry) for x, carry in routes if isinstance(x, Watched)]
    result.steep = total_of([carry(x.steep) for x, carry in own if x.steep is not None], result)
    result.pole = total_of([carry(x.pole) for x, carry in own if x.pole is not None], result)
    result.tied = total_of([carry(x.tied) for x, carry in own if x.tied is not None], result)
    result.loose = total_of([carry(x.loose) for x, carry in own if x.loose is not None], result)
    result.powers = [power for x, carry in own for power in carried(x, carry)]
    result.is_bent = result.steep is not None and (bends or any(x.is_bent for x, _ in own))


def _same(spike: Value) -> Value:
    return spike


def _only(test: Callable[[], Value]) -> Carry:
    return lambda spike: el.where(test(), spike, 0)


def _unless_zero(factor: Value) -> Carry:
    """A zero factor keeps its meaning, if it doesn't come from a singular value too."""
    known = literal(factor)
    if _steep(factor) is not None or (known is not None and known != 0):
        return _same
    return _only(lambda: el.not_equal(factor, 0))


def _elementwise(trace: Trace, primitive: Primitive, operands: Operands, params: Params) -> Value:
    assert isinstance(primitive, el.Elementwise)
    result = _applied(trace, primitive, operands, params)
    is_held = primitive is held_once and not params
    if not is_inexact(result.dtype) or primitive in _FLAT or is_held:
        return result.value
    equal = _power_of_root(primitive, operands, params)
    if equal is not None or (equal := exact_root(primitive, operands[0])) is not None:
        return el.differentiated_as(result.value, broadcast_to(equal, result.shape))
    a, b = operands[0], operands[-1]
    if primitive is el.cast:
        return _rearranged(result, a, lambda x: el.cast(x, result.dtype))
    if primitive is el.differentiated_as:
        return _rearranged(result, b, lambda x: broadcast_to(x, result.shape))

    routes, bends = _routes(primitive, operands, result)
    _follow(result, routes, bends=bends)
    steep, pole = start_spikes(primitive, operands, result, params)
    squashed = _squashed(primitive, operands, params)
    if squashed:
        poles = [x.pole for x in squashed if isinstance(x, Watched)]
        result.value = spiked(result.value, total_of(poles, result))
        result.pole = a.pole if isinstance(a, Watched) and primitive in _QUOTIENTS else None
    result.steep, result.pole = (
        total_of([result.steep, steep], result),
        total_of([result.pole, pole], result),
    )
    uncover_powers(primitive, operands, result)
    note_powers(primitive, operands, params, result)
    note_facts(primitive, operands, result, params)
    result.root = result.root or _scaled_root(primitive, operands, result)
    return result


def _routes(
    primitive: Primitive, operands: Operands, result: Watched
) -> tuple[list[tuple[Value, Carry]], bool]:
    """How each operand's spikes reach the result, and whether that bends them."""
    a, b = operands[0], operands[-1]
    if primitive is el.where:
        return [(operands[1], _only(lambda: a)), (b, lambda spike: el.where(a, 0, spike))], False
    if primitive in (el.real, el.imag):
        return [(a, el.real)], False
    if primitive is el.from_parts:  # Both parts have the spike, since a product would mix them.
        return [(x, lambda spike: el.from_parts(spike, spike)) for x in operands], False
    if primitive in (el.maximum, el.minimum):
        return [(x, _only(lambda x=x: el.equal(x, result.value))) for x in operands], False  # type: ignore[misc]
    if primitive in _PRODUCTS:
        bends = _steep(a) is not None and _steep(b) is not None
        return [(a, _unless_zero(b)), (b, _unless_zero(a))], bends
    if primitive in _QUOTIENTS:
        return [(a, _same), (b, _unless_zero(a))], _steep(b) is not None
    return [(x, _same) for x in operands], primitive not in _LINEAR


def _squashed(primitive: Primitive, operands: Operands, params: Params) -> Operands:
    """The operands that leave the result finite when they are infinite."""
    if primitive in _QUOTIENTS:
        return operands[1:]
    squashes = primitive in _SQUASHING or isinstance(primitive, el.Formula | Native)
    return operands if squashes or params.get("exponent", 0) < 0 else ()


def _power_of_root(primitive: Primitive, operands: Operands, params: Params) -> Value | None:
    """sqrt(x) ** 5  ->  x² · sqrt(x)"""
    a, b = operands[0], operands[-1]
    if not (isinstance(a, Watched) and isinstance(b, Watched) and a.root and b.root):
        return None
    is_same = a is b or (a.root.origin is not None and a.root.origin is b.root.origin)
    if primitive is el.multiply and is_same and a.root.degree == b.root.degree:
        exponent = 2
    elif primitive is el.integer_power:
        exponent = params["exponent"]
    else:
        return None
    whole, rest = divmod(exponent, a.root.degree)
    if whole <= 0:
        return None
    power = raised(a.root.power(), whole)
    return el.multiply(power, raised(a, rest)) if rest else power


def _scaled_root(primitive: el.Elementwise, operands: Operands, result: Watched) -> Root | None:
    """A root times or over a constant is a root."""
    a, b = operands[0], operands[-1]
    if primitive is el.multiply and isinstance(b, Watched):
        a, b = b, a
    root = a.root if isinstance(a, Watched) and not isinstance(b, Watched) else None
    if root is None or primitive not in (el.multiply, el.divide):
        return None

    def power() -> Value:
        """The constant's own power may be out of range, so it serves only at the root's zero."""
        scaled = primitive(root.power(), raised(b, root.degree))
        return el.where(el.equal(result.value, 0), scaled, raised(result.value, root.degree))

    return Root(root.degree, power)


def _rearranged(result: Watched, source: Value, carry: Carry, *, is_total: bool = True) -> Watched:
    """The result holds the source's numbers, so all that is known of those still holds."""
    _follow(result, [(source, carry)])
    if isinstance(source, Watched):
        root, squares = source.root, source.squares
        result.sign = source.sign if is_total else source.sign and 0
        result.root = root and Root(root.degree, lambda: carry(root.power()))
        if squares and squares.terms < MOST_SQUARES:
            result.squares = Squares(squares.terms + 1, lambda: carry(squares.curvature()))
    return result


def _gather(trace: Trace, primitive: Primitive, operands: Operands, params: Params) -> Value | None:
    (source, *indexers), map = operands, params["map"]
    result = _applied(trace, primitive, operands, params)
    is_total = map.is_total(source.shape)
    return _rearranged(result, source, lambda x: gather(x, map, indexers), is_total=is_total)


def _reduce(trace: Trace, primitive: Primitive, operands: Operands, params: Params) -> Value | None:
    (x,), axes, combiner = operands, params["axes"], params["combiner"]
    assert isinstance(x, Watched)
    result = _applied(trace, primitive, operands, params)

    def carry(spike: Value) -> Value:
        if combiner in ("maximum", "minimum"):
            spike = el.where(el.equal(x, gather(result.value, dropping(x.shape, axes))), spike, 0)
        return reduce(spike, axes)

    if combiner != "add":
        _follow(result, [(x, carry)], bends=combiner == "multiply")
        return result
    _rearranged(result, x, carry, is_total=0 not in x.shape).root = None
    return result


def _euclidean(
    trace: Trace, primitive: Primitive, operands: Operands, params: Params
) -> Value | None:
    (x,), axes = operands, params["axes"]
    assert isinstance(x, Watched)
    if params["direction"]:
        return None
    result = _applied(trace, primitive, operands, params)
    _follow(result, [(x, lambda spike: reduce(spike, axes))], bends=True)
    result.steep = total_of([result.steep, start_length_spike(x, axes, result)], result)
    return result


def _cumulative_sum(
    trace: Trace, primitive: Primitive, operands: Operands, params: Params
) -> Value | None:
    result = _applied(trace, primitive, operands, params)
    _follow(result, [(operands[0], lambda spike: cumulative_sum(spike, params["reverse"]))])
    return result


def _partition(
    trace: Trace, primitive: Primitive, operands: Operands, params: Params
) -> Value | None:
    (x, ranks), result = operands, _applied(trace, primitive, operands, params)
    assert isinstance(x, Watched)
    _follow(result, [(x, lambda spike: reordered(spike, argpartition(x.value, ranks)))])
    return result


def _scatter(
    trace: Trace, primitive: Primitive, operands: Operands, params: Params
) -> Value | None:
    """A spike is updated in place, as its array is, so one write doesn't cost the whole."""
    (base, updates, *indexers), map = operands, params["map"]
    # A spike stays, even if its element loses to a maximum.
    combiner = params["combiner"] if params["combiner"] in ("set", "place") else "add"
    (result,) = watch_plainly(trace, primitive, operands, params)
    assert isinstance(result, Watched)
    for kind in COUNTS:
        old, new = (getattr(x, kind, None) for x in (base, updates))
        if old is not None or new is not None:
            old = zeros(type_of(base)) if old is None else old
            new = np.zeros((), base.dtype) if new is None else new
            setattr(result, kind, unless_idle(scatter(old, new, map, indexers, combiner)))
    return result


def _contract(
    trace: Trace, primitive: Primitive, operands: Operands, params: Params
) -> Value | None:
    labels, steep = params["labels"], [x for x in operands if _steep(x) is not None]
    is_matrix_product = not any(set(a) <= set(b) for a, b in (labels[:2], labels[1::-1]))
    is_rough = steep[0].is_bent if steep else is_matrix_product  # type: ignore[union-attr]
    result = _applied(trace, primitive, operands, params)

    def carry(k: int, spike: Value) -> Value:
        own, others, other = labels[k], labels[1 - k], operands[1 - k]
        present = el.cast(el.not_equal(other, 0), spike.dtype)
        if _steep(other) is not None:  # Its zeros don't count.
            present = broadcast_to(np.ones((), spike.dtype), other.shape)
        elif not is_rough:
            return contract(spike, present, (own, others, labels[2]))
        # One spike for each row of the result is far cheaper than a second product.
        present = reduce(present, [axis for axis, x in enumerate(others) if x not in own])
        shared, kept = ([x for x in part if x in own] for part in (others, labels[2]))
        totals = contract(spike, present, (own, shared, kept))
        return gather(totals, maps.projection(result.shape, tuple(map(labels[2].index, kept))))

    _follow(result, [(x, partial(carry, k)) for k, x in enumerate(operands)], bends=len(steep) == 2)
    if is_matrix_product and not steep:  # Only a pole is worth following through whole networks.
        result.tied, result.powers = None, []
    return result


_FLAT = (el.stop_gradient, el.sign, el.floor, el.ceil, el.trunc, el.rint, el.floor_divide)
_RULES: dict[Primitive, Callable[[Trace, Primitive, Operands, Params], Value | None]] = {
    gather: _gather,
    reduce: _reduce,
    euclidean: _euclidean,
    cumulative_sum: _cumulative_sum,
    partition: _partition,
    scatter: _scatter,
    contract: _contract,
}
