"""Picking elements by position, sorting them, and looking values up."""

from typing import Any

import numpy as np

from indicial.errors import ShapeError, error
from indicial.frontend.arrays.array import Array, is_traced, wrap
from indicial.frontend.arrays.conversion import as_array, value_of
from indicial.frontend.arrays.keys import position_along
from indicial.frontend.arrays.promotion import broadcast_shapes, converted, result_type, where
from indicial.frontend.lengths.length import greatest, require, shapes_agree
from indicial.index import maps
from indicial.index.maps import IndexMap
from indicial.ir.core import Value, concrete
from indicial.ir.types import FLOAT64, INT64
from indicial.library.standard.arguments import check_choice, with_size
from indicial.library.standard.bisection import places
from indicial.library.standard.creation import copy
from indicial.library.standard.dtypes import astype
from indicial.library.standard.elementwise import clip, isfinite, isnan
from indicial.library.standard.joining import concat
from indicial.library.standard.shapes import along, moveaxis
from indicial.primitives import elementwise as el
from indicial.primitives import indexing, sorting
from indicial.primitives.checks import check

__all__ = ["argsort", "interp", "isin", "searchsorted", "sort", "take", "take_along_axis", "where"]


def bounded(index: Array, size: int, mode: str, what: str) -> Array:
    """An integer brought into `range(size)` by NumPy's `mode`: "raise", "wrap" or "clip"."""
    check_choice("mode", mode, ("raise", "wrap", "clip"))
    if index.dtype.kind not in "biu":
        raise error(TypeError, f"{what} has the dtype {index.dtype}.", "Give integers.")
    index = astype(index, INT64, copy=False)
    if mode != "raise":
        return index % greatest(size, 1) if mode == "wrap" else clip(index, 0, size - 1)
    cause, remedy = f"{what} holds {{}}, which is out of range.", f"Keep it from 0 to {size - 1}."
    return wrap(check(value_of(index), 0, size - 1, ValueError, cause, remedy))


def _positions(indices: Any) -> Array:
    array = as_array(indices)
    if array.dtype.kind in "iu":
        return array
    if array.size:
        raise error(IndexError, f"Positions can't be of type {array.dtype}.", "Use integers.")
    return astype(array, INT64)


def take(x: Any, indices: Any, /, axis: int | None = None, *, mode: str = "raise") -> Array:
    """The elements at `indices` along an axis, or of the flattened array.

    An index out of range raises `IndexError`, unless `mode` is "wrap" or "clip".
    """
    (array, axis), at = along(x, axis), as_array(indices)
    at = astype(at, INT64) if at.dtype == bool else _positions(at)  # As NumPy's: not a mask.
    at = at if mode == "raise" else bounded(at, array.shape[axis], mode, "An index")
    taken = array[(*[slice(None)] * axis, at)]
    return taken if at.ndim else copy(taken)


def take_along_axis(x: Any, indices: Any, /, axis: int | None = -1) -> Array:
    """`out[i, j] = x[i, indices[i, j]]`, and likewise for any axis. The other axes broadcast."""
    (array, axis), at = along(x, axis), _positions(indices)
    if at.ndim != array.ndim:
        cause = f"Indices of shape {at.shape} are given for an array of shape {array.shape}."
        raise error(ShapeError, cause, "Give both the same number of axes.")
    lines = with_size(array.shape, axis, 1)
    shape, operands = broadcast_shapes(lines, at.shape), list[Value]()
    reads = list(maps.broadcast(lines, shape).indices)
    within = list(maps.broadcast(at.shape, shape).indices)
    reads[axis] = position_along(at, array, axis, within, operands, checked=True)
    return wrap(indexing.gather(value_of(array), IndexMap(shape, tuple(reads)), operands))


def argsort(
    x: Any, /, axis: int | None = -1, *, descending: bool = False, stable: bool | None = True
) -> Array:
    """The positions that sort along an axis. It is always stable, and NaN counts as the largest."""
    array, axis = along(x, axis)
    order = sorting.argsort(value_of(moveaxis(array, axis, -1)), descending=bool(descending))
    return copy(moveaxis(wrap(order), -1, axis))


def sort(
    x: Any, /, axis: int | None = -1, *, descending: bool = False, stable: bool | None = True
) -> Array:
    """The elements in order along an axis. It is always stable, and NaN counts as the largest."""
    array, axis = along(x, axis)
    step = -1 if descending else 1  # Reversing a row and its order keeps equals as they were.
    rows = sorting.sort(value_of(moveaxis(array, axis, -1)[..., ::step]))
    return copy(moveaxis(wrap(rows)[..., ::step], -1, axis))


def searchsorted(x1: Any, x2: Any, /, side: str = "left", sorter: Any = None) -> Array:
    """Where each of `x2` would go in the ascending vector `x1`: on which `side` of its equals.

    `sorter` holds the positions that put `x1` in order, if it isn't.
    """
    check_choice("side", side, ("left", "right"))
    table, sought = as_array(x1), as_array(x2)
    if table.ndim != 1:
        cause = f"`searchsorted` looks in a vector, not in an array of shape {table.shape}."
        raise error(ShapeError, cause, "Use `ix.vmap` to search each row.")
    dtype = result_type(table.dtype, sought.dtype)
    table, sought = (
        wrap(el.stop_gradient(converted(x, dtype)))
        for x in (table if sorter is None else take(table, sorter), sought)
    )
    if not is_traced((table, sought)):
        numbers: Any = [concrete(value_of(x)) for x in (table, sought)]
        return wrap(np.asarray(np.searchsorted(*numbers, side=side), INT64))  # type: ignore[call-overload]
    return places(table, sought, side)


def isin(x1: Any, x2: Any, /, *, invert: bool = False) -> Array:
    """Whether each element of `x1` is among those of `x2`, or with `invert` is not."""
    array, table = as_array(x1), sort(x2, axis=None)
    # A uint64 meets a signed integer in float64, where the search would lose digits.
    is_mixed = {array.dtype.kind, table.dtype.kind} == {"i", "u"}
    found = searchsorted(table, astype(array, table.dtype) if is_mixed else array)
    return ((table.get(found) == array) & (found < table.size)) ^ bool(invert)


def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Array:
    """The straight lines through the points (`xp`, `fp`), at `x`, in float64. `xp` ascends.

    Beyond the ends it is `left` and `right`, by default the end values, unless `x` has a `period`.
    """
    at, knots = (wrap(converted(v, FLOAT64)) for v in (x, xp))
    heights = astype(fp, result_type(as_array(fp), FLOAT64), copy=False)
    fits = knots.ndim == 1 and shapes_agree(knots.shape, heights.shape) and knots.size > 0
    cause = f"`xp` and `fp` have the shapes {knots.shape} and {heights.shape}."
    require(fits, ShapeError, cause, "Make them vectors of one length, at least 1.")
    if period is not None:
        if not (isinstance(period, Array) and is_traced(period)) and period == 0:
            raise error(ValueError, "The period is 0.", "Give another, or None.")
        period, left, right = abs(period), None, None
        at, order = at % period, argsort(knots % period)
        knots, heights = knots[order] % period, heights[order]
        knots = concat([knots[-1:] - period, knots, knots[:1] + period])
        heights = concat([heights[-1:], heights, heights[:1]])
    low = clip(searchsorted(knots, at, "right") - 1, 0, greatest(knots.size - 2, 0))
    high = clip(low + 1, None, knots.size - 1)
    left_knot, right_knot, bottom, top = (v.get(k) for v in (knots, heights) for k in (low, high))
    width = right_knot - left_knot
    past, short = at - left_knot, at - right_knot
    # It is measured from the nearer knot, so it is exact at both, but never from an infinity.
    from_top = where(isfinite(bottom) & isfinite(top), -short < past, isfinite(top))
    from_top = from_top & (at != left_knot) | (at == right_knot)
    start, run = where(from_top, top, bottom), where(from_top, short, past)
    slope = (top - bottom) / width
    is_level = ~isfinite(at) | ~isfinite(slope * run) & ((run == 0) | (top == bottom))
    inside = start + where(is_level, 0, slope * run)
    inside = where(isnan(at) & (knots.size > 1), at, inside)
    inside = where(at < knots[0], heights[0] if left is None else left, inside)
    return where(at > knots[-1], heights[-1] if right is None else right, inside)
