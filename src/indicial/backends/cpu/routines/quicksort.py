"""Sorts values with NumPy's own quicksort, which runs in vectors on most processors.

NumPy's C API lists one for each dtype. It is a plain C function, and doesn't need the GIL.
"""

import ctypes
from functools import cache

import numpy as np

from indicial.backends.cpu.routines.writer import FlatArray, RoutineWriter
from indicial.backends.cpu.runtime.capsules import numpy_api
from indicial.backends.cpu.values import BOOL, INT64, Value, any_lane, select
from indicial.errors import error
from indicial.ir.types import DType

PREFIX = "ix_quicksort."
GET_FUNCTIONS = 365  # The place of `PyDataType_GetArrFuncs` in the API.
QUICKSORT = 33  # That of `sort[NPY_QUICKSORT]` among the pointers of `PyArray_ArrFuncs`.
LANES = 8


@cache
def _function(dtype: DType) -> int:
    prototype = ctypes.PYFUNCTYPE(ctypes.POINTER(ctypes.c_void_p), ctypes.py_object)
    if address := prototype(numpy_api()[GET_FUNCTIONS])(dtype)[QUICKSORT]:
        return int(address)
    raise error(
        RuntimeError,
        f"A compiled `sort` needs NumPy's for {dtype}, which {np.__version__} doesn't export.",
        "Upgrade Indicial, or install an earlier NumPy 2.",
    )


def address_of(symbol: str) -> int:
    return _function(np.dtype(symbol.removeprefix(PREFIX)))


def sort(w: RoutineWriter, x: FlatArray, result: FlatArray, *, stop: Value | None = None) -> None:
    count = w.variable(x.size)[0] if stop is None else stop.at_least(0)
    result.copy_from(x, count)
    w.symbols[symbol := PREFIX + x.dtype.name] = _function(x.dtype)
    w.code.call("i32", symbol, [f"ptr {result.pointer}", count.operand, "ptr null"])
    if x.dtype.kind == "f":
        with w.when(_has_negative_zero(w, x, count), rare=True):
            _put_zeros_in_order(w, x, result, count)


def _has_negative_zero(w: RoutineWriter, x: FlatArray, count: Value) -> Value:
    found, whole = w.variable(0), count & -LANES
    for start, stop, lanes in ((count.like(0), whole, LANES), (whole, count, 1)):
        with w.range(start, stop, lanes) as i:
            bits = x.load(i, lanes).to_bits()
            is_one = i.named(any_lane(bits.equals(1 << bits.width - 1)), BOOL)
            found[0] = select(is_one, 1, found[0])
    return found[0].differs(0)


def _put_zeros_in_order(w: RoutineWriter, x: FlatArray, result: FlatArray, count: Value) -> None:
    """They are the only equals that can be told apart, so this makes the sort stable."""
    place = w.variable(0)
    with w.range(0, count) as i:
        place[0] += (x[i] < 0).convert("zext", INT64)
    with w.range(0, count) as i, w.when(x[i].equals(0)):
        result[place[0]] = x[i]
        place[0] += 1
