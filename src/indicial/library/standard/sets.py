"""Results whose lengths depend on data."""

from typing import Any, NamedTuple

from indicial.errors import ShapeError, error
from indicial.frontend.arrays.array import Array, wrap
from indicial.frontend.arrays.conversion import as_array, value_of
from indicial.frontend.arrays.keys import true_positions
from indicial.ir.types import INT64
from indicial.library.standard.creation import arange, zeros
from indicial.library.standard.elementwise import isnan
from indicial.library.standard.running import cumsum
from indicial.library.standard.searching import argsort, sort
from indicial.library.standard.shapes import ravel, reshape

__all__ = ["nonzero", "unique_all", "unique_counts", "unique_inverse", "unique_values"]


class UniqueAll(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCounts(NamedTuple):
    values: Array
    counts: Array


class UniqueInverse(NamedTuple):
    values: Array
    inverse_indices: Array


def nonzero(x: Any, /) -> tuple[Array, ...]:
    """The positions of the elements that aren't zero, as a vector for each axis."""
    array = as_array(x)
    if not array.shape:
        raise error(ShapeError, "A scalar has no positions.", "Reshape it to a vector.")
    return tuple(wrap(value_of(at)) for at in true_positions(array != 0))


def distinct(x: Any, *, equal_nan: bool) -> UniqueAll:
    array = as_array(x)
    flat = ravel(array)
    found = distinct_rows(sort(flat), argsort(flat), equal_nan=equal_nan)
    return found._replace(inverse_indices=reshape(found.inverse_indices, array.shape))


def distinct_rows(ranked: Array, order: Array, *, equal_nan: bool) -> UniqueAll:
    """Of rows that have been put in `order`, a stable one that brings equals together."""
    places = arange(order.size)
    before = ranked.get(places - 1)
    is_repeat = (ranked == before) | (isnan(ranked) & isnan(before) & equal_nan)
    is_new = ~is_repeat.all(axis=tuple(range(1, ranked.ndim))) | (places == 0)
    (starts,) = nonzero(is_new)
    inverse = zeros(order.shape, INT64)
    inverse[order] = cumsum(is_new) - 1
    counts = starts.get(arange(starts.size) + 1, fill=order.size) - starts
    return UniqueAll(ranked[starts], order[starts], inverse, counts)


def unique_all(x: Any, /) -> UniqueAll:
    """The distinct values in order, where each is first, which one each element is, and how many.

    Each NaN is distinct. A value's derivative is that of its first occurrence.
    """
    return distinct(x, equal_nan=False)


def unique_counts(x: Any, /) -> UniqueCounts:
    """The distinct values in order, and how often each occurs."""
    found = unique_all(x)
    return UniqueCounts(found.values, found.counts)


def unique_inverse(x: Any, /) -> UniqueInverse:
    """The distinct values in order, and which of them each element is."""
    found = unique_all(x)
    return UniqueInverse(found.values, found.inverse_indices)


def unique_values(x: Any, /) -> Array:
    """The distinct values in order."""
    return unique_all(x).values
