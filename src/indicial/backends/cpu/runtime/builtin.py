"""Makes a library callable from Python, by describing its signature in a table for `ix_call`."""

import ctypes
import itertools
import math
import sys
from array import array
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from types import NotImplementedType
from typing import Any

import numpy as np

from indicial.backends.cpu.runtime import blocks, call, frame
from indicial.backends.cpu.runtime.library import Library, runtime
from indicial.backends.cpu.runtime.routine import WORD, Field
from indicial.backends.cpu.runtime.threads import MAX_THREADS


@dataclass(frozen=True)
class ArrayParameter:
    """Takes a C-contiguous, aligned `ndarray`, or at rank 0 also a NumPy scalar.

    If it is `written`, it takes only a writable array that overlaps no other argument. If it takes
    `any_rows`, the caller must check the length of the first axis.
    """

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    written: bool = False
    any_rows: bool = False


@dataclass(frozen=True)
class FloatParameter:
    """Takes a Python float or complex, and passes a pointer to its one or two doubles."""

    kind: type = float


@dataclass(frozen=True)
class StaticParameter:
    """Takes this very object, or an equal `int` or `str` of the same type. Passes no pointer."""

    value: object


@dataclass(frozen=True)
class WeakParameter:
    """Takes this very object, but doesn't keep it alive. The entry must go when the object does."""

    reference: Callable[[], object]

    @property
    def value(self) -> object:
        return self.reference()


@dataclass(frozen=True)
class Result:
    """A fresh `ndarray`, or at rank 0 a NumPy scalar."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]


Parameter = ArrayParameter | FloatParameter | StaticParameter | WeakParameter
Entry = Callable[..., tuple[Any, ...] | NotImplementedType]
MakeError = Callable[[int, int], BaseException]


def entry(
    library: Library,
    parameters: Sequence[Parameter],
    constants: Sequence[np.ndarray[Any, Any]],
    results: Sequence[Result],
    *,
    scratch_bytes: int,
    tapes: int,
    threads: int,
    long_running: bool,
    fail: MakeError,
    answer: Callable[..., Any] | None = None,
    careful: Callable[..., Any] | None = None,
) -> Entry:
    """A builtin that runs the library's `main` and returns the tuple of its results.

    It returns `NotImplemented`, having done nothing, unless its arguments suit `parameters`. It
    releases the GIL if `long_running`, and raises `fail(code, detail)` after `ix_fail`.
    `ix_callback` calls `answer`. From when a run fails with `DOUBTED`, calls go to `careful`.
    The constants are shared with the caller, who mustn't change them.
    """
    needed = scratch_bytes + sum(map(_bytes, results))
    if needed > blocks.MAX_BYTES or any(map(_overflows, results)):
        # No call can succeed, and the sizes may not fit the table. One impossible arena stands
        # for them all, so that arguments are still checked first.
        results, scratch_bytes = (), blocks.MAX_BYTES + 1
    make_error = partial(_make_error, fail, needed)

    records = len(parameters) + len(results) + len(constants)
    table = Table(call.HEADER_BYTES, records, call.RECORD_BYTES)
    table.own(library)
    passed = _add_parameters(table, parameters, spare=records - 1)
    for buffer, result in enumerate(results, passed + len(constants)):
        kind = call.ARRAY if result.shape else call.SCALAR
        table.add({call.KIND: kind, call.BUFFER: buffer, **_array_fields(table, result)})
    for buffer, constant in enumerate(constants, passed):
        data = np.require(constant, requirements=["C_CONTIGUOUS", "ALIGNED"])
        table.own(data)
        table.add({call.OBJECT: data.ctypes.data, call.BUFFER: buffer})
    header = {
        call.MAIN: library.main_address,
        call.PARAMETERS: len(parameters),
        call.FIRST_CONSTANT: len(parameters) + len(results),
        call.RECORDS: records,
        call.SCRATCH_BYTES: scratch_bytes,
        call.TAPES: tapes,
        call.THREADS: min(threads, MAX_THREADS),
        call.RELEASES_GIL: int(long_running),
        call.MAKE_ERROR: table.own(make_error),
        call.ANSWER: table.own(answer),
        call.CAREFUL: table.own(careful),
        call.DECLINED: table.own(NotImplemented),
    }
    return table.finish("ix_call", header)


def acceptor(parameters: Sequence[Parameter]) -> Callable[..., bool]:
    """A builtin that tells whether each argument suits its parameter."""
    count = len(parameters)
    table = Table(call.HEADER_BYTES, count, call.RECORD_BYTES)
    _add_parameters(table, parameters, spare=count - 1)
    header = {call.PARAMETERS: count, call.RECORDS: count, call.DECLINED: table.own(False)}
    return table.finish("ix_call", header)


class Table:
    """The words that a method of the runtime reads, and the objects that they point to."""

    def __init__(self, header_bytes: int, records: int, record_bytes: int) -> None:
        self._words = array("q", bytes(header_bytes + records * record_bytes))
        self._owned: list[object] = []
        self._offsets = itertools.count(header_bytes, record_bytes)

    def own(self, value: object) -> int:
        self._owned.append(value)
        return id(value)

    def add(self, record: Mapping[Field, int]) -> None:
        self._fill(next(self._offsets), record)

    def append(self, words: Sequence[int]) -> int:
        """Puts them after the records, and returns their offset."""
        offset = len(self._words) * WORD
        self._words.extend(words)
        return offset

    def finish(self, method: str, header: Mapping[Field, int]) -> Callable[..., Any]:
        self._fill(0, header)
        return builtin(method, (self._words.tobytes(), *self._owned))

    def _fill(self, offset: int, fields: Mapping[Field, int]) -> None:
        for field, value in fields.items():
            self._words[(offset + field.offset) // WORD] = value


def _add_parameters(table: Table, parameters: Sequence[Parameter], spare: int) -> int:
    """Returns how many of them pass a pointer."""
    passed = 0
    for parameter in parameters:
        is_static = isinstance(parameter, StaticParameter | WeakParameter)
        fields = _parameter_fields(table, parameter)
        table.add({**fields, call.BUFFER: spare if is_static else passed})
        passed += not is_static
    return passed


def _parameter_fields(table: Table, parameter: Parameter) -> dict[Field, int]:
    match parameter:
        case StaticParameter(value):
            comparable = id(type(value)) if type(value) in (int, str) else 0
            return {call.KIND: call.STATIC, call.OBJECT: table.own(value), call.TYPE: comparable}
        case WeakParameter():
            return {call.KIND: call.STATIC, call.OBJECT: id(parameter.value)}
        case FloatParameter(kind):
            return {call.KIND: call.SCALAR, call.SCALAR_TYPE: id(kind)}
        case ArrayParameter(dtype, shape, written, any_rows):
            if any_rows:
                parameter = replace(parameter, shape=(1, *shape[1:]))
            flags = call.C_CONTIGUOUS | call.ALIGNED | (call.WRITEABLE if written else 0)
            fields = {call.KIND: call.ARRAY, call.FLAGS: flags, **_array_fields(table, parameter)}
            fields[call.ANY_ROWS] = int(any_rows)
            if not shape and not written:
                types = map(table.own, _scalar_types(np.dtype(dtype)))
                fields.update(zip((call.SCALAR_TYPE, call.OTHER_SCALAR_TYPE), types))
            return fields


def _array_fields(table: Table, array_: ArrayParameter | Result) -> dict[Field, int]:
    dtype = np.dtype(array_.dtype)
    if dtype.hasobject or not dtype.isnative or dtype.itemsize > call.SCALAR_BYTES:
        raise TypeError(f"Compiled code takes native numbers of at most 128 bits, not {dtype}.")
    return {
        # The shared instance, which nearly every argument will have, is compared by address.
        call.OBJECT: table.own(np.dtype(dtype.type)),
        call.TYPE: id(np.ndarray),
        call.RANK: len(array_.shape),
        call.SHAPE_OFFSET: table.append(array_.shape),
        call.BYTES: _bytes(array_),
    }


def _scalar_types(dtype: np.dtype[Any]) -> set[type]:
    """C's `long` and `long long` are two scalar types with equal dtypes."""
    return {dtype.type, *(np.dtype(code).type for code in "lqLQ" if np.dtype(code) == dtype)}


def _bytes(array_: ArrayParameter | Result) -> int:
    return math.prod(map(int, array_.shape)) * np.dtype(array_.dtype).itemsize


def _overflows(result: Result) -> bool:
    """NumPy refuses even an empty array if its other axes overflow."""
    return _bytes(Result(result.dtype, tuple(n or 1 for n in result.shape))) > sys.maxsize


def _make_error(fail: MakeError, needed: int, status: int, detail: int) -> BaseException:
    if status != frame.OUT_OF_MEMORY:
        return fail(status, detail)
    size = needed if needed > blocks.MAX_BYTES else detail % 2**64
    return MemoryError(
        f"Unable to allocate {size:,} bytes for a compiled call. Check the sizes of its arrays, "
        f"and the trip counts of any loops that it differentiates."
    )


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_METH_KEYWORDS, _METH_FASTCALL = 0x2, 0x80
_new_builtin = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


def builtin(method: str, owner: tuple[Any, ...], *, keywords: bool = False) -> Callable[..., Any]:
    """One of the runtime's fastcall methods, with `owner` as its `self`."""
    flags = _METH_FASTCALL | (_METH_KEYWORDS if keywords else 0)
    return _new_builtin(_method(method, flags), owner, None)  # type: ignore[no-any-return]


@cache
def _method(name: str, flags: int) -> int:
    method = _MethodDefinition(b"compiled", runtime().address(name), flags, None)
    # A builtin reads its definition even as it is freed, which may be after this module is.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(method))
    return ctypes.addressof(method)
