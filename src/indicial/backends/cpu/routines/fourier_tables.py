"""The tables of Fourier transforms' plans. Programs share each, and it goes when the last does."""

from collections.abc import Callable
from weakref import WeakValueDictionary

import numpy as np

from indicial.backends.cpu.routines.writer import FlatArray, RoutineWriter
from indicial.ir.types import DType, NDArray, complex_dtype

PREFIX = "ix_fourier_table."

_made: WeakValueDictionary[str, NDArray] = WeakValueDictionary()


def roots(powers: NDArray, n: int) -> NDArray:
    """exp(−2πi powers / n). Whole quarter turns are exact, and leave a small angle to round."""
    quarters = (8 * powers + n) // (2 * n)
    angles = (4 * powers - quarters * n) * (np.pi / (2 * n))
    return np.asarray(np.take([1, -1j, -1, 1j], quarters % 4) * np.exp(-1j * angles))


def twiddles(n: int, step: int, count: int) -> NDArray:
    return roots(step * np.arange(count), n)


def chirp(n: int) -> NDArray:
    return roots(np.arange(n) ** 2 % (2 * n), 2 * n)


def chirp_spectrum(n: int, padded: int) -> NDArray:
    wave = chirp(n).conj()
    return np.fft.fft(np.r_[wave, np.zeros(padded - 2 * n + 1), wave[:0:-1]], norm="forward")


_FORMULAS: dict[str, Callable[..., NDArray]] = {
    formula.__name__: formula for formula in (twiddles, chirp, chirp_spectrum)
}


def table(
    w: RoutineWriter, dtype: DType, formula: Callable[..., NDArray], *sizes: int
) -> FlatArray:
    """Its memory, with each number's two parts side by side."""
    symbol = PREFIX + ".".join(map(str, (dtype, formula.__name__, *sizes)))
    numbers = contents(symbol)
    return FlatArray(w.code, w.outside(symbol, numbers), dtype, (numbers.size, 2))


def contents(symbol: str) -> NDArray:
    if (numbers := _made.get(symbol)) is None:
        dtype, name, *sizes = symbol.removeprefix(PREFIX).split(".")
        exact = _FORMULAS[name](*map(int, sizes))
        numbers = _made[symbol] = exact.astype(complex_dtype(np.dtype(dtype)))
    return numbers
