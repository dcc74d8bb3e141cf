"""Rules for elementwise operations. Each holds for NaN, infinities and signed zeros too.

A complex product with 1 + 0j can change those, so such rules wait until the parts are apart.
"""

from collections.abc import Callable

import numpy as np

from indicial.index import expr as ex
from indicial.index import maps
from indicial.index.expr import Expr
from indicial.ir.builder import literal
from indicial.ir.core import Value, Var
from indicial.ir.types import BOOL, INT64, is_complex, is_float
from indicial.primitives import elementwise as el
from indicial.primitives.indexing import broadcast_to, gather, iota, read, zeros
from indicial.primitives.integers import surely_fits
from indicial.transforms.simplify.site import (
    MAX_WEIGHT,
    Rule,
    Site,
    filling,
    is_zero,
    made_by,
    restricted,
    splat,
    varying_axes,
    widened_to,
)


def fold_constants(site: Site) -> Value | None:
    """2 + 3  ->  5"""
    known = [literal(x) for x in site.args]
    if any(x is None for x in known):
        return None
    with np.errstate(all="ignore"):
        return site.primitive.evaluate(known, **site.params)[0]  # type: ignore[arg-type]


def unwrap_splats(site: Site) -> Value | None:
    """x + broadcast(s)  ->  x + s"""
    scalars = [splat(x) if x.shape else None for x in site.args]
    if all(scalar is None for scalar in scalars):
        return None
    args = [x if scalar is None else scalar for x, scalar in zip(site.args, scalars, strict=True)]
    return broadcast_to(site.again(args), site.type.shape)


def sink_broadcast(site: Site) -> Value | None:
    """f(broadcast(a), broadcast(b))  ->  broadcast(f(a, b)), which does less work."""
    shape = site.type.shape
    kept = sorted(frozenset().union(*map(varying_axes, site.args)))
    if all(size == 1 or k in kept for k, size in enumerate(shape)):
        return None
    smaller = site.again([restricted(x, kept) if x.shape else x for x in site.args])
    return widened_to(smaller, shape, kept)


_INDEX_ARITHMETIC: dict[str, Callable[..., Expr | None]] = {
    "add": Expr.__add__,
    "subtract": Expr.__sub__,
    "negative": Expr.__neg__,
    "multiply": ex.product,
    "floor_divide": lambda a, b: a // b.constant if b.is_constant and b.constant > 0 else None,
    "remainder": lambda a, b: a % b.constant if b.is_constant and b.constant > 0 else None,
    "minimum": ex.minimum,
    "maximum": ex.maximum,
    "less": ex.less,
    "less_equal": lambda a, b: 1 - ex.less(b, a),
    "equal": ex.equal,
    "not_equal": lambda a, b: 1 - ex.equal(a, b),
    "cast": lambda a: a,
}
_INDEX_LOGIC: dict[str, Callable[..., Expr | None]] = {
    "bitwise_and": ex.minimum,
    "bitwise_or": ex.maximum,
    "invert": lambda a: 1 - a,
    "cast": lambda a: a,
}


def index_arithmetic(site: Site) -> Value | None:
    """iota(i) * 2 + 1  ->  iota(2·i + 1), where nothing can overflow."""
    name, (dtype, shape), source = site.primitive.name, site.type, site.args[0].dtype
    widens = name == "cast" and dtype == INT64 and source.kind in "biu" and source.itemsize < 8
    table = _INDEX_LOGIC if source == BOOL else _INDEX_ARITHMETIC
    if name not in table or not (widens or (name != "cast" and source in (BOOL, INT64))):
        return None
    operands: list[Value] = []
    parts = []
    for x in site.args:
        if node := made_by(x, iota):
            shift = maps.renumbered(range(len(operands), len(operands) + len(node.inputs)))
            parts.append(ex.substitute(node.params["map"].indices[0], {}, shift))
            operands += node.inputs
        elif (widens and source != BOOL) or (x.bounds and not x.shape):
            parts.append(read(len(operands), x, maps.axes(shape)))
            operands.append(x)
        else:
            return None
    value = table[name](*parts)
    if value is None or value.overflows or value.weight > MAX_WEIGHT:
        return None
    return iota(shape, value, operands, dtype)


def compare_with_length(site: Site) -> Value | None:
    """iota(i) < n  ->  iota(i < n), where n doesn't vary with i. That can end a loop over i."""
    if site.primitive.name not in ("less", "less_equal") or site.args[0].dtype != INT64:
        return None
    for counter, length in (site.args, site.args[::-1]):
        node = made_by(counter, iota)
        if node and not made_by(length, iota) and varying_axes(counter) - varying_axes(length):
            (index,), shape = node.params["map"].indices, site.type.shape
            if (
                max(-index.lo, index.hi) < 2**61
            ):  # Beyond the counter's range, all lengths are alike.
                end = ex.clamp(read(0, length, maps.axes(shape)), index.lo - 1, index.hi + 1)
                clamped = iota(shape, end, [length])
                return site.again([clamped if x is length else x for x in site.args])
    return None


def _equals(x: Var, number: float) -> bool:
    known = literal(x)
    return known is not None and bool(known == number)


def _is_signed_zero(x: Var, negative: bool) -> bool:
    return _equals(x, 0) and (not is_float(x.dtype) or np.signbit(literal(x)) == negative)  # type: ignore[arg-type]


def neutral_operand(site: Site) -> Value | None:
    """x · 1  ->  x, and the like. x + 0.0 stays, as it turns -0.0 into 0.0."""
    if len(site.args) != 2 or is_complex(site.type.dtype):
        return None
    name, (a, b) = site.primitive.name, site.args
    for x, other in ((a, b), (b, a)):
        second = other is b
        if (
            (name in ("multiply", "mul0") and _equals(other, 1))
            or (name in ("divide", "div0") and second and _equals(other, 1))
            or (name == "add" and _is_signed_zero(other, negative=True))
            or (name == "subtract" and second and _is_signed_zero(other, negative=False))
            or (name == "bitwise_and" and x.dtype == BOOL and _equals(other, True))
            or (name == "bitwise_or" and _equals(other, 0))
        ):
            return x
    return None


def known_factor(site: Site) -> Value | None:
    """mul0(x, 0)  ->  0, and mul0(x, c)  ->  x · c for any other finite c."""
    if site.primitive not in (el.mul0, el.div0):
        return None
    a, b = site.args
    if is_zero(a) or (site.primitive is el.mul0 and is_zero(b)):
        return zeros(site.type)
    if is_complex(site.type.dtype):
        return None
    for x in (a, b) if site.primitive is el.mul0 else (b,):
        known = filling(x)
        if known is not None and np.isfinite(known) and known != 0:
            return el.multiply(a, b) if site.primitive is el.mul0 else el.divide(a, b)
    return None


def double_the_smaller(site: Site) -> Value | None:
    """mul0(broadcast(a), b · 2)  ->  mul0(broadcast(a · 2), b), as in the slope of Σ b².

    Only if `a` is computed, so that no array is added.
    """
    if site.primitive is not el.mul0 or not is_float(site.type.dtype):
        return None
    for a, doubled in (site.args, site.args[::-1]):
        node, spread = made_by(doubled, el.multiply), made_by(a, gather)
        if not (node and spread and _equals(node.inputs[1], 2)):
            continue
        source = spread.inputs[0].node
        is_computed = source is not None and isinstance(source.primitive, el.Elementwise)
        if is_computed and varying_axes(a) < varying_axes(doubled):
            return el.mul0(el.multiply(a, 2), node.inputs[0])
    return None


def known_choice(site: Site) -> Value | None:
    """where(True, a, b)  ->  a, and where(c, a, a)  ->  a"""
    if site.primitive is not el.where:
        return None
    test, a, b = site.args
    known = literal(test)
    if known is None and a is not b:
        return None
    return broadcast_to(a if known is None or known else b, site.type.shape)


def double_negation(site: Site) -> Value | None:
    """-(-x)  ->  x, and so for ~ and conj"""
    if site.primitive not in (el.negative, el.invert, el.conj):
        return None
    inner = made_by(site.args[0], site.primitive)
    return None if inner is None else inner.inputs[0]


def plain_truth(site: Site) -> Value | None:
    """(b == False)  ->  ~b, and where(b, True, False)  ->  b"""
    test, *others = site.args
    if test.dtype != BOOL or site.type != (BOOL, test.shape):
        return None
    if site.primitive is el.equal and _equals(others[0], False):
        return el.invert(test)
    is_same = site.primitive is el.where and _equals(others[0], True) and _equals(others[1], False)
    return test if is_same else None


def trivial_power(site: Site) -> Value | None:
    """x ** 1  ->  x, and x ** 0  ->  1"""
    if site.primitive is not el.integer_power or site.params["exponent"] not in (0, 1):
        return None
    one = np.ones((), site.type.dtype)
    return site.args[0] if site.params["exponent"] else broadcast_to(one, site.type.shape)


def surely_no_overflow(site: Site) -> Value | None:
    """overflows(a + b)  ->  False, if the ranges of a and b show that"""
    if not surely_fits(site.params["operation"], *site.args):
        return None
    return broadcast_to(np.array(False), site.type.shape)


OVERFLOW_RULES: list[Rule] = [surely_no_overflow, fold_constants, unwrap_splats, sink_broadcast]
RULES: list[Rule] = [
    fold_constants,
    unwrap_splats,
    neutral_operand,
    known_factor,
    double_the_smaller,
    known_choice,
    double_negation,
    plain_truth,
    trivial_power,
    index_arithmetic,
    compare_with_length,
    sink_broadcast,
]
