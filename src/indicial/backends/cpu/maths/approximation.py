"""What the elementary functions share: polynomials, rounding, and constants split into parts."""

import math
from collections.abc import Sequence
from fractions import Fraction

from indicial.backends.cpu.values import Value, fma

LN2 = Fraction("0.69314718055994530941723212145817656807550013436026")
LN10 = Fraction("2.30258509299404568401799145468436420760110148862877")
PI = Fraction("3.14159265358979323846264338327950288419716939937510582097494")


def split(number: Fraction, bits: int, count: int = 2) -> list[float]:
    """Positive parts that sum to `number`. All but the last have at most `bits` bits.

    A short part times a short factor is exact, fused or not.
    """
    parts = []
    for _ in range(count - 1):
        unit = Fraction(2) ** (math.frexp(number)[1] - bits)
        part = number // unit * unit
        parts.append(float(part))
        number -= part
    return [*parts, float(number)]


def split_for_exponents(number: Fraction, x: Value) -> list[float]:
    """Two parts, of which the first times any exponent of `x`'s dtype is exact."""
    return split(number, 2 * x.fraction_bits + 2 - x.width)


def nearest_integer(x: Value, factor: float, bias: int = 0) -> tuple[Value, Value]:
    """`k = rint(x * factor)` as a float, and an integer whose low bits are those of `k + bias`.

    Adding a float whose spacing is 1 does the rounding. AVX2 has no conversion to int64.
    """
    anchor = 1.5 * 2.0**x.fraction_bits + bias
    shifted = fma(x, factor, anchor)
    return shifted - anchor, shifted.to_bits()


def polynomial(x: Value, coefficients: Sequence[Value | float]) -> Value:
    """Estrin's scheme, whose latency is logarithmic in the degree. The constant term is first.

    Code generation merges the powers of `x` that several polynomials share.
    """
    terms = [x.like(coefficient) for coefficient in coefficients]
    while len(terms) > 1:
        pairs = [fma(x, high, low) for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms = pairs + terms[2 * len(pairs) :]
        if len(terms) > 1:
            x = x * x
    return terms[0]
