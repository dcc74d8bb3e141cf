"""Where the elements of a strided array lie: an index map onto one flat axis."""

import math
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from indicial.errors import ShapeError, error
from indicial.index import expr as ex
from indicial.index import maps
from indicial.index.expr import Expr
from indicial.index.maps import Shape

Axes: TypeAlias = int | Iterable[int] | None


def integers(given: Any, name: str) -> tuple[int, ...]:
    """One integer or several, as a tuple of Python's."""
    try:
        return tuple(map(operator.index, given if np.iterable(given) else (given,)))
    except TypeError as cause:
        raise error(TypeError, f"`{name}` is {given!r}.", "Give Python integers.") from cause


def sizes(given: Any, name: str) -> Shape:
    shape = integers(given, name)
    if min(shape, default=0) < 0:
        raise error(ShapeError, f"`{name}` is {shape}.", "Give sizes of 0 or more.")
    return shape


def split_axes(axes: Axes, rank: int, name: str = "axes") -> tuple[Shape, Shape]:
    """The axes that are named and the others, each in ascending order. None names them all."""
    given = tuple(range(rank)) if axes is None else integers(axes, name)
    for axis in given:
        if not -rank <= axis < rank:
            cause = f"`{name}` names axis {axis}, but there are {rank} axes."
            raise error(np.exceptions.AxisError, cause, "Count axes from 0, or from -1 at the end.")
    named = sorted(axis % rank for axis in given)
    if len(set(named)) < len(named):
        raise error(ValueError, f"`{name}` is {given}, which repeats an axis.", "Name each once.")
    return tuple(named), tuple(axis for axis in range(rank) if axis not in named)


def tabulate(value: Expr, shape: Shape, order: Any = "C") -> NDArray[np.int64]:
    """An expression in the axes of `shape`, at each of its points."""
    grid = dict(enumerate(np.indices(shape, np.int64, sparse=True)))
    return np.broadcast_to(np.asarray(ex.evaluate(value, grid), np.int64), shape).flatten(order)


@dataclass(frozen=True)
class Layout:
    """The element at `(i, j, …)` lies at `offset + i·strides[0] + j·strides[1] + …`.

    Strides and offsets count elements, not bytes. Layouts compare and hash by value.
    """

    __module__ = "indicial"
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0

    def __post_init__(self) -> None:
        shape, strides = sizes(self.shape, "shape"), integers(self.strides, "strides")
        if len(shape) != len(strides):
            cause = f"The shape {shape} and the strides {strides} differ in length."
            raise error(ShapeError, cause, "Give one stride for each axis.")
        vars(self).update(shape=shape, strides=strides, offset=operator.index(self.offset))
        spans = [(size - 1) * abs(stride) for size, stride in zip(shape, strides, strict=True)]
        if self.size and abs(self.offset) + sum(spans) > ex.INT_MAX:
            raise error(OverflowError, f"{self} has offsets beyond 64 bits.", "Make it smaller.")

    @classmethod
    def of(cls, array: Any) -> "Layout":
        """An array's layout, measured from its lowest address."""
        only_dlpack = hasattr(array, "__dlpack__") and not hasattr(array, "__array__")
        array = np.from_dlpack(array) if only_dlpack else np.asarray(array)
        axes = list(zip(array.shape, array.strides, strict=True))
        if array.size and any(size > 1 and stride % array.itemsize for size, stride in axes):
            cause = f"The strides {array.strides} aren't multiples of {array.itemsize} bytes."
            raise error(ValueError, cause, "A layout counts whole elements: measure a copy.")
        lowest = sum((size - 1) * stride for size, stride in axes if stride < 0 and array.size)
        strides = tuple(stride // array.itemsize for stride in array.strides)
        return cls(array.shape, strides, -lowest // array.itemsize)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def _address(self) -> Expr:
        return ex.linear(zip(maps.axes(self.shape), self.strides, strict=True), self.offset)

    @property
    def step(self) -> int | None:
        """The one stride that walks the layout in C order, or None. It is 1 below two elements."""
        if self.size < 2:
            return 1
        step = [stride for n, stride in zip(self.shape, self.strides, strict=True) if n > 1][-1]
        position = maps.ravel(maps.axes(self.shape), self.shape)
        return step if self._address == position * step + self.offset else None

    def offsets(self, order: str = "C") -> NDArray[np.int64]:
        """Every element's offset, flat. The last axis runs fastest, or with `"F"` the first."""
        if order not in ("C", "F"):
            raise error(ValueError, f"`order` is {order!r}.", 'Use "C" or "F".')
        return tabulate(self._address, self.shape, order)

    def along(self, axes: Axes) -> tuple["Layout", NDArray[np.int64]]:
        """The layout, at offset 0, of one sub-tensor that spans `axes`, and where each one starts.

        The starts are in C order of the other axes. None spans the whole, and `()` one element.
        """
        spanned, others = split_axes(axes, len(self.shape))
        return self._only(spanned, 0), self._only(others, self.offset).offsets()

    def _only(self, axes: Shape, offset: int) -> "Layout":
        shape, strides = (tuple(part[k] for k in axes) for part in (self.shape, self.strides))
        return Layout(shape, strides, offset)
