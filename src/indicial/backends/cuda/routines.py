"""The primitives that are library calls, on whole batches.

Each takes the device's `Libraries`, the operands, the results to fill in, and the parameters.
"""

from collections.abc import Callable, Sequence
from typing import Any

from indicial.backends.cuda import linalg
from indicial.backends.cuda.libraries import Libraries
from indicial.primitives.sorting import partitioning_order

Arrays = Sequence[Any]


def _matmul(gpu: Libraries, operands: Arrays, results: Arrays, **_: Any) -> None:
    (left, right), (result,) = operands, results
    if len(result) == 1:  # CuPy copies a transposed stack, but not a transposed matrix.
        left, right, result = left[0], right[0], result[0]
    gpu.xp.matmul(left, right, out=result)


def _cumulative_sum(xp: Any, x: Any, *, reverse: bool) -> Any:
    order = (..., slice(None, None, -1 if reverse else 1))
    return xp.cumsum(x[order], axis=-1, dtype=x.dtype)[order]


def _ranked(xp: Any, x: Any, *, length: int, count: int, descending: bool = True) -> Any:
    """Reversing both the row and its order keeps equal elements as they were."""
    if descending:
        return length - 1 - xp.argsort(x[..., ::-1], kind="stable")[..., : -count - 1 : -1]
    return xp.argsort(x, kind="stable")


def _sorted(xp: Any, x: Any) -> Any:
    return xp.take_along_axis(x, xp.argsort(x, kind="stable"), -1)


def _partition(xp: Any, x: Any, ranks: Any) -> Any:
    return xp.take_along_axis(x, partitioning_order(xp, x, ranks), -1)


def _fourier(xp: Any, x: Any, *, kind: str, axes: Any, length: int, scale: float) -> Any:
    if kind == "irfft":  # cuFFT wants real the frequencies that are their own mirror images.
        x = x.copy()
        imaginary = x.swapaxes(axes[0], -1).imag
        imaginary[..., 0] = 0
        if length % 2 == 0:
            imaginary[..., -1] = 0
    unscaled = "forward" if kind.startswith("i") else "backward"
    result = getattr(xp.fft, kind)(x, length, axes[0], unscaled)
    return result if scale == 1 else result * scale


def _stored(function: Callable[..., Any]) -> Callable[..., None]:
    """Of a function of CuPy's namespace and the operands, which returns the one result."""

    def run(gpu: Libraries, operands: Arrays, results: Arrays, **params: Any) -> None:
        results[0][...] = function(gpu.xp, *operands, **params)

    return run


ROUTINES: dict[str, Callable[..., None]] = {
    "matmul": _matmul,
    "cumulative_sum": _stored(_cumulative_sum),
    "sort": _stored(_sorted),
    "argsort": _stored(_ranked),
    "largest": _stored(_ranked),
    "argpartition": _stored(partitioning_order),
    "partition": _stored(_partition),
    "fourier": _stored(_fourier),
    **linalg.ROUTINES,
}
