"""One tile of a batch of Fourier transforms: many lines at once, or one by a plan."""

import math
from typing import Any

from indicial.backends.cpu.routines.fourier_batches import transform
from indicial.backends.cpu.routines.fourier_plans import Plan, is_helped
from indicial.backends.cpu.routines.pocketfft import Lines
from indicial.backends.cpu.routines.writer import FlatArray, RoutineWriter
from indicial.backends.cpu.values import Value
from indicial.primitives.fourier import is_long
from indicial.primitives.routine import Tiling


def fourier(
    w: RoutineWriter,
    x: FlatArray,
    y: FlatArray,
    *,
    kind: str,
    axes: Any,
    length: int,
    scale: float,
    tiling: Tiling,
    tile: Value,
) -> None:
    shape = x.shape if kind == "rfft" else x.shape[:-1]
    axis = len(shape) + axes[0]
    before, after = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    row = tile.binary("udiv", tiling.pieces) * tiling.together
    column = tile.binary("urem", tiling.pieces) * tiling.width

    def lines(array: FlatArray) -> Lines:
        along = math.prod(array.shape[axis + 1 :])
        down, across = along * array.shape[axis], along // after
        first = array.at(row * down + column * across)
        return Lines(first, array.shape[axis], along, down if tiling.together > 1 else across)

    source, target = lines(x), lines(y)
    if tiling.together == after == 1 and is_long(length, 1) and is_helped(kind, length):
        Plan(w, x.dtype, scale).write(kind, source.memory, target.memory, length)
    elif tiling.together > 1:
        count = (before - row).at_most(tiling.together)
        transform(w, kind, source, target, count, tiling.together, scale)
    else:
        count = (after - column).at_most(tiling.width)
        transform(w, kind, source, target, count, tiling.width, scale)
