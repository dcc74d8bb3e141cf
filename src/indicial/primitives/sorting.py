"""Ranking along the last axis. A NaN is larger than any number, and -0.0 equals 0.0."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from indicial.index import maps
from indicial.index.maps import IndexMap
from indicial.ir.core import Params, Value, bind
from indicial.ir.types import (
    BOOL,
    HALVES,
    INT64,
    DType,
    NDArray,
    Type,
    integer_range,
    is_complex,
    is_float,
    widened,
)
from indicial.primitives import elementwise as el
from indicial.primitives.cumulative import cumulative_sum
from indicial.primitives.indexing import Integral, gather, read, window
from indicial.primitives.operation import Tangent, require
from indicial.primitives.routine import Routine


def _comparable(value: Value) -> Value:
    """Complex numbers are replaced by their places in NumPy's order."""
    if is_complex(value.dtype):
        return _places(value)
    return el.cast(value, np.dtype(np.uint8) if value.dtype == BOOL else widened(value.dtype))


def reordered(value: Value, order: Value) -> Value:
    at = maps.axes(order.shape)
    return gather(value, IndexMap(order.shape, (*at[:-1], read(0, order, at))), [order])


def _places(z: Value) -> Value:
    """Integers that rank as z does: by which parts are NaN, then the real part, then the other."""
    re, im, axis = el.real(z), el.imag(z), len(z.shape) - 1
    nans = el.where(el.isnan(re), np.asarray(2), el.cast(el.isnan(im), INT64))
    order = argsort(im)
    for key in (re, nans):
        order = reordered(order, argsort(reordered(key, order)))
    ranked = reordered(z, order)
    is_new = el.not_equal(ranked, gather(ranked, window(z.shape, axis, -1, z.shape[-1])))
    return reordered(cumulative_sum(el.cast(is_new, INT64)), argsort(order))


class Ranking(Integral, Routine):
    """Gives `count` positions in each row of `length`. Among equals the lowest comes first."""

    rank = 1

    def positions(self, value: Value, count: int, **params: Any) -> Value:
        return bind(self, [_comparable(value)], length=value.shape[-1], count=count, **params)[0]

    def infer(self, operands: Sequence[Type], /, **params: Any) -> list[Type]:
        dtype, shape = operands[0]
        require(dtype not in (BOOL, *HALVES), f"{self} of {dtype}")
        require(shape[-1:] == (params["length"],) and params["count"] <= shape[-1], self.name)
        return [Type(INT64, (*shape[:-1], params["count"]))]

    def bounds(self, params: Params) -> tuple[int, int] | None:
        return 0, max(params["length"] - 1, 0)


class Argsort(Ranking):
    """The positions that sort each row. It is stable in both directions."""

    name = "argsort"

    def __call__(self, value: Value, descending: bool = False) -> Value:
        return self.positions(value, value.shape[-1], descending=bool(descending))

    def evaluate(self, operands: Sequence[NDArray], /, **params: Any) -> list[NDArray]:
        (x,) = operands
        return [_descending(x) if params["descending"] else np.argsort(x, kind="stable")]

    def work(self, operands: Sequence[Type], /, **params: Any) -> int:
        return 8 * operands[0].size * operands[0].size.bit_length()

    def blank(self, dtype: DType, /, **params: Any) -> float:
        """The last in order. The sort is stable, so what ties with it stays in front."""
        if is_float(dtype):
            return -math.inf if params["descending"] else math.nan
        return integer_range(dtype)[not params["descending"]]


class Sort(Routine):
    """Each row in ascending order. It is stable, which shows in the signs of its zeros."""

    name = "sort"
    rank = 1

    def __call__(self, value: Value) -> Value:
        if is_complex(value.dtype):
            return reordered(value, argsort(value))
        # Libraries sort narrower integers one at a time.
        dtype = widened(value.dtype) if is_float(value.dtype) else value.dtype
        dtype = dtype if dtype.itemsize >= 4 else np.dtype(np.int32)
        return el.cast(bind(self, [el.cast(value, dtype)])[0], value.dtype)

    def infer(self, operands: Sequence[Type], /) -> list[Type]:
        (x,) = operands
        is_wide = x.dtype.kind in "iuf" and x.dtype.itemsize >= 4
        require(is_wide and x.shape != (), "{} of {}", self, x)
        return [x]

    def evaluate(self, operands: Sequence[NDArray], /) -> list[NDArray]:
        return [np.sort(operands[0], kind="stable")]

    def jvp(self, operands: Sequence[Value], tangents: Sequence[Any], _: Any, /) -> list[Tangent]:
        return [reordered(tangents[0], argsort(operands[0]))]

    def work(self, operands: Sequence[Type], /, **params: Any) -> int:
        return 4 * operands[0].size * operands[0].size.bit_length()

    def blank(self, dtype: DType, /, **params: Any) -> float:
        return argsort.blank(dtype, descending=False)


class Largest(Ranking):
    """The positions of each row's `count` largest elements, from the largest down."""

    name = "largest"

    def __call__(self, value: Value, count: int) -> Value:
        return self.positions(value, count)

    def evaluate(self, operands: Sequence[NDArray], /, **params: Any) -> list[NDArray]:
        (x,), count = operands, params["count"]
        if not count:
            return [np.empty((*x.shape[:-1], 0), INT64)]
        chosen = np.flatnonzero(_is_among_largest(x, count)).reshape(*x.shape[:-1], count)
        return [np.take_along_axis(chosen, _descending(x.take(chosen)), -1) % x.shape[-1]]

    def work(self, operands: Sequence[Type], /, **params: Any) -> int:
        count: int = params["count"]
        return operands[0].size + 32 * count * count.bit_length()


class Partitioning(Routine):
    """Rearranges each row so that its `ranks` hold what they would if it were sorted.

    The values at those ranks cut the row into groups: their equals, and what lies between them.
    Each group keeps its elements in their first order, so all back ends give one arrangement.
    """

    rank = 1

    @staticmethod
    def suits(length: int, ranks: int) -> bool:
        """Sorting is quicker for a short row, and for many ranks, since each takes a pass."""
        return length > 16 and 0 < ranks <= 16

    def check(self, x: Type, ranks: Type) -> None:
        require(x.dtype not in (BOOL, *HALVES) and ranks.dtype == INT64, f"{self} of {x}")
        fits = ranks.shape[:-1] == x.shape[:-1] and self.suits(x.shape[-1], ranks.shape[-1])
        require(fits, f"{self} of {x} at {ranks}")

    def work(self, operands: Sequence[Type], /, **params: Any) -> int:
        row, ranks = operands
        return 12 * row.size + (8 * row.size + 1000) * ranks.size


class Argpartition(Integral, Partitioning):
    """Where each element of the partitioned row comes from."""

    name = "argpartition"

    def __call__(self, value: Value, ranks: Value) -> Value:
        return bind(self, [_comparable(value), ranks])[0]

    def infer(self, operands: Sequence[Type], /) -> list[Type]:
        self.check(*operands)
        return [Type(INT64, operands[0].shape)]

    def evaluate(self, operands: Sequence[NDArray], /) -> list[NDArray]:
        return [partitioning_order(np, *operands)]


class Partition(Partitioning):
    name = "partition"

    def __call__(self, value: Value, ranks: Value) -> Value:
        if is_complex(value.dtype):
            return reordered(value, argpartition(value, ranks))
        return el.cast(bind(self, [_comparable(value), ranks])[0], value.dtype)

    def infer(self, operands: Sequence[Type], /) -> list[Type]:
        self.check(*operands)
        return [operands[0]]

    def evaluate(self, operands: Sequence[NDArray], /) -> list[NDArray]:
        return [np.take_along_axis(operands[0], partitioning_order(np, *operands), -1)]

    def jvp(self, operands: Sequence[Value], tangents: Sequence[Any], _: Any, /) -> list[Tangent]:
        return [reordered(tangents[0], argpartition(*operands))]


def partitioning_order(xp: Any, x: Any, ranks: Any) -> Any:
    """In NumPy or CuPy. A cut at NaN is made at infinity, which parts the NaNs from the rest."""
    cuts = xp.take_along_axis(xp.sort(x), xp.clip(ranks, 0, x.shape[-1] - 1), -1)
    if x.dtype.kind == "f":
        cuts = xp.fmin(cuts, np.inf)
    passed = xp.zeros(x.shape, np.uint8)
    for k in range(ranks.shape[-1]):
        passed += ~(x < cuts[..., k : k + 1])
        passed += ~(x <= cuts[..., k : k + 1])
    return xp.argsort(passed, kind="stable")


def _is_among_largest(x: NDArray, count: int) -> NDArray:
    """All above each row's `count`-th largest, and as many of its first equals as fit."""
    least = np.partition(x, -count)[..., -count, None]
    is_nan, least_is_nan = np.isnan(x), np.isnan(least)
    above, equal = (x > least) | (is_nan & ~least_is_nan), (x == least) | (is_nan & least_is_nan)
    room = count - above.sum(-1, keepdims=True)
    return np.asarray(above | (equal & (equal.cumsum(-1) <= room)))


def _descending(x: NDArray) -> NDArray:
    """Reversing both the row and its order keeps equal elements as they were."""
    return np.asarray(x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1])


sort, argsort, largest = Sort(), Argsort(), Largest()
partition, argpartition = Partition(), Argpartition()
