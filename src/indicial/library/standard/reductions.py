"""Reductions, along an array's axes or over a function's indices."""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from indicial.errors import error
from indicial.frontend.arrays.array import Array, wrap
from indicial.frontend.arrays.conversion import as_array, value_of
from indicial.frontend.arrays.dtypes import UINT64
from indicial.frontend.arrays.sizes import Sizes
from indicial.frontend.lengths.length import require
from indicial.frontend.tracing.notation import Tally, reduce_over
from indicial.ir.core import Value, type_of
from indicial.ir.types import (
    BOOL,
    FLOAT64,
    INT64,
    DType,
    Type,
    is_complex,
    is_inexact,
    real_dtype,
    widened,
)
from indicial.library.standard.arguments import Axes, axes_of, dtype_of
from indicial.primitives import elementwise as el
from indicial.primitives import indexing
from indicial.primitives.linalg.euclidean import euclidean
from indicial.primitives.orders import held_once
from indicial.primitives.reduction import (
    Labels,
    dropping,
    first_winner,
    reduce,
    shared_among,
    winners,
)

__all__ = [
    "all", "amax", "amin", "any", "argmax", "argmin", "count_nonzero", "logsumexp", "max", "mean",
    "min", "prod", "std", "sum", "var",
]  # fmt: skip

F = TypeVar("F", bound=Callable[..., Any])
Rule = Callable[[Value, Labels], Value]


def _over_indices_too(reduction: F) -> F:
    """Given a function, a reduction's second argument is the shape, and there are no axes."""

    @functools.wraps(reduction)
    def call(x: Any, /, *args: Any, **options: Any) -> Any:
        if not callable(x):
            return reduction(x, *args, **options)
        if options.get("axis") is not None or options.get("keepdims"):
            cause = "A reduction over a function's indices takes `shape`, not `axis` or `keepdims`."
            remedy = "To keep some indices, reduce inside `ix.build`, or reduce its result."
            raise error(TypeError, cause, remedy)
        if args:
            return reduction(x, None, *args[1:], shape=args[0], **options)
        return reduction(x, **options)

    return cast(F, call)


def _reduced(
    rule: Rule, x: Any, axis: Any, keepdims: bool, shape: Sizes = None, tally: Tally | None = None
) -> Any:
    """Applies a rule to an array, or to a function."""
    if callable(x):
        return reduce_over(x, shape, lambda a, axes: wrap(rule(value_of(a), axes)), tally)
    if shape is not None:
        cause = "`shape` sizes a function's indices, but this is a reduction of an array."
        raise error(TypeError, cause, "Use `axis`.")
    value = value_of(x)
    if not value.shape and type(axis) is int and axis in (0, -1):  # NumPy allows it of a scalar.
        axis = None
    axes = tuple(sorted(axes_of(axis, len(value.shape))))
    result = rule(value, axes)
    if keepdims:
        kept = tuple(1 if k in axes else size for k, size in enumerate(value.shape))
        result = indexing.reshape(result, kept)
    return wrap(result)


def total_dtype(of: DType, requested: Any) -> DType:
    """The dtype of a sum or a product: bools and integers widen to 64 bits."""
    return dtype_of(requested, of if is_inexact(of) else UINT64 if of.kind == "u" else INT64)


def _total(combiner: str, dtype: Any) -> Rule:
    def rule(x: Value, axes: Labels) -> Value:
        terms = el.cast(x, total_dtype(x.dtype, dtype))
        on_bools = "maximum" if combiner == "add" else "minimum"
        return reduce(terms, axes, on_bools if terms.dtype == BOOL else combiner)

    return rule


def _in_floats(rule: Rule, dtype: Any = None) -> Rule:
    """The rule worked in float32 or float64, and rounded once."""

    def rounded(x: Value, axes: Labels) -> Value:
        result = dtype_of(dtype, x.dtype if is_inexact(x.dtype) else FLOAT64)
        working = widened(result) if is_inexact(result) else FLOAT64
        value = rule(el.cast(x, working), axes)
        return el.cast(value, result if is_complex(value.dtype) else real_dtype(result))

    return rounded


def _count(x: Value, axes: Labels) -> int:
    return math.prod(x.shape[k] for k in axes)


def _spread(reduced: Value, x: Value, axes: Labels) -> Value:
    return indexing.gather(reduced, dropping(x.shape, axes))


def _extreme(name: str, combiner: str, x: Any, axis: Any, keepdims: bool, shape: Sizes) -> Any:
    is_position = name.startswith("arg")

    def require_some(x: Value, axes: Labels) -> None:
        cause = f"`{name}` of no elements has no value: the shape is {x.shape}."
        require(_count(x, axes) > 0, ValueError, cause, "Reduce only over axes that aren't empty.")

    def rule(x: Value, axes: Labels) -> Value:
        require_some(x, axes)
        return first_winner(x, axes, combiner)[1] if is_position else reduce(x, axes, combiner)

    def merge(*rows: Value) -> list[Value]:
        require_some(rows[0], (0,))
        return _first_of_rows(combiner, *rows) if is_position else _best_of_rows(combiner, *rows)

    tally = Tally(_alone_in_its_row if is_position else _its_only_winner, merge)
    return _reduced(rule, x, axis, keepdims, shape, tally)


def _its_only_winner(x: Value) -> list[Value]:
    return [x, indexing.full(type_of(x).tangent, 1)] if is_inexact(x.dtype) else [x]


def _best_of_rows(combiner: str, bests: Value, counts: Value | None = None) -> list[Value]:
    """Ties share the derivative evenly, so each row weighs as much as it has winners."""
    if counts is None:
        return [reduce(bests, (0,), combiner)]
    numbers = el.stop_gradient(bests)
    best = reduce(numbers, (0,), combiner)
    weights = el.where(winners(numbers, _spread(best, bests, (0,)), combiner), counts, 0)
    total, count = (
        reduce(el.mul0(el.cast(bests, counts.dtype), weights), (0,)),
        reduce(weights, (0,)),
    )
    mean = shared_among(total, count, el.cast(best, counts.dtype))
    return [el.differentiated_as(best, el.cast(mean, best.dtype)), count]


def _alone_in_its_row(x: Value) -> list[Value]:
    counter = Type(INT64, x.shape)
    return [indexing.full(counter, 0), x, indexing.full(counter, 1)]


def _first_of_rows(combiner: str, places: Value, bests: Value, sizes: Value) -> list[Value]:
    """Given where each row's first winner is, what it is, and how many elements the row has."""
    best, row = first_winner(bests, (0,), combiner)
    rows = indexing.arange(bests.shape)
    is_first = el.equal(rows, _spread(row, bests, (0,)))
    place = reduce(el.where(is_first, el.add(el.multiply(rows, sizes), places), 0), (0,))
    return [place, best, reduce(sizes, (0,))]


def bound(x: Any, combiner: str, axis: Any = None, keepdims: bool = False) -> Array:
    """The "maximum" or "minimum", which for no elements is the dtype's far end."""
    result: Array = _reduced(lambda x, axes: reduce(x, axes, combiner), x, axis, keepdims)
    return result


def _truth(combiner: str) -> Rule:
    return lambda x, axes: reduce(el.cast(x, BOOL), axes, combiner)


def _mean(x: Value, axes: Labels) -> Value:
    return el.divide(reduce(x, axes), _count(x, axes))


def lost_freedom(correction: Any, ddof: Any) -> Any:
    if correction and ddof:
        raise error(ValueError, "`correction` and `ddof` are one setting.", "Give one of them.")
    return correction or ddof


def _dispersion(correction: float, ddof: float, *, root: bool) -> Rule:
    """The variance, or its `root`, which may fit where the variance doesn't."""

    def rule(x: Value, axes: Labels) -> Value:
        deviation = el.subtract(x, _spread(_mean(x, axes), x, axes))
        count, lost = _count(x, axes), float(lost_freedom(correction, ddof))
        freedom: Value
        if type(count) is int:  # A plain number, so that derivatives know the result's sign.
            freedom = np.asarray(np.maximum(count - lost, 0), real_dtype(x.dtype))
        else:
            freedom = el.maximum(el.subtract(el.as_operand(count, real_dtype(x.dtype)), lost), 0)
        if root:
            return el.divide(euclidean(deviation, axes), el.sqrt(freedom))
        return el.divide(reduce(el.real(el.multiply(deviation, el.conj(deviation))), axes), freedom)

    return rule


def _logsumexp(x: Value, axes: Labels) -> Value:
    if is_complex(x.dtype):
        peak = reduce(el.real(el.stop_gradient(x)), axes, "maximum")
        shift = el.cast(el.where(el.isfinite(peak), peak, 0), x.dtype)
        return el.add(el.log(reduce(el.exp(el.subtract(x, _spread(shift, x, axes))), axes)), shift)
    peak = reduce(held_once(x), axes, "maximum")  # In a Hessian, the peak's term is constant.
    shift = el.where(el.equal(peak, -math.inf), 0, peak)
    terms = el.exp(el.subtract(x, _spread(shift, x, axes)))
    total = reduce(terms, axes)
    # Beside the peak's term of 1, small ones are rounded away. They are put back in the logarithm.
    small = reduce(el.where(el.less(terms, 1), el.stop_gradient(terms), 0), axes)
    lost = el.subtract(small, el.subtract(el.stop_gradient(total), 1))
    lost = el.where(el.bitwise_and(el.less(total, 2), el.less(lost, 0.5)), lost, 0)
    # With no pole to watch for, and a slope that needs nothing but the terms.
    positive = el.add(el.where(el.equal(total, 0), 1, total), float(np.finfo(x.dtype).tiny))
    result = el.add(el.add(el.log(positive), lost), shift)
    return el.differentiated_as(el.where(el.isinf(peak), peak, result), result)  # NaN at +∞.


@_over_indices_too
def sum(
    x: Any, /, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, shape: Sizes = None
) -> Any:
    """The sum along axes, or as `sum(fn, shape=None)` over a function's indices."""
    return _reduced(_total("add", dtype), x, axis, keepdims, shape)


@_over_indices_too
def prod(
    x: Any, /, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, shape: Sizes = None
) -> Any:
    """The product along axes, or as `prod(fn, shape=None)` over a function's indices."""
    return _reduced(_total("multiply", dtype), x, axis, keepdims, shape)


@_over_indices_too
def mean(
    x: Any, /, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, shape: Sizes = None
) -> Any:
    """The mean along axes, or as `mean(fn, shape=None)` over a function's indices."""
    return _reduced(_in_floats(_mean, dtype), x, axis, keepdims, shape)


@_over_indices_too
def logsumexp(x: Any, /, axis: Any = None, *, keepdims: bool = False, shape: Sizes = None) -> Any:
    """`log(sum(exp(x)))` without overflow, along axes or over a function's indices.

    Where every term is −∞, its slope is 0.
    """
    return _reduced(_in_floats(_logsumexp), x, axis, keepdims, shape)


@_over_indices_too
def max(x: Any, /, axis: Any = None, *, keepdims: bool = False, shape: Sizes = None) -> Any:
    """The largest along axes, or over a function's indices. Ties share the derivative evenly."""
    return _extreme("max", "maximum", x, axis, keepdims, shape)


@_over_indices_too
def min(x: Any, /, axis: Any = None, *, keepdims: bool = False, shape: Sizes = None) -> Any:
    """The smallest along axes, or over a function's indices. Ties share the derivative evenly."""
    return _extreme("min", "minimum", x, axis, keepdims, shape)


amax, amin = max, min


@_over_indices_too
def argmax(x: Any, /, axis: Any = None, *, keepdims: bool = False, shape: Sizes = None) -> Any:
    """Where the first largest is. Over several axes or indices it is flat, in C order."""
    return _extreme("argmax", "maximum", x, axis, keepdims, shape)


@_over_indices_too
def argmin(x: Any, /, axis: Any = None, *, keepdims: bool = False, shape: Sizes = None) -> Any:
    """Where the first smallest is. Over several axes or indices it is flat, in C order."""
    return _extreme("argmin", "minimum", x, axis, keepdims, shape)


@_over_indices_too
def any(x: Any, /, axis: Any = None, *, keepdims: bool = False, shape: Sizes = None) -> Any:
    """Whether any is non-zero, along axes or over a function's indices."""
    return _reduced(_truth("maximum"), x, axis, keepdims, shape)


@_over_indices_too
def all(x: Any, /, axis: Any = None, *, keepdims: bool = False, shape: Sizes = None) -> Any:
    """Whether all are non-zero, along axes or over a function's indices."""
    return _reduced(_truth("minimum"), x, axis, keepdims, shape)


def count_nonzero(x: Any, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """How many elements aren't zero, along axes."""
    counts: Array = sum(wrap(el.cast(value_of(x), BOOL)), axis, keepdims=keepdims)
    return counts


def var(
    x: Any,
    /,
    axis: Axes = None,
    dtype: Any = None,
    *,
    correction: float = 0,
    keepdims: bool = False,
    ddof: float = 0,
) -> Any:
    """The sum of squared deviations from the mean, over the count less `correction` (or `ddof`)."""
    rule = _dispersion(correction, ddof, root=False)
    return _reduced(_in_floats(rule, dtype), as_array(x), axis, keepdims)


def std(
    x: Any,
    /,
    axis: Axes = None,
    dtype: Any = None,
    *,
    correction: float = 0,
    keepdims: bool = False,
    ddof: float = 0,
) -> Any:
    """The square root of `var`."""
    rule = _dispersion(correction, ddof, root=True)
    return _reduced(_in_floats(rule, dtype), as_array(x), axis, keepdims)
