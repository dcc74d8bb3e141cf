"""Discrete Fourier transforms: sums of x[j] · exp(∓2πi jk / n) along some axes, times a `scale`.

The `axes` count from the end. Along the last that is listed, n is `length`, and if one side is real
the other holds only the frequencies from 0 to n // 2. The `kind` is one of NumPy's four.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, Literal

import numpy as np

from indicial.index import expr as ex
from indicial.index import maps
from indicial.ir.core import Value, bind
from indicial.ir.types import BOOL, COMPLEXES, DType, NDArray, Type, complex_dtype, real_dtype
from indicial.primitives import elementwise as el
from indicial.primitives import indexing
from indicial.primitives.composite import Composite
from indicial.primitives.operation import Tangent, require
from indicial.primitives.routine import Routine, Tiling

Kind = Literal["fft", "ifft", "rfft", "irfft"]
_ADJOINTS: dict[Kind, Kind] = {"fft": "ifft", "ifft": "fft", "rfft": "irfft", "irfft": "rfft"}
# The library makes its tables on each call, for about the cost of one line. A tile shares them.
_TILE_LINES, _TILE_ELEMENTS = 16, 1 << 12
_FEWEST_TILES = 4  # For the threads, if there are enough elements.
_SHORT_LINE = 128
_VECTOR_BYTES = 64


def numbers_in_vector(dtype: DType) -> int:
    """Complex ones of that precision. A batch is transformed so many lines at a time."""
    return _VECTOR_BYTES // complex_dtype(dtype).itemsize


def is_long(length: int, lines: int) -> bool:
    """Whether so many lines are too few to share the cost of the library's tables."""
    return length >= _SHORT_LINE * lines**2


def fourier(x: Value, kind: Kind, axes: Sequence[int], length: int, scale: float) -> Value:
    primitive = _of_rank(Lines if len(axes) == 1 else Grid, -min(axes))
    return bind(primitive, [x], kind=kind, axes=tuple(axes), length=length, scale=scale)[0]


class Fourier(Routine):
    def __init__(self, rank: int) -> None:
        self.rank = rank

    def __reduce__(self) -> tuple[Any, ...]:
        return _of_rank, (type(self), self.rank)

    def infer(
        self, operands: Sequence[Type], /, *, kind: Kind, axes: Any, length: int, scale: float
    ) -> list[Type]:
        (dtype, shape), half = operands[0], length // 2 + 1
        sizes, spectral = list(shape), complex_dtype(dtype)
        given, sizes[axes[-1]] = {"rfft": (length, half), "irfft": (half, length)}.get(
            kind, (length, length)
        )
        expected = real_dtype(spectral) if kind == "rfft" else spectral
        require(dtype == expected and shape[axes[-1]] == given, f"{kind} of {operands[0]}")
        return [Type(real_dtype(dtype) if kind == "irfft" else spectral, tuple(sizes))]

    def work(self, operands: Sequence[Type], /, **params: Any) -> int:
        (dtype, shape), size = operands[0], operands[0].size
        depth = sum(shape[axis].bit_length() for axis in params["axes"])
        return size * depth * (4 if dtype in COMPLEXES else 2)

    def jvp(self, _: Any, tangents: Sequence[Any], __: Any, /, **params: Any) -> list[Tangent]:
        return [fourier(tangents[0], **params)]

    def transpose(
        self, operands: Sequence[Any], cotangents: Sequence[Any], /, *, kind: Kind, **params: Any
    ) -> None:
        """`irfft` counts most frequencies twice, for their mirror images, and `rfft` doesn't."""
        x, axis, length = cotangents[0], params["axes"][-1], params["length"]
        x = _mirrored_times(0.5, x, axis, length) if kind == "rfft" else x
        x = fourier(x, _ADJOINTS[kind], **params)
        operands[0].add(_mirrored_times(2, x, axis, length) if kind == "irfft" else x)


def _mirrored_times(factor: float, spectrum: Value, axis: int, length: int) -> Value:
    """Scales every frequency but 0 and length / 2, which are their own mirror images."""
    line = (spectrum.shape[axis],)
    (k,), dtype = maps.axes(line), real_dtype(spectrum.dtype)
    is_mirrored = indexing.iota(line, ex.less(0, k) * ex.less(2 * k, length), dtype=BOOL)
    factors = el.where(is_mirrored, np.asarray(factor, dtype), 1)
    spread = indexing.gather(
        factors, maps.projection(spectrum.shape, (len(spectrum.shape) + axis,))
    )
    return el.from_parts(*(el.multiply(part(spectrum), spread) for part in (el.real, el.imag)))


class Lines(Fourier):
    """Along one axis."""

    name = "fourier"
    in_place = True

    def evaluate(
        self, operands: Sequence[NDArray], /, *, kind: Kind, axes: Any, length: int, scale: float
    ) -> list[NDArray]:
        unscaled = "forward" if kind.startswith("i") else "backward"
        result = getattr(np.fft, kind)(operands[0], length, axes[0], unscaled)
        return [result if scale == 1 else np.multiply(result, scale, out=result)]

    def tiling(self, operands: Sequence[Type], /, **params: Any) -> Tiling:
        """A tile's lines are evenly spaced: they differ before the axis, or else after it."""
        (dtype, shape), length = operands[0], params["length"]
        before, after = math.prod(shape[: -self.rank]), math.prod(shape[-self.rank :][1:])
        if after == 1 and is_long(length, before):
            return Tiling(1, 1, 1)
        is_across = after >= min(before, _TILE_LINES // 2) and after > 1
        lines = after if is_across else before
        tiles = max(lines // max(_TILE_LINES, _TILE_ELEMENTS // length), 1)
        if before * after * length >= _FEWEST_TILES * _TILE_ELEMENTS:
            tiles = max(tiles, -(-_FEWEST_TILES * lines // (before * after)))
        tiles = 1 << (tiles.bit_length() - 1)  # So that threads get equal shares.
        width = max(-(-lines // tiles), 1)
        if width > 1:
            width += -width % numbers_in_vector(dtype)
        return Tiling(1, -(-after // width), width) if is_across else Tiling(width, after, 1)


class Grid(Composite, Fourier):
    """Along several axes. As one step, its adjoint needs no scaling between them."""

    name = "fourier_grid"

    def expand(
        self, operands: Sequence[Value], /, *, kind: Kind, axes: Any, length: int, scale: float
    ) -> list[Value]:
        x, direction = operands[0], kind.replace("r", "")
        stages: list[Any] = [(kind, axes[-1:], length)]
        stages += [(direction, (axis,), x.shape[axis]) for axis in axes[-2::-1]]
        for stage in stages[::-1] if kind == "irfft" else stages:
            x, scale = fourier(x, *stage, scale), 1.0  # type: ignore[call-arg]
        return [x]


@cache
def _of_rank(kind: type[Fourier], rank: int) -> Fourier:
    """The axes before the first that it transforms are a routine's batch."""
    return kind(rank)
