"""C's `fmod`, which is exact, in vectors."""

import math

from indicial.backends.cpu.casts import cast
from indicial.backends.cpu.maths.libm import call_libm
from indicial.backends.cpu.values import FLOAT64, Value, rarely, select

QUOTIENT_BITS = 26


def fmod(a: Value, b: Value) -> Value:
    """A short quotient times either half of the divisor is exact, and so is each subtraction."""
    if a.dtype != FLOAT64:
        return cast(fmod(cast(a, FLOAT64), cast(b, FLOAT64)), a.dtype)
    x, y = abs(a), abs(b)
    quotient = (x / y).intrinsic("trunc")  # Rounding may make it one too high.
    high = (y.to_bits() >> (QUOTIENT_BITS + 1) << (QUOTIENT_BITS + 1)).to_float()
    rest = (x - quotient * high) - quotient * (y - high)
    usual = select(rest < 0, rest + y, rest).intrinsic("copysign", a)
    is_unusual = ~((quotient < 2.0**QUOTIENT_BITS) & (x + y < math.inf))
    return rarely(is_unusual, [usual], lambda: [call_libm("fmod", a, b)])[0]
