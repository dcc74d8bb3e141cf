"""Small steps that many of NumPy's functions share."""

from typing import Any

from indicial.errors import ShapeError, error
from indicial.frontend.array import Array
from indicial.frontend.handle import reshaped, value_of, wrap
from indicial.ir.types import FLOAT64, INT64, is_float
from indicial.library.standard.arguments import axis_of
from indicial.primitives import elementwise as el
from indicial.primitives.checks import check


def flat(a: Array) -> Array:
    return reshaped(a, (a.size,))


def along(a: Array, axis: Any) -> tuple[Array, int]:
    """`axis=None` means the one axis of the flattened array."""
    return (flat(a), 0) if axis is None else (a, axis_of(axis, a.ndim))


def part(a: Array, axis: int, start: Any = None, stop: Any = None, step: Any = None) -> Array:
    return a[(*[slice(None)] * axis, slice(start, stop, step))]


def with_rank(a: Array, rank: int) -> Array:
    """Adds leading axes up to `rank`."""
    return a[(*[None] * (rank - a.ndim), ...)]


def on_axis(vector: Array, axis: int, rank: int) -> Array:
    """Shapes a vector to broadcast along `axis`."""
    return reshaped(vector, tuple(vector.size if k == axis else 1 for k in range(rank)))


def floating(a: Array) -> Array:
    return a if is_float(a.dtype) else a.astype(FLOAT64)


def in_dtype(a: Array, dtype: Any) -> Array:
    return a if dtype is None else a.astype(dtype, copy=False)


def need(holds: bool, cause: str, remedy: str) -> None:
    if not holds:
        raise error(ShapeError, cause, remedy)


def need_rank(a: Array, name: str, lowest: int, highest: int = 64) -> None:
    wanted = f"{lowest} or more" if highest == 64 else " or ".join(map(str, {lowest, highest}))
    cause = f"`{name}` is given an array of shape {a.shape}."
    need(lowest <= a.ndim <= highest, cause, f"It takes arrays with {wanted} axes.")


def insist(holds: Array, cause: str, remedy: str, kind: type[Exception] = ValueError) -> None:
    """Raises at run time unless `holds` is true everywhere."""
    check(value_of(holds), 1, 1, kind, cause, remedy)


def bounded(index: Array, size: int, mode: str, what: str) -> Array:
    """An integer brought into `range(size)` by NumPy's `mode`: "raise", "wrap" or "clip"."""
    if index.dtype.kind not in "biu":
        raise error(TypeError, f"{what} has the dtype {index.dtype}.", "Give integers.")
    value = el.cast(value_of(index), INT64)
    if mode == "wrap":
        return wrap(el.remainder(value, max(size, 1)))
    if mode == "clip":
        return wrap(el.maximum(el.minimum(value, size - 1), 0))
    if mode != "raise":
        raise error(ValueError, f"`mode` is {mode!r}.", 'Use "raise", "wrap" or "clip".')
    cause = f"{what} holds {{}}, which is out of range."
    return wrap(check(value, 0, size - 1, ValueError, cause, f"Keep it from 0 to {size - 1}."))
