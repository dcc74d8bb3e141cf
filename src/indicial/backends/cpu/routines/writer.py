"""Arrays, variables and loops over LLVM text, so that a routine reads as its algorithm."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from indicial.backends.cpu.assembly import Function, Operand, constant, element_type, vector_type
from indicial.backends.cpu.routines.numbers import Complex, parts
from indicial.backends.cpu.values import INT64, Value
from indicial.index.maps import Shape
from indicial.ir.types import DType, NDArray, Type, is_complex, real_dtype

Index: TypeAlias = Value | int
ALIGNMENT = 64


@dataclass(frozen=True)
class FlatArray:
    """A C-ordered array in memory, read and written by flat position.

    An element may be a vector of `lanes` numbers. Each starts a `stride` after the one before.
    """

    code: Function
    pointer: str
    dtype: DType
    shape: Shape
    lanes: int = 1
    stride: int = 1

    @property
    def size(self) -> int:
        return Type(self.dtype, self.shape).size

    def at(self, index: Index) -> "FlatArray":
        """The memory from an element on."""
        numbers = self.stride * (1 + is_complex(self.dtype))
        element = element_type(real_dtype(self.dtype))
        element = element if numbers == 1 else f"[{numbers} x {element}]"
        address = f"getelementptr {element}, ptr {self.pointer}, i64 {_name(index)}"
        return replace(self, pointer=self.code.let(address))

    def spaced(self, step: int, width: int = 1) -> "FlatArray":
        """From every `step`th element, so many as one."""
        return replace(self, stride=self.stride * step, lanes=self.lanes * width)

    def load(self, index: Index, lanes: int) -> Value:
        operand, source = Operand("", self.dtype, lanes), self.at(index).pointer
        name = self.code.let(f"load {operand.type}, ptr {source}, align {self.dtype.itemsize}")
        return Value(self.code, operand._replace(name=name))

    def __getitem__(self, index: Index) -> Value:
        return self.load(index, self.lanes)

    def __setitem__(self, index: Index, value: Value | float) -> None:
        stored = value if isinstance(value, Value) else constant(value, self.dtype, self.lanes)
        self.code.do(f"store {stored}, ptr {self.at(index).pointer}, align {self.dtype.itemsize}")

    def copy_from(self, source: "FlatArray", count: Index | None = None) -> None:
        each = source.dtype.itemsize * source.lanes
        size = f"i64 {_name((source.size if count is None else count) * each)}"
        arguments = [f"ptr {self.pointer}", f"ptr {source.pointer}", size, "i1 false"]
        self.code.call("void", "llvm.memcpy.p0.p0.i64", arguments)


class ComplexArray(FlatArray):
    """Its elements are `Complex`, and lie as their two parts side by side."""

    def _parts(self, index: Index) -> FlatArray:
        return FlatArray(self.code, self.at(index).pointer, real_dtype(self.dtype), (2,))

    def __getitem__(self, index: Index) -> Any:
        both = self._parts(index)
        return Complex(both[0], both[1])

    def __setitem__(self, index: Index, value: Complex | Value | float) -> None:
        both = self._parts(index)
        both[0], both[1] = parts(value)


def flat_array(code: Function, pointer: str, dtype: DType, shape: Shape) -> FlatArray:
    return (ComplexArray if is_complex(dtype) else FlatArray)(code, pointer, dtype, shape)


class RoutineWriter:
    """One routine being written, with the scratch memory and outside functions that it needs."""

    def __init__(self, code: Function) -> None:
        self.code = code
        self.scratch_bytes = self._in_use = 0
        self.symbols: dict[str, int | NDArray] = {}

    def scratch(self, dtype: DType, *shape: int) -> FlatArray:
        pointer = self.code.let(f"getelementptr i8, ptr %scratch, i64 {self._in_use}")
        self._in_use += -(-Type(dtype, shape).nbytes // ALIGNMENT) * ALIGNMENT
        self.scratch_bytes = max(self.scratch_bytes, self._in_use)
        return flat_array(self.code, pointer, dtype, shape)

    @contextmanager
    def temporarily(self) -> Iterator[None]:
        """The scratch memory that is taken inside is free again afterwards."""
        before = self._in_use
        yield
        self._in_use = before

    def scratch_like(self, like: FlatArray, *shape: int, dtype: DType | None = None) -> FlatArray:
        """With its lanes, and by default its dtype."""
        memory = self.scratch(like.dtype if dtype is None else dtype, *shape, like.lanes)
        return replace(memory, shape=shape).spaced(like.lanes, like.lanes)

    def variable(
        self, first: Complex | Value | float, dtype: DType = INT64, lanes: int = 1
    ) -> FlatArray:
        """One element on the stack, which becomes a register unless its address is passed on."""
        dtype = first.dtype if isinstance(first, Value | Complex) else dtype
        lanes = first.lanes if isinstance(first, Value) else lanes
        element = vector_type(element_type(real_dtype(dtype)), lanes)
        slot = self.code.slot(f"[{1 + is_complex(dtype)} x {element}]")
        variable: Any = flat_array(self.code, slot, dtype, ()).spaced(1, lanes)
        variable[0] = first
        return variable  # type: ignore[no-any-return]

    def outside(self, symbol: str, address: int | NDArray) -> str:
        """A pointer to a table or a library's data. It is linked in, so the code can be cached."""
        self.symbols[symbol] = address
        return "@" + self.code.module.require(symbol, lambda: f"@{symbol} = external global i8")

    def fill(self, array: FlatArray, value: float) -> None:
        with self.range(0, array.size) as i:
            array[i] = value

    def when(self, condition: Value, *, rare: bool = False) -> AbstractContextManager[None]:
        return self.code.when(condition.name, rare=rare)

    @contextmanager
    def range(self, start: Index, stop: Index, step: int = 1) -> Iterator[Value]:
        with self.code.count(_name(start), _name(stop), step) as counter:
            yield Value(self.code, Operand(counter, INT64))

    @contextmanager
    def forever(self) -> Iterator[Callable[[Value], None]]:
        """Repeats the enclosed code. It is given a function that leaves if a condition holds."""
        code = self.code
        top, after = code.fresh("again"), code.fresh("after")

        def leave_if(condition: Value) -> None:
            onward = code.fresh("onward")
            code.do(f"br {condition}, label %{after}, label %{onward}")
            code.start(onward)

        code.do(f"br label %{top}")
        code.start(top)
        yield leave_if
        code.do(f"br label %{top}")
        code.start(after)


def _name(index: Index) -> str:
    return index.name if isinstance(index, Value) else str(index)


def as_index(value: Value) -> Value:
    """A narrower integer that isn't negative, or a bool, as an `i64`."""
    return value.named(value.name, INT64) if value.width == 64 else value.convert("zext", INT64)
