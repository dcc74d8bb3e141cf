"""sinh, cosh and the inverse hyperbolic functions, in forms that neither cancel nor overflow."""

import math

from indicial.backends.cpu.maths.approximation import LN2
from indicial.backends.cpu.maths.exponential import exp, expm1
from indicial.backends.cpu.maths.logarithm import log1p
from indicial.backends.cpu.values import Value, fma, select

_NEAR_OVERFLOW = {32: 88.0, 64: 709.0}  # Past it, exp(x) / 2 is made from exp(x / 2).


def sinh(x: Value) -> Value:
    magnitude = abs(x)
    is_huge = magnitude > _NEAR_OVERFLOW[x.width]
    excess = expm1(select(is_huge, magnitude * 0.5, magnitude))
    usual = (excess + excess / (excess + 1)) * 0.5
    return select(is_huge, excess * 0.5 * excess, usual).intrinsic("copysign", x)


def cosh(x: Value) -> Value:
    magnitude = abs(x)
    is_huge = magnitude > _NEAR_OVERFLOW[x.width]
    growth = exp(select(is_huge, magnitude * 0.5, magnitude))
    return select(is_huge, growth * 0.5 * growth, fma(growth, 0.5, 0.5 / growth))


def _log_of_sum(x: Value, excess: Value) -> Value:
    """`log(1 + excess)`, where that is `log(2 x)` for a large `x`, whose square may overflow."""
    is_large = x > 2.0 ** (x.fraction_bits // 2 + 2)
    return log1p(select(is_large, x - 1, excess)) + select(is_large, x.like(float(LN2)), 0)


def arcsinh(x: Value) -> Value:
    magnitude, square = abs(x), x * x
    excess = magnitude + square / ((square + 1).intrinsic("sqrt") + 1)
    return _log_of_sum(magnitude, excess).intrinsic("copysign", x)


def arccosh(x: Value) -> Value:
    gap = x - 1
    excess = gap + fma(gap, gap, gap + gap).intrinsic("sqrt")
    return select(x < 1, math.nan, _log_of_sum(x, excess))


def arctanh(x: Value) -> Value:
    magnitude = abs(x)
    return (log1p((magnitude + magnitude) / (1 - magnitude)) * 0.5).intrinsic("copysign", x)
