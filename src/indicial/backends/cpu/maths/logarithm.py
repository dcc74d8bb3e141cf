"""Logarithms. Each writes `x = 2**k (1 + f)` and approximates `log(1 + f)` for a small `f`."""

import math
from fractions import Fraction

import numpy as np

from indicial.backends.cpu.maths import coefficients
from indicial.backends.cpu.maths.approximation import (
    LN2,
    LN10,
    polynomial,
    split,
    split_for_exponents,
)
from indicial.backends.cpu.values import Value, fma, rarely, select


def decompose(x: Value) -> tuple[Value, Value]:
    """`k` and `f`, with `1 + f` between sqrt(1/2) and sqrt(2).

    Where `log x` is infinite or NaN, so is `k`, and `f` is finite.
    """
    fraction_bits, smallest = x.fraction_bits, x.like(float(np.finfo(x.dtype).smallest_normal))
    anchor = x.like(2.0**fraction_bits)
    usual_offset = x.like(2.0**fraction_bits + x.exponent_bias)

    def repair() -> list[Value]:
        is_tiny = x < smallest
        offset = select(is_tiny, usual_offset + fraction_bits, usual_offset)
        offset = select(x < math.inf, offset, -x)
        offset = select(x.equals(0), math.inf, select(x < 0, math.nan, offset))
        return [select(is_tiny, x * anchor, x), offset]

    if x.lanes.bit_count() > 1:  # LLVM carries odd widths across a branch one lane at a time.
        normal, offset = repair()
    else:
        is_unusual = x.compare("ult", smallest) | x.equals(math.inf)
        normal, offset = rarely(is_unusual, [x, usual_offset], repair)
    least = x.like(math.sqrt(0.5)).to_bits()
    shifted = normal.to_bits() + (x.like(1).to_bits() - least)
    k = ((shifted >> fraction_bits) | anchor.to_bits()).to_float() - offset
    return k, ((shifted & ((1 << fraction_bits) - 1)) + least).to_float() - 1


def _curvature(f: Value) -> Value:
    """`(log(1 + f) - f) / f**2`."""
    numerator = polynomial(f, coefficients.LOG[f.width])
    denominator = coefficients.LOG_DENOMINATOR.get(f.width)
    return numerator / polynomial(f, denominator) if denominator else numerator


def log(x: Value) -> Value:
    k, f = decompose(x)
    ln2_high, ln2_low = split_for_exponents(LN2, x)
    return fma(k, ln2_high, f) + fma(f * f, _curvature(f), k * ln2_low)


def log1p(x: Value) -> Value:
    rounded = x + 1
    k, f = decompose(rounded)
    ln2_high, ln2_low = split_for_exponents(LN2, x)
    lost = (x - (rounded - 1)) / rounded
    lost = select(lost.is_nan(), 0, lost)  # At -1 and infinity, `k` holds the answer.
    tail = fma(f * f, _curvature(f), fma(k, ln2_low, lost))
    return (fma(k, ln2_high, f) + tail).intrinsic("copysign", x)


def _scaled_log1p(f: Value, factor: Fraction) -> Value:
    high, low = split(factor, f.fraction_bits + 1)
    return fma(f, high, fma(f * f * high, _curvature(f), f * low))


def log2(x: Value) -> Value:
    k, f = decompose(x)
    return k + _scaled_log1p(f, 1 / LN2)


def log10(x: Value) -> Value:
    k, f = decompose(x)
    high, low = split_for_exponents(LN2 / LN10, x)
    return fma(k, high, fma(k, low, _scaled_log1p(f, 1 / LN10)))
