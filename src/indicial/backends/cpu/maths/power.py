"""Float powers, as `exp(y log |x|)` with a logarithm more precise than the result."""

import math
from fractions import Fraction

from indicial.backends.cpu.casts import cast
from indicial.backends.cpu.maths import coefficients
from indicial.backends.cpu.maths.approximation import (
    LN2,
    nearest_integer,
    polynomial,
    split,
    split_for_exponents,
)
from indicial.backends.cpu.maths.exponential import clamp_exponent, scale
from indicial.backends.cpu.maths.logarithm import decompose
from indicial.backends.cpu.values import FLOAT32, FLOAT64, Value, fma, select


def power(x: Value, y: Value) -> Value:
    base = abs(x)
    magnitude = _single_power(base, y) if x.dtype == FLOAT32 else _double_power(base, y)
    magnitude = select(base.equals(1) | y.equals(0), 1, magnitude)

    is_whole, half = y.intrinsic("trunc").equals(y), y * 0.5
    is_odd = is_whole & half.intrinsic("trunc").differs(half)
    signed = select(is_odd, magnitude.intrinsic("copysign", x), magnitude)
    return select((x < 0) & (x > -math.inf) & ~is_whole, math.nan, signed)


def _single_power(base: Value, y: Value) -> Value:
    """Works in float64, with polynomials that are only as long as a float32 result needs."""
    k, f = (cast(part, FLOAT64) for part in decompose(base))
    s = f / (f + 2)
    series = [term / float(LN2) for term in [2, 2 / 3, *coefficients.ARCTANH[32]]]
    exponent = cast(y, FLOAT64) * fma(s, polynomial(s * s, series), k)
    exponent = exponent.at_least(-200).at_most(200)
    n, biased = nearest_integer(exponent, 1, exponent.exponent_bias)
    terms = [c * float(LN2) ** degree for degree, c in enumerate([1, 1, *coefficients.EXP[32]])]
    return cast(polynomial(exponent - n, terms) * (biased << 52).to_float(), FLOAT32)


def _leading(x: Value, bits: int) -> Value:
    """`x` cut to `bits` significant bits, so that products of such values are exact."""
    return (x.to_bits() & ((1 << 64) - (1 << (53 - bits)))).to_float()


def _add_exactly(larger: Value, smaller: Value) -> tuple[Value, Value]:
    total = larger + smaller
    return total, (larger - total) + smaller


def _precise_log(k: Value, f: Value) -> tuple[Value, Value]:
    """`k ln 2 + log(1 + f)` to about 64 bits, as a sum whose first term has 26.

    log(1 + f) = 2 arctanh(s) for s = f / (2 + f). The series' first two terms are carried exactly.
    """
    reciprocal = 1 / (f + 2)
    s_high, f_high = _leading(f * reciprocal, 15), _leading(f, 26)
    residual = fma(-s_high, f - f_high, fma(-s_high, f_high, fma(s_high, -2, f)))
    s_low = residual * reciprocal
    s = s_high + s_low
    square, high_square = s * s, s_high * s_high
    cube_high, cube_low = high_square * s_high, s_low * fma(s, s + s_high, high_square)

    ln2_high, ln2_low = split_for_exponents(LN2, k)
    two_thirds_high, two_thirds_low = split(Fraction(2, 3), 8)
    linear, linear_error = _add_exactly(k * ln2_high, s_high + s_high)
    cubic, cubic_error = _add_exactly(linear, cube_high * two_thirds_high)
    small = fma(cube_low, 2 / 3, fma(k, ln2_low, fma(s_low, 2, linear_error + cubic_error)))
    small = fma(cube_high, two_thirds_low, small)
    small = fma(square * square * s, polynomial(square, coefficients.ARCTANH[64]), small)
    high = _leading(cubic + small, 26)
    return high, (cubic - high) + small


def _double_power(base: Value, y: Value) -> Value:
    k, f = decompose(base)
    log_high, log_low = _precise_log(k, f)
    y_high = _leading(y, 26)
    high, low = y_high * log_high, fma(y, log_low, (y - y_high) * log_high)

    # Out of range the parts may be NaN, and a rough product tells 0 from infinity.
    in_range = abs(high) < 1000
    high = select(in_range, high, clamp_exponent(y * (k + f) * 4))
    low = select(in_range, low, 0)

    ln2_high, ln2_low = split_for_exponents(LN2, y)
    n, twice_biased = nearest_integer(high, float(1 / LN2), 2 * y.exponent_bias)
    exact, correction = fma(n, -ln2_high, high), fma(n, -ln2_low, low)
    r = exact + correction
    tail = fma(r * r, polynomial(r, coefficients.EXPM1[64]), correction)
    return scale(exact + tail, twice_biased)
