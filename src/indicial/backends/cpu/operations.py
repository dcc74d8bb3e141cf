"""The elementwise operations, at any lane count. Each means what NumPy's ufunc of its name does."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from indicial.backends.cpu import maths
from indicial.backends.cpu.assembly import Function, Operand, constant
from indicial.backends.cpu.casts import cast
from indicial.backends.cpu.maths.remainder import fmod
from indicial.backends.cpu.maths.special import call_scipy
from indicial.backends.cpu.values import BOOL, Value, any_lane, call_routine, fma, select
from indicial.primitives.elementwise import ELEMENTWISE
from indicial.primitives.special.native import Native

Rule = Callable[..., Value]


def emit_operation(
    code: Function, op: str, operands: Sequence[Operand], dtype: np.dtype[Any]
) -> Operand:
    """Writes `op` into `code`, which may leave `code` in a new block. `dtype` is the result's.

    No operation traps, and each gives the same bits at every lane count, apart from the sign and
    payload of a NaN. Every lane must hold a value: none may be poison.
    """
    values = [Value(code, operand) for operand in operands]
    if op == "cast":
        return cast(values[0], dtype).operand
    if op == "where":
        return select(*values).operand
    if isinstance(primitive := ELEMENTWISE.get(op), Native):
        return call_scipy(primitive, *values).operand
    rule = _RULES[values[0].dtype.kind].get(op)
    if rule is None:
        raise NotImplementedError(f"The CPU back end has no `{op}` for {values[0].dtype}.")
    return rule(*values).operand


def _intrinsic(name: str) -> Rule:
    return lambda x, *others: x.intrinsic(name, *others)


def _always(answer: bool) -> Rule:
    return lambda x: Value(x.code, constant(answer, BOOL, x.lanes))


def _unchanged(x: Value) -> Value:
    return x


def _integer_maximum(a: Value, b: Value) -> Value:
    return a.intrinsic("smax" if a.is_signed else "umax", b)


def _integer_minimum(a: Value, b: Value) -> Value:
    return a.intrinsic("smin" if a.is_signed else "umin", b)


def _integer_sign(x: Value) -> Value:
    at_most_one = _integer_minimum(x, x.like(1))
    return _integer_maximum(at_most_one, x.like(-1)) if x.is_signed else at_most_one


def _safe_divisor(b: Value) -> Value:
    """1 in place of the divisors that can trap, 0 and -1. All three leave no remainder."""
    traps = b.equals(0) | b.equals(-1) if b.is_signed else b.equals(0)
    return select(traps, 1, b)


def _integer_fmod(a: Value, b: Value) -> Value:
    return a.binary("srem" if a.is_signed else "urem", _safe_divisor(b))


def _rounded_up(rest: Value, b: Value) -> Value:
    """Whether a truncating division by `b` that left `rest` gave more than the floor."""
    return rest.differs(0) & ((rest < 0) ^ (b < 0))


def _integer_remainder(a: Value, b: Value) -> Value:
    rest = _integer_fmod(a, b)
    return select(_rounded_up(rest, b), rest + b, rest) if a.is_signed else rest


def _integer_floor_divide(a: Value, b: Value) -> Value:
    divisor = _safe_divisor(b)
    quotient = a.binary("sdiv" if a.is_signed else "udiv", divisor)
    if a.is_signed:
        quotient = quotient - cast(_rounded_up(a - quotient * divisor, b), a.dtype)
        quotient = select(b.equals(-1), -a, quotient)
    return select(b.equals(0), 0, quotient)


def _square_and_multiply(base: Value, exponent: Value) -> Value:
    """For an exponent that is not negative, so signed and unsigned types share the routine."""
    code, entered_from = base.code, base.code.block
    code.do("br label %step")
    code.start("step")
    product, square, bits = (
        base.named(code.phi(base.type, {entered_from: first.name, "step": f"%{name}"}))
        for first, name in [(base.like(1), "product"), (base, "square"), (exponent, "bits")]
    )
    factor = select((bits & 1).equals(0), 1, square)
    code.do(f"%product = mul {product}, {factor.name}")
    code.do(f"%square = mul {square}, {square.name}")
    code.do(f"%bits = lshr {bits}, {bits.like(1).name}")
    code.do(f"br i1 {any_lane(bits.named('%bits').differs(0))}, label %step, label %done")
    code.start("done")
    return base.named("%product")


def _integer_power(base: Value, exponent: Value) -> Value:
    if base.is_signed:
        # Under a negative exponent, 1 and -1 need only its parity, and all else gives 0.
        is_negative = exponent < 0
        is_unit = abs(base).equals(1)
        base = select(is_negative & ~is_unit, 0, base)
        exponent = select(is_negative, (exponent & 1) + 2, exponent)
    return call_routine("power", _square_and_multiply, [base, exponent], inline=False)


def _shift(a: Value, count: Value, *, left: bool) -> Value:
    # Read as unsigned, a negative count is oversize too.
    if a.is_signed and not left:
        return a >> count.intrinsic("umin", a.width - 1)
    return select(count.compare("ult", a.width), a << count if left else a >> count, 0)


def _float_maximum(a: Value, b: Value) -> Value:
    return _unless_nan(a, b.at_least(a))


def _float_minimum(a: Value, b: Value) -> Value:
    return _unless_nan(a, b.at_most(a))


def _unless_nan(x: Value, result: Value) -> Value:
    """All ones is a NaN, and setting them is cheaper than a blend."""
    bits = result.to_bits()
    return (bits | x.is_nan().convert("sext", bits.dtype)).to_float()


def _float_sign(x: Value) -> Value:
    unit = select(x.is_nan(), x, x.like(1).intrinsic("copysign", x))
    return select(x.equals(0), 0, unit)


def _float_remainder(a: Value, b: Value) -> Value:
    rest = fmod(a, b)
    return select(_rounded_up(rest, b), rest + b, rest).intrinsic("copysign", b)


def _float_floor_divide(a: Value, b: Value) -> Value:
    """Goes through the exact remainder, because `floor(a / b)` is one too high for `1 // 0.1`."""
    rest, ratio = fmod(a, b), a / b
    nearly_whole = (a - rest) / b
    nearly_whole = select(_rounded_up(rest, b), nearly_whole - 1, nearly_whole)
    whole = nearly_whole.intrinsic("floor")
    whole = select(nearly_whole - whole > 0.5, whole + 1, whole)
    return select(b.equals(0), ratio, whole.intrinsic("copysign", ratio))


def _nextafter(x: Value, towards: Value) -> Value:
    bits = x.to_bits()
    stepped = select((x < towards) ^ (x < 0), bits + 1, bits - 1).to_float()
    smallest = x.like(float(np.finfo(x.dtype).smallest_subnormal))
    stepped = select(x.equals(0), smallest.intrinsic("copysign", towards), stepped)
    stepped = select(x.equals(towards), towards, stepped)
    return select(x.compare("uno", towards), math.nan, stepped)


def _exponent(x: Value) -> Value:
    digits, size = x.fraction_bits, abs(x)
    is_subnormal = size < 2.0 ** (1 - x.exponent_bias)
    field = select(is_subnormal, size * 2.0**digits, size).to_bits() >> digits
    biased = (field | x.like(2.0**digits).to_bits()).to_float() - 2.0**digits  # As a float.
    exponent = biased - select(is_subnormal, x.like(x.exponent_bias + digits), x.exponent_bias)
    return select((size > 0) & (size < math.inf), exponent, 0)


def _ldexp(x: Value, exponent: Value) -> Value:
    """In three steps, as the whole power may not be a float. Only the last of them rounds."""
    digits, highest, lowest = x.fraction_bits, x.exponent_bias, 1 - x.exponent_bias
    left = select(exponent > -4096, exponent.intrinsic("trunc"), -4096)

    def two_to(power: Value) -> Value:
        return ((power + (2.0**digits + x.exponent_bias)).to_bits() << digits).to_float()

    for _ in range(2):
        step = select(
            left > highest, highest, select(left < lowest, x.like(lowest + digits + 1), 0)
        )
        x, left = x * two_to(step), left - step
    return x * two_to(left.at_least(lowest).at_most(highest))


def _mul0(a: Value, b: Value) -> Value:
    return select(a.differs(0) & b.differs(0), a * b, 0)


def _div0(a: Value, b: Value) -> Value:
    return select(a.differs(0) & abs(b).differs(math.inf), a / b, 0)


_COMMON: dict[str, Rule] = {
    "absolute": abs,
    "equal": Value.equals,
    "not_equal": Value.differs,
    "less": operator.lt,
    "less_equal": operator.le,
}
_ARITHMETIC: dict[str, Rule] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "seldom": lambda x: x,
    "fma": fma,
}
_EXACT: dict[str, Rule] = {
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
    **dict.fromkeys(["floor", "ceil", "trunc", "rint"], _unchanged),
    "signbit": lambda x: x < 0,
    "isnan": _always(False),
    "isinf": _always(False),
    "isfinite": _always(True),
}
_BOOLEAN: dict[str, Rule] = {
    **_COMMON,
    **_EXACT,
    "add": operator.or_,
    "maximum": operator.or_,
    "multiply": operator.and_,
    "minimum": operator.and_,
    "mul0": operator.and_,
    "fma": lambda a, b, c: (a & b) | c,
}
_INTEGER: dict[str, Rule] = {
    **_COMMON,
    **_ARITHMETIC,
    **_EXACT,
    "mul0": operator.mul,
    "sign": _integer_sign,
    "maximum": _integer_maximum,
    "minimum": _integer_minimum,
    "floor_divide": _integer_floor_divide,
    "remainder": _integer_remainder,
    "fmod": _integer_fmod,
    "power": _integer_power,
    "left_shift": partial(_shift, left=True),
    "right_shift": partial(_shift, left=False),
}
_FLOAT: dict[str, Rule] = {
    **_COMMON,
    **_ARITHMETIC,
    **maths.FUNCTIONS,
    **{name: _intrinsic(name) for name in ["sqrt", "floor", "ceil", "trunc", "rint", "copysign"]},
    "divide": operator.truediv,
    "mul0": _mul0,
    "div0": _div0,
    "sign": _float_sign,
    "maximum": _float_maximum,
    "minimum": _float_minimum,
    "floor_divide": _float_floor_divide,
    "remainder": _float_remainder,
    "fmod": fmod,
    "nextafter": _nextafter,
    "exponent": _exponent,
    "ldexp": _ldexp,
    "signbit": lambda x: x.to_bits().compare("slt", 0),
    "isnan": Value.is_nan,
    "isinf": lambda x: abs(x).equals(math.inf),
    "isfinite": lambda x: abs(x) < math.inf,
}
_RULES = {"b": _BOOLEAN, "i": _INTEGER, "u": _INTEGER, "f": _FLOAT}

SUPPORTED: frozenset[str] = frozenset({"cast", "where", *_BOOLEAN, *_INTEGER, *_FLOAT})
