"""`Array`: operators, indexing and conversions. NumPy's methods and protocols are in `methods`."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from indicial.errors import TraceError, error
from indicial.frontend import assignment, protocols
from indicial.frontend.deferred import Free
from indicial.frontend.dlpack import capsule_of
from indicial.frontend.handle import (
    is_traced,
    known,
    namespace,
    value_now,
    value_of,
    wrap,
)
from indicial.frontend.methods import Methods
from indicial.frontend.promotion import apply, is_operand
from indicial.frontend.scope import current
from indicial.ir.builder import is_sealed
from indicial.ir.core import concrete, setting
from indicial.ir.types import NDArray

_AS_DATA = (
    "Use `ix` or NumPy functions on it instead of `math`. To store it, make the array with "
    "`ix.zeros`. Wrap in `ix.asarray` a list that holds it, or an array that it indexes."
)


def _is_complex(x: Any) -> bool:
    return isinstance(x, complex | np.complexfloating | np.ndarray) and np.iscomplexobj(x)


def _is_directly_under_jit() -> bool:
    """Whether `jit` is tracing, but not a body, whose work must wait to be fused."""
    scope = current.scope
    while scope is not None and scope.kind == "derivative":
        scope = scope.parent
    return scope is not None and scope.kind == "jit"


def _operate(name: str, operands: tuple[Any, Any]) -> "Array":
    if name == "matmul":
        return namespace().matmul(*operands)  # type: ignore[no-any-return]
    return apply(name, *operands, keep_weak=True)


def _binary(name: str, *, swapped: bool = False) -> Callable[["Array", Any], "Array"]:
    def method(self: "Array", other: Any) -> "Array":
        if not is_operand(other):
            return NotImplemented  # type: ignore[no-any-return]
        operands = (other, self) if swapped else (self, other)
        if _is_complex(other) and not is_traced(self):
            return getattr(np, name)(*operands)  # type: ignore[no-any-return]
        if _is_directly_under_jit() and not is_traced(operands):
            with setting(staging=None):  # As plain NumPy would, so that the result stays known.
                return _operate(name, operands)
        return _operate(name, operands)

    return method


def _operator(name: str) -> tuple[Callable[["Array", Any], "Array"], ...]:
    def in_place(self: "Array", other: Any) -> "Array":
        return assignment.update(self, name, other) if is_operand(other) else NotImplemented

    return _binary(name), _binary(name, swapped=True), in_place


class Array(Methods):
    """The one array type, concrete or traced, from `ix.asarray`, `ix.zeros` or `ix.build`."""

    __slots__ = ()
    __module__ = "indicial"

    def __new__(cls, *_: Any, **__: Any) -> "Array":
        raise error(TypeError, "`Array` isn't called directly.", "Use `ix.asarray(data)`.")

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise error(TypeError, "A 0-d array has no length.", "It is a scalar: use it as it is.")
        return self.shape[0]

    def __iter__(self) -> Iterator["Array"]:
        return (self[k] for k in range(len(self)))

    def __getitem__(self, key: Any) -> "Array":
        return assignment.read(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        assignment.assign(self, key, value)

    def get(self, index: Any, fill: Any = 0) -> "Array":
        """`self[index]`, but `fill` wherever the index is below 0 or past the end."""
        return assignment.read_or_fill(self, index, fill)

    def accumulate(self, function: Callable[..., Any], value: Any) -> None:
        """`out[i].accumulate(f, v[i, j])` does `out[i] = f(out[i], v[i, j])`, in C order."""
        assignment.accumulate(self, function, value)

    __add__, __radd__, __iadd__ = _operator("add")
    __sub__, __rsub__, __isub__ = _operator("subtract")
    __mul__, __rmul__, __imul__ = _operator("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operator("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operator("floor_divide")
    __mod__, __rmod__, __imod__ = _operator("remainder")
    __pow__, __rpow__, __ipow__ = _operator("power")
    __and__, __rand__, __iand__ = _operator("bitwise_and")
    __or__, __ror__, __ior__ = _operator("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operator("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _operator("left_shift")
    __rshift__, __rrshift__, __irshift__ = _operator("right_shift")
    __matmul__, __rmatmul__ = _binary("matmul"), _binary("matmul", swapped=True)
    __lt__, __gt__ = _binary("less"), _binary("greater")
    __le__, __ge__ = _binary("less_equal"), _binary("greater_equal")
    __eq__, __ne__ = _binary("equal"), _binary("not_equal")  # type: ignore[assignment]

    def __imatmul__(self, other: Any) -> "Array":
        product = self @ other
        if product.shape != self.shape:
            cause = f"`@=` would change the shape {self.shape} to {product.shape}."
            raise error(ValueError, cause, "Write `a = a @ b`.")
        self[...] = product
        return self

    def __divmod__(self, other: Any) -> tuple["Array", "Array"]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple["Array", "Array"]:
        return other // self, other % self

    def __neg__(self) -> "Array":
        return apply("negative", self, keep_weak=True)

    def __pos__(self) -> "Array":
        return wrap(value_of(self), self._weak)

    def __abs__(self) -> "Array":
        return apply("absolute", self, keep_weak=True)

    def __invert__(self) -> "Array":
        return apply("invert", self, keep_weak=True)

    def __bool__(self) -> bool:
        remedy = (
            "Use `ix.where` or `ix.cond` for `if`, `ix.while_loop` for `while`, `&`, `|` and `~` "
            "for `and`, `or` and `not`, and `ix.maximum` for `max`."
        )
        return bool(known(self, "Python's `if` (or `while`, `and`, `or`)", remedy))

    def __int__(self) -> int:
        return int(known(self, "`int`", "Use `x.astype(int)`. " + _AS_DATA))

    def __index__(self) -> int:
        remedy = (
            "Wrap a list or NumPy array in `ix.asarray` to index it; `ix.fori_loop` is `range`."
        )
        numbers = known(self, "Python's indexing (or `range`)", remedy)
        return numbers.__index__()

    def __float__(self) -> float:
        return float(self._numbers("`float` (or `math`, or a plain NumPy array)"))

    def __hash__(self) -> int:
        if self.shape:
            cause = f"An array of shape {self.shape} is unhashable."
            raise error(TypeError, cause, "Use `tuple(x.tolist())` as the key.")
        return hash(self._numbers("A dict (or a set, or a cache)").item())

    def __trunc__(self) -> int:
        return int(self._numbers("`math.trunc`"))

    def __complex__(self) -> complex:
        return complex(self._numbers("`complex`"))

    def item(self, *position: Any) -> Any:
        return self._numbers("`item`").item(*position)

    def tolist(self) -> Any:
        return self._numbers("`tolist`").tolist()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray:
        storage = self._cell.value
        if isinstance(storage, np.ndarray) and not storage.dtype.isnative and self._view is None:
            return np.array(storage, dtype, copy=copy)  # Its own bytes, so that writes go through.
        try:
            return np.array(self._numbers("A plain NumPy array"), dtype, copy=copy)
        except TraceError as problem:
            raise protocols.blaming_caller() or problem from None

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: Any = None,
        dl_device: Any = None,
        copy: Any = None,
    ) -> Any:
        given = {"stream": stream, "max_version": max_version, "dl_device": dl_device, "copy": copy}
        return capsule_of(self._numbers("DLPack"), **given)

    def __dlpack_device__(self) -> Any:
        return self._numbers("DLPack").__dlpack_device__()

    def _numbers(self, use: str) -> NDArray:
        """Its numbers, for a use that would drop a derivative."""
        value = value_now(self)
        if isinstance(value, np.ndarray):
            return value.copy() if is_sealed(value) else value
        numbers = known(self, use, _AS_DATA)
        if concrete(value) is None:  # It is made of constants, so it has no derivative to drop.
            return np.array(numbers)
        cause = f"{use} would drop the derivative of a value that is being differentiated."
        raise error(TraceError, cause, _AS_DATA + " `ix.stop_gradient(x)` drops it on purpose.")

    def __copy__(self) -> "Array":
        return +self

    def __deepcopy__(self, _: Any) -> "Array":
        return +self

    def __reduce__(self) -> tuple[Any, ...]:
        if isinstance(self._cell.value, Free):
            return assignment.free_index, (self._cell.value.index,)
        return namespace().asarray, (self._numbers("Pickling").copy(),)

    def __repr__(self) -> str:
        numbers = concrete(value_now(self))
        if numbers is None:
            return f"Array(<traced>, shape={self.shape}, dtype={self.dtype})"
        return "A" + repr(numbers)[1:]

    def __str__(self) -> str:
        numbers = concrete(value_now(self))
        return repr(self) if numbers is None else str(numbers)

    def __format__(self, spec: str) -> str:
        numbers = concrete(value_now(self))
        return repr(self) if numbers is None else format(numbers, spec)
