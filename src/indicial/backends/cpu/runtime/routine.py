"""Structured statements for writing the runtime's own functions in LLVM text.

A value is its type and its name, such as "ptr %p". A Python int stands for an `i64`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from indicial.backends.cpu.assembly import Function, Module

Value = str | int

NULL = "ptr null"
TRUE, FALSE = "i1 true", "i1 false"
WORD = 8


class Field(NamedTuple):
    """A member of a struct, at a byte offset."""

    offset: int
    type: str = "i64"


INTEGER, POINTER = Field(0), Field(0, "ptr")


def variable(module: Module, name: str, words: int = 1, *, exported: bool = False) -> str:
    """A zeroed global, on cache lines that it shares with no other."""
    linkage = "" if exported else "internal"
    definition = f"@{name} = {linkage} global [{words} x i64] zeroinitializer, align 128"
    return "ptr @" + module.require(name, lambda: definition)


class Routine(Function):
    """A function of the runtime. `arguments` holds the values of its parameters."""

    def __init__(self, module: Module, header: str, arguments: list[str]) -> None:
        super().__init__(module, header)
        self.arguments = arguments

    def invoke(self, result: str, name: str, *arguments: Value) -> str:
        return f"{result} {self.call(result, name, [_typed(a) for a in arguments])}"

    def invoke_pointer(self, function: str, *arguments: Value) -> None:
        self.do(f"call void {_name(function)}({', '.join(map(_typed, arguments))})")

    def compute(self, operation: str, left: Value, right: Value) -> str:
        return f"{_type(left)} {self.let(f'{operation} {_typed(left)}, {_name(right)}')}"

    def test(self, left: Value, relation: str, right: Value) -> str:
        return f"i1 {self.let(f'icmp {relation} {_typed(left)}, {_name(right)}')}"

    def choose(self, condition: str, if_true: Value, if_false: Value) -> str:
        name = self.let(f"select {condition}, {_typed(if_true)}, {_typed(if_false)}")
        return f"{_type(if_true)} {name}"

    def minimum(self, left: Value, right: Value) -> str:
        return self.choose(self.test(left, "slt", right), left, right)

    def convert(self, operation: str, value: str, type_: str) -> str:
        return f"{type_} {self.let(f'{operation} {value} to {type_}')}"

    def local(self, size: int = WORD, align: int = WORD) -> str:
        return f"ptr {self.slot(f'[{size} x i8]', align)}"

    def local_words(self, count: str) -> str:
        return f"ptr {self.let(f'alloca i64, {count}, align {WORD}')}"

    def at(self, base: str, index: Value, stride: int = 1) -> str:
        """The address `index * stride` bytes past `base`."""
        if index == 0:
            return base
        return f"ptr {self.let(f'getelementptr [{stride} x i8], {base}, {_typed(index)}')}"

    def load(self, base: str, field: Field = INTEGER, order: str = "") -> str:
        operands = f"{field.type}, {self.at(base, field.offset)}"
        text = f"load atomic {operands} {order}, align {WORD}" if order else f"load {operands}"
        return f"{field.type} {self.let(text)}"

    def store(self, base: str, field: Field, value: Value, order: str = "") -> None:
        assert _type(value) == field.type
        operands = f"{_typed(value)}, {self.at(base, field.offset)}"
        self.do(f"store atomic {operands} {order}, align {WORD}" if order else f"store {operands}")

    def update(self, operation: str, base: str, field: Field, value: Value) -> str:
        """Changes a field atomically, and gives what it held."""
        address = self.at(base, field.offset)
        old = self.let(f"atomicrmw {operation} {address}, {_typed(value)} seq_cst")
        return f"{field.type} {old}"

    def replace(self, base: str, field: Field, old: Value, new: Value) -> str:
        """Stores `new` atomically if the field holds `old`, and tells whether it did."""
        address = self.at(base, field.offset)
        pair = self.let(f"cmpxchg {address}, {_typed(old)}, {_typed(new)} seq_cst seq_cst")
        return f"i1 {self.let(f'extractvalue {{{field.type}, i1}} {pair}, 1')}"

    def give(self, result: Value = "void") -> None:
        self.do(f"ret {_typed(result)}")
        self.start(self.fresh("unreached"))

    def give_if(self, condition: str, result: Value = "void") -> None:
        with self.provided(condition):
            self.give(result)

    @contextmanager
    def provided(self, condition: str) -> Iterator[None]:
        with self.when(_name(condition)):
            yield

    @contextmanager
    def each(self, start: Value, stop: Value) -> Iterator[str]:
        with self.count(_name(start), _name(stop)) as counter:
            yield f"i64 {counter}"

    @contextmanager
    def for_ever(self) -> Iterator[None]:
        """Repeats the enclosed code until it returns."""
        top = self.fresh("again")
        self.do(f"br label %{top}")
        self.start(top)
        yield
        self.do(f"br label %{top}")
        self.start(self.fresh("unreached"))


@contextmanager
def define(module: Module, result: str, name: str, *parameters: str) -> Iterator[Routine]:
    """Adds a function to `module`. It is exported if its name starts with `ix_`."""
    arguments = [f"{type_} %argument{n}" for n, type_ in enumerate(parameters)]
    linkage = "" if name.startswith("ix_") else "internal"
    header = f"define {linkage} {result} @{name}({', '.join(arguments)}) nounwind"
    routine = Routine(module, header, arguments)
    yield routine
    routine.do("ret void" if result == "void" else "unreachable")
    module.entries[name] = str(routine)  # Replaces the declaration left by an earlier call.


def _typed(value: Value) -> str:
    return value if isinstance(value, str) else f"i64 {value}"


def _type(value: Value) -> str:
    return _typed(value).split()[0]


def _name(value: Value) -> str:
    return _typed(value).split()[1]
