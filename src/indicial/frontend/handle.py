"""An array's state, and the conversions between users' objects and the IR's values."""

import importlib
import sys
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from indicial.errors import TraceError, error
from indicial.frontend.constants import worked_out
from indicial.frontend.deferred import Free, is_deferred
from indicial.frontend.scope import Cell, current
from indicial.index import maps
from indicial.index.maps import IndexMap, Shape
from indicial.ir.builder import escaped, is_sealed
from indicial.ir.core import Tracer, Value, concrete, setting
from indicial.ir.types import DTYPES, FLOAT32, HALVES, DType, NDArray
from indicial.primitives import elementwise as el
from indicial.primitives import indexing
from indicial.primitives.scatter import concatenate, scatter, scatter_in_place

if TYPE_CHECKING:
    from indicial.frontend.array import Array

FLOAT16, BFLOAT16 = HALVES
_IN_A_STATEMENT = (
    "Assign it with brackets, as in `total[...] += a[i]`, and make the statement's arrays with "
    "`ix.zeros` or `ix.asarray`. Use `ix.where` in place of `if`."
)


class View(NamedTuple):
    map: IndexMap
    operands: tuple[Value, ...] = ()

    def of(self, inner: "View | None") -> "View":
        if inner is None:
            return self
        both = maps.compose(self.map, inner.map, len(self.operands))
        return View(both, self.operands + inner.operands)


class _PartOfBroadcast(View):
    """It may repeat nothing itself, but stays read-only, as in NumPy."""


class Handle:
    """A mutable handle on an immutable value. Its subclass `Array` adds the behaviour.

    A `weak` one stands for a Python number. `role` marks indices and parts of index statements.
    """

    __slots__ = ("__weakref__", "_cell", "_role", "_view", "_weak")
    _cell: Cell
    _view: View | None
    _weak: bool
    _role: Any
    _final: ClassVar[type["Handle"]]

    def __init_subclass__(cls) -> None:
        if cls.__name__ == "Array":
            Handle._final = cls

    @property
    def shape(self) -> Shape:
        return self._cell.value.shape if self._view is None else self._view.map.shape

    @property
    def dtype(self) -> DType:
        dtype = self._cell.value.dtype
        return dtype if dtype.isnative else dtype.newbyteorder("=")


def make(cell: Cell, view: View | None = None, weak: bool = False, role: Any = None) -> "Array":
    array: Array = object.__new__(Handle._final)  # type: ignore[assignment]
    array._cell, array._view, array._weak, array._role = cell, view, weak, role
    return array


def namespace() -> Any:
    """The `indicial` package. Methods reach its functions late, since those are built on arrays."""
    return importlib.import_module("indicial")


def wrap(value: Value, weak: bool = False, role: Any = None) -> "Array":
    """A new array that holds a result, and shares memory with no other."""
    if isinstance(value, np.ndarray):
        shared = current.scope is None if is_sealed(value) else value.base is not None
        value = np.array(value, order="C") if shared else value
    return make(Cell(value, current.scope), None, weak, role)


def is_weak(x: Any) -> bool:
    return x._weak if isinstance(x, Handle) else type(x) in (bool, int, float)


def is_array_like(x: Any) -> bool:
    if isinstance(x, Handle | np.ndarray | np.generic | bool | int | float | complex):
        return not isinstance(x, str | bytes)
    return not isinstance(x, type) and (hasattr(x, "__array__") or hasattr(x, "__dlpack__"))


def _is_plain(items: Sequence[Any]) -> bool:
    """A quick way past a long list of Python numbers."""
    return {bool, int, float}.issuperset(map(type, items))


def is_traced(x: Any) -> bool:
    """Whether it is, or as a list holds, an array that NumPy can't be given."""
    if isinstance(x, list | tuple):
        return not _is_plain(x) and any(map(is_traced, x))
    return isinstance(x, Handle) and (
        isinstance(x._cell.value, Tracer) or (x._view is not None and bool(x._view.operands))
    )


def check_dtype(dtype: DType) -> DType:
    native = dtype if dtype.isnative else dtype.newbyteorder("=")
    if native not in DTYPES:
        remedy = "Use bool, integer or real floating-point data."
        if dtype.kind == "c":
            remedy = "Keep the real and imaginary parts of complex numbers in separate arrays."
        raise error(TypeError, f"The dtype {dtype} isn't supported.", remedy)
    return native


def common_dtype(dtypes: Collection[DType]) -> DType:
    """NumPy's promotion, in which bfloat16 behaves as float16 does. Together they make float32."""
    common: DType = np.result_type(*(FLOAT16 if d == BFLOAT16 else d for d in dtypes))
    if BFLOAT16 in dtypes and common == FLOAT16:
        return FLOAT32 if FLOAT16 in dtypes else BFLOAT16
    return common


def as_numpy(x: Any, dtype: DType | None = None) -> NDArray:
    """A user's data as a NumPy array, without a copy where there is memory to share."""
    if type(x) is int and dtype is None and not -(2**63) <= x < 2**64:
        raise error(OverflowError, f"The integer {x} needs over 64 bits.", "Use a float.")
    array = np.asarray(x if type(x) is np.ndarray else _readable(x), dtype)
    check_dtype(array.dtype)
    return array


def _readable(x: Any) -> Any:
    """The same data in a form that `np.asarray` reads rightly."""
    if isinstance(x, list | tuple):
        return x if _is_plain(x) else list(map(_readable, x))
    if isinstance(x, Handle) and not is_traced(x):
        return value_now(x)
    if isinstance(x, Iterator) and not is_array_like(x):
        remedy = "Make it a list. To reduce over an index, write `ix.sum(lambda i: x[i])`."
        raise error(TypeError, f"A {type(x).__name__} is given in place of an array.", remedy)
    if isinstance(x, np.ndarray) and hasattr(x, "mask"):
        raise error(
            TypeError,
            "A masked array isn't supported: its masked entries would be read as data.",
            "Pass `x.filled(value)`, and the mask as a separate array if you need it.",
        )
    if hasattr(type(x), "__dlpack_device__") and not isinstance(x, np.ndarray | Handle):
        _refuse_gpu(x.__dlpack_device__()[0])
    torch = sys.modules.get("torch")
    if torch is not None and getattr(x, "dtype", None) is torch.bfloat16:
        return np.asarray(x.view(torch.int16)).view(BFLOAT16)
    return np.from_dlpack(x) if is_only_dlpack(x) else x


def _refuse_gpu(device: int) -> None:
    if device in (2, 13):  # DLPack's numbers for CUDA memory, plain and managed.
        cause = "This array is on a GPU, where only a jitted function can run."
        remedy = "Wrap the outermost call in `ix.jit`, and pass the array to it as an argument."
        raise error(TypeError, cause, remedy)


def is_only_dlpack(x: Any) -> bool:
    return hasattr(x, "__dlpack__") and not hasattr(x, "__array__")


def as_array(x: Any) -> "Array":
    """`x` itself if it is an `Array`. NumPy data is wrapped, so that writes go through."""
    if isinstance(x, Handle):
        return x  # type: ignore[return-value]
    if isinstance(x, list | tuple) and is_traced(x):
        return wrap(_stacked(x))
    return make(Cell(as_numpy(x), current.scope), weak=is_weak(x))


def _stacked(items: Sequence[Any]) -> Value:
    parts = [value_of(item) for item in items]
    if len({part.shape for part in parts}) > 1:
        shapes = ", ".join(str(part.shape) for part in parts)
        raise error(ValueError, f"A list's items have the shapes {shapes}.", "Make them alike.")
    dtype = common_dtype({part.dtype for part in parts})
    return concatenate([indexing.reshape(el.cast(x, dtype), (1, *x.shape)) for x in parts], 0)


def value_of(x: Any) -> Value:
    """The present value of an array, or of anything that can be made one."""
    array = as_array(x)
    value = array._cell.value
    if isinstance(value, np.ndarray):  # As a view, by which `wrap` tells that it is shared.
        value = value[...] if value.dtype.isnative else value.astype(array.dtype)
    return value if array._view is None else indexing.gather(value, *array._view)


def value_now(x: Handle) -> Value:
    """`value_of`, but a broadcast of known numbers stays known while a function is traced."""
    if is_traced(x):
        return value_of(x)
    with setting(staging=None):
        return value_of(x)


def alias(x: Any) -> "Array":
    """An array with the same value now, whose writes stay in this scope."""
    array = as_array(x)
    return make(Cell(value_of(array), current.scope), None, array._weak, array._role)


def viewed(x: Any, map: IndexMap, operands: Sequence[Value] = ()) -> "Array":
    """A view of `x`, which writes through."""
    array = as_array(x)
    view, storage = View(map, tuple(operands)).of(array._view), array._cell.value
    if (
        current.scope is None
        and isinstance(storage, np.ndarray)
        and (strided := indexing.strided_view(storage, view.map)) is not None
    ):
        if not view.map.is_injective(storage.shape):
            strided.flags.writeable = False
        return make(Cell(strided, None))
    return make(array._cell, _PartOfBroadcast(*view) if _is_broadcast(array) else view)


def _is_broadcast(x: Handle) -> bool:
    if (view := x._view) is None:
        return False
    return isinstance(view, _PartOfBroadcast) or not view.map.is_injective(x._cell.value.shape)


def reshaped(x: Any, shape: Shape, *, may_copy: bool = True) -> "Array":
    """A view where NumPy would give one, else a copy. A traced array counts as C-ordered."""
    array = as_array(x)
    map, storage = maps.reshaping(array.shape, shape), array._cell.value
    strides = storage.strides if isinstance(storage, np.ndarray) else maps.c_strides(storage.shape)
    if View(map).of(array._view).map.is_strided(strides):
        return viewed(array, map)
    if not may_copy:
        cause = f"The strides of this array don't allow a view of shape {shape}."
        raise error(ValueError, cause, "Leave `copy` as None.")
    return wrap(indexing.gather(value_of(array), map))


def refuse_broadcast(target: Handle) -> None:
    if _is_broadcast(target):
        raise error(ValueError, "A broadcast array is read-only.", "Assign to a copy of it.")


def write(array: Handle, view: View, updates: Value, combiner: str = "set") -> None:
    """Combines `updates`, of the array's dtype, into the elements that `view` selects."""
    refuse_broadcast(array)
    cell = array._cell
    map, operands = view.of(array._view)
    updates = indexing.broadcast_to(updates, map.shape)
    array._role, array._weak = None, False
    if current.scope is not None:
        base = value_of(make(cell))
        whole = combiner == "set" and map.is_identity(base.shape)
        if whole and isinstance(updates, np.ndarray):
            updates = updates.copy()
        cell.replace(updates if whole else scatter(base, updates, map, operands, combiner))
        return
    parts: list[Any] = [cell.value, updates, *operands]
    if any(isinstance(part, Tracer) for part in parts):
        raise escaped()
    if not parts[0].flags.writeable:
        raise error(ValueError, "The array is read-only.", "Assign to a copy of it.")
    with np.errstate(all="ignore"):
        scatter_in_place(parts[0], parts[1], map, parts[2:], combiner)


def overwrite(array: Handle, value: Value) -> None:
    write(array, View(maps.identity(array.shape)), value)


def may_overlap(a: Handle, b: Handle) -> bool:
    """Whether two arrays on one cell may share an element."""
    if a._view is None or b._view is None or a._view.operands or b._view.operands:
        return True
    touched = np.zeros(a._cell.value.shape, bool)
    scatter_in_place(touched, np.ones(a.shape, bool), a._view.map, [], "set")
    return bool(indexing.gather.evaluate([touched], map=b._view.map)[0].any())


def known(x: Handle, use: str, remedy: str) -> NDArray:
    """Its numbers, for a use that has no derivative."""
    value = value_now(x)
    numbers = worked_out(value) if concrete(value) is None else concrete(value)
    if is_deferred(value) and not isinstance(value, Free):
        cause = f"{use} is given an expression in free indices, which only a statement can run."
        raise error(TraceError, cause, _IN_A_STATEMENT)
    if numbers is None:
        index = getattr(x._role, "name", None)
        what = f"the index `{index}`" if index else "a traced value"
        raise error(
            TraceError, f"{use} needs the number behind {what}, but it has none yet.", remedy
        )
    return numbers


def exported(value: Value) -> Any:
    """A transform's result: NumPy's own types outside any other transform."""
    if current.scope is not None or isinstance(value, Tracer):
        return wrap(value)
    return np.array(value, order="C")[()] if not value.shape else np.array(value, order="C")
