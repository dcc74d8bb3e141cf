"""The Fourier transform of one long line, by a plan that is made when it is compiled.

Vectors run only across lines, and the library makes its tables again on each call. So a pass or
two with lasting tables first turns the line into many short ones, or into one of a better length.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from indicial.backends.cpu.routines import fourier_tables as tables
from indicial.backends.cpu.routines.butterflies import RADICES, butterfly, conjugate, mixed, times
from indicial.backends.cpu.routines.fourier_batches import transform
from indicial.backends.cpu.routines.pocketfft import Lines
from indicial.backends.cpu.routines.writer import FlatArray, Index, RoutineWriter
from indicial.backends.cpu.values import Value, shuffled
from indicial.ir.types import DType, NDArray
from indicial.primitives.fourier import is_long, numbers_in_vector

LARGE_PRIME = 100  # From about here, a convolution is quicker than a factor's own sums.


def is_helped(kind: str, n: int) -> bool:
    """Whether a plan can improve on a long line of this length."""
    is_real = kind in ("rfft", "irfft")
    return _has_large_prime(n) or any(n % r == 0 for r in ((2,) if is_real else RADICES))


def _has_large_prime(n: int) -> bool:
    rest = n
    for factor in range(2, max(LARGE_PRIME, math.isqrt(n) + 1)):
        while rest % factor == 0:
            rest //= factor
    return rest > 1


class Plan:
    """Complex numbers lie as two parts side by side, in memory and in vectors.

    A `sign` is that of the exponent. A source is read to its end before its target is written.
    """

    def __init__(self, w: RoutineWriter, dtype: DType, scale: float) -> None:
        self.w, self.dtype, self.scale = w, dtype, scale
        self.run = numbers_in_vector(dtype)

    def write(self, kind: str, x: FlatArray, y: FlatArray, n: int) -> None:
        if kind == "rfft":
            (self._odd_to_spectrum if n % 2 else self._even_to_spectrum)(x, y, n)
        elif kind == "irfft":
            (self._spectrum_to_odd if n % 2 else self._spectrum_to_even)(x, y, n)
        else:
            self._complex(x, y, n, -1 if kind == "fft" else 1, self.scale)

    def _complex(self, x: FlatArray, y: FlatArray, n: int, sign: int, scale: float) -> None:
        if _has_large_prime(n):
            self._convolve(x, y, n, sign, scale)
            return
        count, apart = 1, 0
        with self.w.temporarily():
            while is_long(n, count) and (radix := next((r for r in RADICES if n % r == 0), 0)):
                x, apart = self._split(Lines(x, n, 2, apart), count, radix, sign)
                n, count = n // radix, count * radix
            source, target = Lines(x, n, 2, apart), Lines(y, n, 2 * count, 2)
            transform(self.w, "fft" if sign < 0 else "ifft", source, target, count, count, scale)

    def _split(self, lines: Lines, count: int, radix: int, sign: int) -> tuple[FlatArray, int]:
        """Cooley and Tukey's step. Line k of the new ones has every so many'th frequency from k."""
        n, short = lines.length, lines.length // radix
        apart = 2 * (short + self.run)  # So that the lines don't share sets of the cache.
        new = self.w.scratch(self.dtype, count * radix, apart)
        with self.w.range(0, count) as line, self._runs(short) as j:
            old = lines.memory.at(line * lines.apart)
            parts = [self._load(old, j + q * short) for q in range(radix)]
            for p, total in enumerate(butterfly(parts, sign)):
                if p:
                    total = self._times(total, j, sign, tables.twiddles, n, p, short)
                new[(line + p * count) * apart + j * 2] = total
        return new, apart

    def _convolve(self, x: FlatArray, y: FlatArray, n: int, sign: int, scale: float) -> None:
        """Bluestein's way: as 2jk = j² + k² − (k − j)², it is a convolution, and may be padded."""
        padded = min(odd << ((2 * n - 2) // odd).bit_length() for odd in (1, 3, 5, 9, 15))
        a, b = (self.w.scratch(self.dtype, padded, 2) for _ in range(2))
        with self._runs(padded - n) as j:
            a.at(j * 2 + 2 * n).spaced(1, 2 * self.run)[0] = 0
        with self._runs(n) as j:
            a[j * 2] = self._times(self._load(x, j), j, sign, tables.chirp, n)
        self._complex(a, b, padded, -1, 1)
        with self._runs(padded) as j:
            a[j * 2] = self._times(self._load(b, j), j, sign, tables.chirp_spectrum, n, padded)
        self._complex(a, b, padded, 1, scale)
        with self._runs(n) as j:
            y[j * 2] = self._times(self._load(b, j), j, sign, tables.chirp, n)

    def _even_to_spectrum(self, x: FlatArray, y: FlatArray, n: int) -> None:
        """Its even and odd elements are the two parts of a complex line of half the length."""
        z = self.w.scratch(self.dtype, n + 2)
        self._complex(x, z, n // 2, -1, self.scale / 2)
        z[n] = z.load(0, 2)
        self._mix(z, y, n // 2, -1)

    def _spectrum_to_even(self, x: FlatArray, y: FlatArray, n: int) -> None:
        z = self.w.scratch(self.dtype, n + 2)
        self._mix(x, z, n // 2, 1)
        z[0], z[1] = x[0] + x[n], x[0] - x[n]  # The imaginary parts of the two ends don't count.
        self._complex(z, y, n // 2, 1, self.scale)

    def _mix(self, x: FlatArray, y: FlatArray, half: int, sign: int) -> None:
        """Between the spectra of a real line and of its complex half, from 0 to `half`."""
        backwards = [k + part for k in range(2 * self.run - 2, -1, -2) for part in (0, 1)]
        twiddles = tables.table(self.w, self.dtype, tables.twiddles, 2 * half, 1, half + 1)
        with self._runs(half + 1) as k:
            mirrored = shuffled(self._load(x, half + 1 - self.run - k), backwards)
            y[k * 2] = mixed(self._load(x, k), mirrored, self._load(twiddles, k), sign)

    def _odd_to_spectrum(self, x: FlatArray, y: FlatArray, n: int) -> None:
        z = self.w.scratch(self.dtype, n, 2)
        with self.w.range(0, n) as j:
            z[j * 2], z[j * 2 + 1] = x[j], 0
        self._complex(z, z, n, -1, self.scale)
        z[1] = 0
        y.copy_from(z, n + 1)

    def _spectrum_to_odd(self, x: FlatArray, y: FlatArray, n: int) -> None:
        z = self.w.scratch(self.dtype, n, 2)
        z[0], z[1] = x[0], 0
        with self.w.range(2, n, 2) as k:
            z[k], z[2 * n - k] = x.load(k, 2), conjugate(x.load(k, 2))
        self._complex(z, z, n, 1, self.scale)
        with self.w.range(0, n) as j:
            y[j] = z[j * 2]

    @contextmanager
    def _runs(self, count: int) -> Iterator[Value]:
        """Where each starts. The last overlaps the one before."""
        with self.w.range(0, count, self.run) as start:
            yield start.at_most(count - self.run)

    def _load(self, x: FlatArray, start: Index) -> Value:
        return x.load(start * 2, 2 * self.run)

    def _times(
        self, x: Value, start: Value, sign: int, formula: Callable[..., NDArray], *sizes: int
    ) -> Value:
        """Times a run of a table, or if the sign is positive, of its conjugate."""
        return times(x, self._load(tables.table(self.w, self.dtype, formula, *sizes), start), sign)
