"""Activation functions."""

from typing import Any

from indicial.frontend.array import Array
from indicial.frontend.handle import as_array
from indicial.frontend.promotion import apply, where
from indicial.nn.precision import float_type, stored, wide


def relu(input: Any) -> Array:
    """`max(x, 0)`, with slope 0 at 0. NaN stays NaN."""
    x = as_array(input)
    return where(x <= 0, 0, x)


def sigmoid(input: Any) -> Array:
    """`1 / (1 + exp(-x))`. It and its derivatives are accurate in both tails."""
    dtype = float_type(input)
    x = wide(input, dtype)
    negative = x < 0
    decay = apply("exp", where(negative, x, -x))  # Not `abs`, whose slope at 0 is 0.
    return stored(where(negative, decay, 1) / (1 + decay), dtype)
