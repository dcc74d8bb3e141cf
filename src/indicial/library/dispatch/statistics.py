"""Sorting and searching, and the statistics built on them: quantiles and covariances."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from indicial.frontend.arrays.array import Array, wrap
from indicial.frontend.arrays.conversion import as_array, value_of
from indicial.frontend.arrays.promotion import result_type
from indicial.frontend.arrays.reshaping import reshaped
from indicial.frontend.lengths.length import greatest, shapes_agree
from indicial.frontend.lengths.symbols import is_of_arguments
from indicial.frontend.tracing.bodies import fused
from indicial.index.expr import as_expr, capacity
from indicial.index.layout import split_axes
from indicial.ir.core import pick
from indicial.ir.types import (
    COMPLEX64,
    COMPLEX128,
    FLOAT64,
    INT64,
    is_complex,
    is_float,
    is_inexact,
)
from indicial.library import standard as xp
from indicial.library.dispatch.common import floating, in_dtype, insist, need, need_rank, only_real
from indicial.library.dispatch.registry import implements, strong
from indicial.library.dispatch.views import diagonal
from indicial.library.standard.arguments import check_choice
from indicial.library.standard.searching import bounded
from indicial.library.standard.sets import distinct, distinct_rows
from indicial.library.standard.shapes import along, ravel, with_rank
from indicial.primitives import sorting

implements(np.searchsorted)(xp.searchsorted)


def _partitioned(rows: Array, ranks: Array, routine: Any = sorting.partition) -> Array:
    """Each row with its `ranks` as they would be if it were sorted, or the positions for that."""
    count = rows.shape[-1]
    if not routine.suits(
        count if is_of_arguments(as_expr(count)) else capacity(count), ranks.shape[-1]
    ):
        return (xp.sort if routine is sorting.partition else xp.argsort)(rows, axis=-1)
    ranks = xp.broadcast_to(ranks, (*rows.shape[:-1], ranks.shape[-1]))
    return wrap(fused(lambda *both: [routine(*both)], value_of(rows), value_of(ranks))[0])


def _sorting(function: Callable[..., Array], routine: Any) -> tuple[Callable[..., Array], ...]:
    """The stable order is one that every `kind` may give."""

    def sort(a: Array, axis: Any = -1, kind: Any = None, stable: Any = None) -> Array:
        check_choice("kind", kind, (None, "quicksort", "mergesort", "heapsort", "stable"))
        a, axis = along(a, axis)
        return function(a, axis=axis, stable=True)

    def partition(a: Array, kth: Any, axis: Any = -1) -> Array:
        a, axis = along(a, axis)
        position, length = ravel(as_array(kth)), a.shape[axis]
        ranks = bounded(position + length * (position < 0), length, "raise", "`kth`")
        return xp.moveaxis(_partitioned(xp.moveaxis(a, axis, -1), ranks, routine), -1, axis)

    return sort, partition


for _theirs, _ours in zip(
    (np.sort, np.partition, np.argsort, np.argpartition),
    (*_sorting(xp.sort, sorting.partition), *_sorting(xp.argsort, sorting.argpartition)),
    strict=True,
):
    implements(_theirs)(_ours)


@implements(np.sort_complex)
def sort_complex(a: Array) -> Array:
    is_narrow = a.dtype == COMPLEX64 or (a.dtype.kind in "iu" and a.itemsize <= 2)
    return xp.sort(a).astype(COMPLEX64 if is_narrow else COMPLEX128)


@implements(np.lexsort)
def lexsort(keys: Any, axis: int = -1) -> Array:
    first, *others = map(strong, keys)
    order = xp.argsort(first, axis=axis, stable=True)
    for key in others:
        need(
            shapes_agree(key.shape, first.shape),
            "The keys differ in shape.",
            "Give them one shape.",
        )
        step = xp.argsort(xp.take_along_axis(key, order, axis=axis), axis=axis, stable=True)
        order = xp.take_along_axis(order, step, axis=axis)
    return order


@implements(np.unique)
def unique(
    a: Array,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Any = None,
    equal_nan: bool = True,
) -> Any:
    rows = a if axis is None else xp.moveaxis(a, axis, 0)
    if axis is None or a.ndim == 1:
        values, *rest = distinct(a, equal_nan=equal_nan)
    else:
        columns = reshaped(rows, (rows.shape[0], math.prod(rows.shape[1:]))).T
        order = lexsort(columns[::-1]) if columns.shape[0] else xp.arange(rows.shape[0])
        values, *rest = distinct_rows(rows[order], order, equal_nan=False)
        values = xp.moveaxis(values, 0, axis)
    extras = pick(rest, (return_index, return_inverse, return_counts))
    return (values, *extras) if extras else values


for _name in ("unique_all", "unique_counts", "unique_inverse", "unique_values"):
    implements(getattr(np, _name))(getattr(xp, _name))


@implements(np.isin)
def isin(a: Array, options: Array, assume_unique: bool = False, invert: bool = False) -> Array:
    return xp.isin(a, options, invert=invert)


class _Method(NamedTuple):
    """Hyndman and Fan's α and β place a quantile among the ranks, and `snap` may then move it."""

    alpha: float = 1
    beta: float = 1
    snap: Callable[[Array], Array] = xp.positive
    interpolates: bool = True


_METHODS = {
    "linear": _Method(),
    "hazen": _Method(1 / 2, 1 / 2),
    "weibull": _Method(0, 0),
    "median_unbiased": _Method(1 / 3, 1 / 3),
    "normal_unbiased": _Method(3 / 8, 3 / 8),
    "interpolated_inverted_cdf": _Method(0, 1),
    "averaged_inverted_cdf": _Method(0, 1, lambda p: (xp.floor(p) + xp.ceil(p) + 1) / 2),
    "inverted_cdf": _Method(0, 1, xp.ceil, interpolates=False),
    "closest_observation": _Method(0, 1, lambda p: xp.round(p + 1) - 1, interpolates=False),
    "midpoint": _Method(snap=lambda p: (xp.floor(p) + xp.ceil(p)) / 2),
    "lower": _Method(snap=xp.floor, interpolates=False),
    "higher": _Method(snap=xp.ceil, interpolates=False),
    "nearest": _Method(snap=xp.round, interpolates=False),
}


def _quantile(a: Array, q: Any, axis: Any, keepdims: bool, method: str, skips_nan: bool) -> Array:
    check_choice("method", method, list(_METHODS))
    axes, others = split_axes(axis, a.ndim, "axis")
    outer, length = tuple(a.shape[k] for k in others), math.prod(a.shape[k] for k in axes)
    rows = reshaped(xp.permute_dims(a, (*others, *axes)), (*outer, length))
    rows, has_any = rows if length else xp.full((*outer, 1), np.nan), not length or length > 0
    rows = rows if has_any is True else rows.get((..., xp.arange(greatest(length, 1))))
    share = ravel(as_array(q)).astype(FLOAT64)
    insist((share >= 0) & (share <= 1), "A quantile is out of range.", "Use 0 to 1, or 0% to 100%.")

    count: Any = xp.sum(~xp.isnan(rows), axis=-1, keepdims=True) if skips_nan else length
    alpha, beta, snap, interpolates = _METHODS[method]
    position = snap(share * (count + (1 - alpha - beta)) + (alpha - 1))
    below = xp.floor(position)

    at_the_ends = method == "linear" and not is_float(as_array(q).dtype)  # Then q is 0 or 1.
    blends = interpolates and not at_the_ends
    wanted = xp.concat([below, below + 1], axis=-1) if blends else below
    ranks = xp.maximum(xp.minimum(wanted, count - 1), 0).astype(INT64)
    ranks = xp.broadcast_to(ranks, (*outer, ranks.shape[-1]))
    result = xp.take_along_axis(_partitioned(rows, ranks), ranks, axis=-1)
    if blends:
        dtype = result_type(floating(a), q)
        sides = result[..., : share.size], result[..., share.size :]
        low, high, t = (x.astype(dtype) for x in (*sides, position - below))
        gap = high - low
        by_weights = xp.where(t == 0, low, low * (1 - t) + high * t)
        result = xp.where(xp.isfinite(gap), low + gap * t, by_weights)
    if is_inexact(a.dtype) and not skips_nan:
        has_nan = xp.any(xp.isnan(rows), axis=-1, keepdims=True)
        result = xp.where(has_nan, result * np.nan, result)  # So its derivative is NaN too.
    if has_any is not True and is_inexact(result.dtype):
        result = xp.where(has_any, result, np.nan)
    elif has_any is not True:
        need(has_any, "A quantile of no integers has no value.", "Give it one element or more.")
    kept = tuple(1 if k in axes else n for k, n in enumerate(a.shape)) if keepdims else outer
    return reshaped(xp.moveaxis(result, -1, 0), np.shape(q) + kept)


def _quantiles(skips_nan: bool) -> tuple[Callable[..., Array], ...]:
    """`overwrite_input` permits a write that we have no need of."""

    def in_units_of(whole: int) -> Callable[..., Array]:
        def quantile(
            a: Array,
            q: Any,
            axis: Any = None,
            overwrite_input: bool = False,
            method: str = "linear",
            keepdims: bool = False,
        ) -> Array:
            share = q if whole == 1 else as_array(q) / whole
            return _quantile(only_real(a, "quantile"), share, axis, keepdims, method, skips_nan)

        return quantile

    def median(
        a: Array, axis: Any = None, overwrite_input: bool = False, keepdims: bool = False
    ) -> Array:
        return _quantile(a, 0.5, axis, keepdims, "linear", skips_nan)

    return in_units_of(1), in_units_of(100), median


for _theirs, _ours in zip(
    (np.quantile, np.percentile, np.median, np.nanquantile, np.nanpercentile, np.nanmedian),
    (*_quantiles(False), *_quantiles(True)),
    strict=True,
):
    implements(_theirs)(_ours)


@implements(np.cov)
def cov(
    m: Array,
    y: Array | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Array | None = None,
    aweights: Array | None = None,
    dtype: Any = None,
) -> Array:
    given = [m] if y is None else [m, y]
    for x in given:
        need_rank(x, "cov", 0, 2)
    rows = xp.concat([with_rank(x, 2) if rowvar or x.ndim < 2 else x.T for x in given])
    rows = rows.astype(dtype or result_type(rows, FLOAT64))
    weights = xp.ones(rows.shape[1], dtype=rows.real.dtype)
    for factor in (x for x in (fweights, aweights) if x is not None):
        cause = f"The weights have the shape {factor.shape}."
        need(shapes_agree(factor.shape, weights.shape), cause, "Give one for each observation.")
        insist(factor >= 0, "A weight is negative.", "Give weights of 0 or more.")
        weights = weights * factor
    total = xp.sum(weights)
    lost = (not bias) if ddof is None else ddof
    freedom = total - lost * (1 if aweights is None else xp.sum(weights * aweights) / total)
    centred = rows - (rows @ weights / total)[:, None]
    result = (centred * weights) @ centred.T.conj() / xp.maximum(freedom, 0)
    return in_dtype(result, dtype).squeeze()


@implements(np.corrcoef)
def corrcoef(x: Array, y: Array | None = None, rowvar: bool = True, dtype: Any = None) -> Array:
    covariance = cov(x, y, rowvar, dtype=dtype)
    spread = xp.sqrt(diagonal(with_rank(covariance, 2)).real)
    ratios = covariance / spread / spread[:, None]
    for part in (ratios.real, ratios.imag)[: 1 + is_complex(ratios.dtype)]:
        part[...] = xp.clip(part, -1, 1)
    return ratios.squeeze()
