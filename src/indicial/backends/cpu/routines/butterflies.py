"""The arithmetic of Fourier transforms, on vectors that hold each number's two parts side by side.

A `sign` is that of the exponent.
"""

from collections.abc import Sequence

import numpy as np

from indicial.backends.cpu.routines.fourier_tables import roots
from indicial.backends.cpu.values import Value, fma, shuffled

RADICES = 4, 2, 3, 5, 7, 11


def conjugate(x: Value) -> Value:
    return shuffled(x, [k + k % 2 * x.lanes for k in range(x.lanes)], -x)


def _swapped(x: Value) -> Value:
    return shuffled(x, [k ^ 1 for k in range(x.lanes)])


def _turned(x: Value, sign: int) -> Value:
    """Times i, or −i."""
    return _swapped(conjugate(x)) if sign > 0 else conjugate(_swapped(x))


def times(x: Value, factors: Value, sign: int) -> Value:
    """Times the factors, or if the sign is positive their conjugates. One may stand for all."""
    re, im = ([k % factors.lanes & ~1 | part for k in range(x.lanes)] for part in (0, 1))
    im = [lane + (k % 2 == (sign > 0)) * factors.lanes for k, lane in enumerate(im)]
    return fma(x, shuffled(factors, re), _swapped(x) * shuffled(factors, im, -factors))


def butterfly(xs: Sequence[Value], sign: int) -> list[Value]:
    """The transform of so few numbers, where that is one of `RADICES`."""
    if len(xs) == 2:
        return [xs[0] + xs[1], xs[0] - xs[1]]
    if len(xs) == 4:
        (a, b), (c, d) = butterfly(xs[::2], sign), butterfly(xs[1::2], sign)
        d = _turned(d, sign)
        return [a + c, b + d, a - c, b - d]
    n, steps = len(xs), range(1, len(xs) // 2 + 1)
    sums = [xs[q] + xs[-q] for q in steps]
    gaps = [_turned(xs[q] - xs[-q], sign) for q in steps]
    results = {0: sum(sums, xs[0])}
    for p in steps:
        factors = roots(-p * np.array(steps), n)
        even = sum((x * root.real for x, root in zip(sums, factors, strict=True)), xs[0])
        first, *others = (x * root.imag for x, root in zip(gaps, factors, strict=True))
        odd = sum(others, first)
        results[p], results[n - p] = even + odd, even - odd
    return [results[p] for p in range(n)]


def mixed(own: Value, mirrored: Value, twiddles: Value, sign: int) -> Value:
    """Between the spectra of a real line and of the complex line that its neighbours pair into."""
    other = conjugate(mirrored)
    return own + other + _turned(times(own - other, twiddles, sign), sign)
