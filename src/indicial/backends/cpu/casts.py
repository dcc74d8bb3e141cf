"""Conversions between dtypes.

The half types are converted by hand, because LLVM would call compiler-rt functions that a Python
process doesn't have.
"""

from typing import Any, NamedTuple

import numpy as np

from indicial.backends.cpu.values import BOOL, FLOAT32, FLOAT64, INT32, INT64, Value, select


class HalfFormat(NamedTuple):
    fraction_bits: int
    exponent_bias: int

    @property
    def infinity(self) -> int:
        return (2 * self.exponent_bias + 1) << self.fraction_bits


HALF_FORMATS = {"float16": HalfFormat(10, 15), "bfloat16": HalfFormat(7, 127)}


def cast(x: Value, dtype: np.dtype[Any]) -> Value:
    if x.dtype == dtype:
        return x
    if source := HALF_FORMATS.get(x.dtype.name):
        return cast(_widen_half(x, source), dtype)
    if target := HALF_FORMATS.get(dtype.name):
        return _round_to_half(x if x.is_float else _float_that_rounds_alike(x), target, dtype)
    if dtype == BOOL:
        return x.differs(0)
    if dtype.kind != "f":
        return _float_to_integer(x, dtype) if x.is_float else _resize_integer(x, dtype)
    if x.is_float:
        return x.convert("fpext" if dtype.itemsize > x.dtype.itemsize else "fptrunc", dtype)
    if x.dtype == BOOL:
        return select(x, x.named("", dtype).like(1), 0)
    return x.convert("sitofp" if x.is_signed else "uitofp", dtype)


def _resize_integer(x: Value, dtype: np.dtype[Any]) -> Value:
    if x.dtype == BOOL or dtype.itemsize > x.dtype.itemsize:
        return x.convert("sext" if x.is_signed else "zext", dtype)
    if dtype.itemsize < x.dtype.itemsize:
        return x.convert("trunc", dtype)
    return x.named(x.name, dtype)


def _float_to_integer(x: Value, dtype: np.dtype[Any]) -> Value:
    """As C on x86: converts to int32 or int64, whose least value stands for overflow, and wraps."""
    if dtype == np.uint64:
        is_high = x >= 2.0**63
        low = _float_to_integer(select(is_high, x - 2.0**63, x), INT64)
        return _resize_integer(select(is_high, low ^ -(2**63), low), dtype)
    signed = INT32 if np.can_cast(dtype, INT32) else INT64
    limit = 2.0 ** (8 * signed.itemsize - 1)
    return _resize_integer(select(abs(x) < limit, x, -limit).convert("fptosi", signed), dtype)


def _widen_half(x: Value, half: HalfFormat) -> Value:
    bits = x.convert("zext", np.dtype(np.uint32))
    if half.exponent_bias == 127:
        return (bits << 16).to_float()
    magnitude = bits & 0x7FFF
    normal = (magnitude << (23 - half.fraction_bits)) + ((127 - half.exponent_bias) << 23)
    normal = select(magnitude >= half.infinity, normal | (0xFF << 23), normal)
    spacing = 2.0 ** (1 - half.exponent_bias - half.fraction_bits)
    subnormal = (magnitude.convert("sitofp", FLOAT32) * spacing).to_bits()
    unsigned = select(magnitude < (1 << half.fraction_bits), subnormal, normal)
    return (unsigned | ((bits & 0x8000) << 16)).to_float()


def _float_that_rounds_alike(x: Value) -> Value:
    """Converts an integer so that rounding the result to a half type rounds only once."""
    if x.width == 64:  # One sticky bit stands for the low bits, which float64 can't hold.
        sticky = (((x & 0x7FF) + 0x7FF) | x) >> 11 << 11
        x = select(abs(x).compare("ult", 2**53), x, sticky)
    return cast(x, FLOAT32 if x.width <= 16 else FLOAT64)


def _round_to_half(x: Value, half: HalfFormat, dtype: np.dtype[Any]) -> Value:
    """Rounds once, to nearest and ties to even."""
    magnitude = abs(x)
    bits, dropped = magnitude.to_bits(), x.fraction_bits - half.fraction_bits
    rebias = (x.exponent_bias - half.exponent_bias) << x.fraction_bits
    below_half = (1 << (dropped - 1)) - 1
    rounded = (bits + ((bits >> dropped) & 1) + (below_half - rebias) % 2**x.width) >> dropped
    if rebias:
        rounded = rounded.intrinsic("umin", half.infinity)
        # A float of this size is spaced as the half's subnormals are, so adding it rounds.
        smallest_normal = 2.0 ** (1 - half.exponent_bias)
        anchor = x.like(smallest_normal * 2.0**dropped)
        subnormal = (magnitude + anchor).to_bits() - anchor.to_bits()
        rounded = select(magnitude < smallest_normal, subnormal, rounded)
    rounded = select(x.is_nan(), half.infinity | (1 << (half.fraction_bits - 1)), rounded)
    return (rounded | ((x.to_bits() >> (x.width - 16)) & 0x8000)).convert("trunc", dtype)
