"""The inverse trigonometric functions. Each is the angle of a point, found in the first octant."""

from fractions import Fraction

from indicial.backends.cpu.maths import coefficients
from indicial.backends.cpu.maths.approximation import PI, polynomial, split
from indicial.backends.cpu.values import Value, fma, select


def arctan2(y: Value, x: Value) -> Value:
    rise, run = abs(y), abs(x)
    is_steep = rise > run
    short, long = select(is_steep, run, rise), select(is_steep, rise, run)
    on_diagonal = select(long.equals(0), long, 1)  # Where the quotient may be 0/0 or ∞/∞.
    slope = select(short.equals(long), on_diagonal, short / long)
    square = slope * slope
    angle = fma(slope * square, polynomial(square, coefficients.ARCTAN[x.width]), slope)
    angle = select(is_steep, _taken_from(PI / 2, angle), angle)
    is_left = x.to_bits().compare("slt", 0)
    return select(is_left, _taken_from(PI, angle), angle).intrinsic("copysign", y)


def _taken_from(whole: Fraction, angle: Value) -> Value:
    high, low = split(whole, angle.fraction_bits + 1)
    return high - (angle - low)


def arctan(x: Value) -> Value:
    return arctan2(x, x.like(1))


def _other_leg(x: Value) -> Value:
    return ((1 - x) * (x + 1)).intrinsic("sqrt")


def arcsin(x: Value) -> Value:
    return arctan2(x, _other_leg(x))


def arccos(x: Value) -> Value:
    return arctan2(_other_leg(x), x)
