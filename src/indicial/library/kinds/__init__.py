"""Axes of three kinds, and operations whose loops come from projections."""

from indicial.library.kinds.operation import op
from indicial.library.kinds.tensor import Tensor, einsum

__all__ = ["Tensor", "einsum", "op"]
