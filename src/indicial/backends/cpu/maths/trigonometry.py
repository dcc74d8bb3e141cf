"""sin, cos and tan, by subtracting a multiple of pi in several exact steps (Cody and Waite)."""

from indicial.backends.cpu.casts import cast
from indicial.backends.cpu.maths import coefficients
from indicial.backends.cpu.maths.approximation import PI, nearest_integer, polynomial, split
from indicial.backends.cpu.maths.libm import call_libm
from indicial.backends.cpu.values import FLOAT32, FLOAT64, Value, fma, rarely, select

# Up to the limit, a multiplier times a part of pi fits in a float64.
_LIMIT = 2.0**24
_PART_BITS = 29


def sin(x: Value) -> Value:
    return _sinusoid(x, is_cos=False)


def cos(x: Value) -> Value:
    return _sinusoid(x, is_cos=True)


def tan(x: Value) -> Value:
    return sin(x) / cos(x)


def _sinusoid(x: Value, *, is_cos: bool) -> Value:
    usual = _single(x, is_cos) if x.dtype == FLOAT32 else _double(x, is_cos)
    is_huge = abs(x) > _LIMIT

    def repair() -> list[Value]:
        return [select(is_huge, call_libm("cos" if is_cos else "sin", x), usual)]

    return rarely(is_huge, [usual], repair)[0]


def _single(x: Value, is_cos: bool) -> Value:
    """Works in float64, where one short polynomial covers half a period."""
    r = cast(x, FLOAT64)
    k, half_turns = nearest_integer(r + float(PI / 2) if is_cos else r, float(1 / PI))
    if is_cos:
        k = k - 0.5
    for part in split(PI, _PART_BITS):
        r = fma(k, -part, r)
    signed = (r.to_bits() ^ (half_turns << 63)).to_float()
    return cast(signed * polynomial(r * r, [1, *coefficients.SIN[32]]), FLOAT32)


def _double(x: Value, is_cos: bool) -> Value:
    magnitude = abs(x)
    k, quadrant = nearest_integer(magnitude, float(2 / PI), bias=int(is_cos))
    first, second, third, fourth = split(PI / 2, _PART_BITS, count=4)
    exact = fma(k, -first, magnitude)
    rounded = fma(k, -second, exact)
    lost = fma(k, -second, exact - rounded)
    r = fma(k, -fourth, rounded + fma(k, -third, lost))

    square = r * r
    sine = fma(r * square, polynomial(square, coefficients.SIN[64]), r)
    leading, *others = coefficients.COS[64]
    cosine = fma(square, fma(square, polynomial(square, others), leading), 1)
    unsigned = select((quadrant << 63).compare("slt", 0), cosine, sine)
    sign = quadrant << 62 if is_cos else (quadrant << 62) ^ x.to_bits()
    return (unsigned.to_bits() ^ (sign & (1 << 63))).to_float()
