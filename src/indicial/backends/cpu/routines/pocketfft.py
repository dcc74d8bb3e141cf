"""Calls the pocketfft that is compiled into NumPy.

`numpy.fft` calls it through generalised ufuncs. Their inner loops are plain C functions, which take
a number of evenly spaced lines, and don't need the GIL.
"""

import ctypes
from functools import cache
from importlib import import_module
from typing import NamedTuple

import numpy as np

from indicial.backends.cpu.routines.writer import FlatArray, Index, RoutineWriter
from indicial.backends.cpu.values import INT64
from indicial.errors import error
from indicial.ir.types import DType, complex_dtype

HOME = "numpy.fft._pocketfft_umath"
PREFIX = "ix_pocketfft."


class _Ufunc(ctypes.Structure):
    """The start of `PyUFuncObject`, as NumPy's `ufuncobject.h` declares it."""

    _fields_ = (
        ("head", ctypes.c_byte * object.__basicsize__),
        *((name, ctypes.c_int) for name in ("nin", "nout", "nargs", "identity")),
        *((name, ctypes.POINTER(ctypes.c_void_p)) for name in ("functions", "data")),
    )


@cache
def inner_loop(name: str, dtype: DType) -> tuple[int, int]:
    """The addresses of a ufunc's loop for that precision, and of the data that it is passed.

    A loop with no data ignores that argument. It is given its own address, as no symbol may be 0.
    """
    real, spectral = dtype.char, complex_dtype(dtype).char
    source = real if name.startswith("rfft") else spectral
    types = f"{source}{real}->{real if name == 'irfft' else spectral}"
    try:
        ufunc = getattr(import_module(HOME), name)
    except (ImportError, AttributeError):
        ufunc = None
    signatures = "(n),()->(m)", "(m),()->(n)"
    if isinstance(ufunc, np.ufunc) and ufunc.signature in signatures and types in ufunc.types:
        fields, k = _Ufunc.from_address(id(ufunc)), ufunc.types.index(types)
        if fields.functions and fields.functions[k]:
            return fields.functions[k], (fields.data and fields.data[k]) or fields.functions[k]
    raise error(
        RuntimeError,
        f"A compiled FFT needs the loop `{types}` of `{HOME}.{name}`, which NumPy "
        f"{np.__version__} doesn't have.",
        "Upgrade Indicial, or install an earlier NumPy 2.",
    )


def address_of(symbol: str) -> int:
    name, dtype, part = symbol.removeprefix(PREFIX).split(".")
    return inner_loop(name, np.dtype(dtype))[part == "data"]


class Lines(NamedTuple):
    """Where the first starts, and its length. The steps count the memory's own elements."""

    memory: FlatArray
    length: int
    along: int
    apart: int = 0


def transform(
    w: RoutineWriter, kind: str, source: Lines, target: Lines, count: Index, scale: float
) -> None:
    dtype = source.memory.dtype
    pointers, factor = w.scratch(INT64, 3), w.variable(scale, dtype)
    for k, array in enumerate((source.memory, factor, target.memory)):
        w.code.do(f"store ptr {array.pointer}, ptr {pointers.at(k).pointer}")
    sizes = _words(w, count, source.length, target.length)
    steps = source.apart, 0, target.apart, source.along, target.along
    strides = _words(w, *(step * dtype.itemsize for step in steps))

    name = f"rfft_n_{'odd' if source.length % 2 else 'even'}" if kind == "rfft" else kind
    symbol, (function, data) = f"{PREFIX}{name}.{dtype}", inner_loop(name, dtype)
    w.symbols[f"{symbol}.loop"] = function
    arguments = pointers.pointer, sizes, strides, w.outside(f"{symbol}.data", data)
    w.code.call("void", f"{symbol}.loop", [f"ptr {pointer}" for pointer in arguments])


def _words(w: RoutineWriter, *numbers: Index) -> str:
    array = w.scratch(INT64, len(numbers))
    for k, number in enumerate(numbers):
        array[k] = number
    return array.pointer
