"""Operands with Python's operators, so that emitted arithmetic reads as its formula."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from indicial.backends.cpu.assembly import Function, Operand, constant

BOOL = np.dtype(np.bool_)
INT32 = np.dtype(np.int32)
INT64 = np.dtype(np.int64)
FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)


class Value:
    """An operand in a function being written. Each operator emits one instruction.

    A Python number takes the dtype of the value that it meets. No instruction carries a fast-math
    flag, so a formula gives the same bits at every lane count.
    """

    def __init__(self, code: Function, operand: Operand) -> None:
        self.code = code
        self.operand = operand
        self.name, self.dtype, self.lanes = operand
        self.type = operand.type
        self.width = 8 * self.dtype.itemsize
        self.is_float = self.dtype.kind == "f"
        self.is_signed = self.dtype.kind == "i"

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    @property
    def suffix(self) -> str:
        """The type as it is spelled in an intrinsic's name."""
        element = "i1" if self.dtype == BOOL else f"{'f' if self.is_float else 'i'}{self.width}"
        return element if self.lanes == 1 else f"v{self.lanes}{element}"

    @property
    def fraction_bits(self) -> int:
        return int(np.finfo(self.dtype).nmant)

    @property
    def exponent_bias(self) -> int:
        return int(np.finfo(self.dtype).maxexp) - 1

    def like(self, other: Value | float) -> Value:
        if isinstance(other, Value):
            return other
        return Value(self.code, constant(other, self.dtype, self.lanes))

    def named(self, name: str, dtype: np.dtype[Any] | None = None) -> Value:
        return Value(self.code, Operand(name, self.dtype if dtype is None else dtype, self.lanes))

    def emit(self, instruction: str, dtype: np.dtype[Any] | None = None) -> Value:
        return self.named(self.code.let(instruction), dtype)

    def binary(self, opcode: str, other: Value | float) -> Value:
        return self.emit(f"{opcode} {self}, {self.like(other).name}")

    def compare(self, predicate: str, other: Value | float) -> Value:
        opcode = "fcmp" if self.is_float else "icmp"
        return self.emit(f"{opcode} {predicate} {self}, {self.like(other).name}", BOOL)

    def convert(self, opcode: str, dtype: np.dtype[Any]) -> Value:
        return self.emit(f"{opcode} {self} to {Operand('', dtype, self.lanes).type}", dtype)

    def intrinsic(self, name: str, *others: Value | float) -> Value:
        arguments = [self.operand, *(self.like(other).operand for other in others)]
        return self.named(self.code.call(self.type, f"llvm.{name}.{self.suffix}", arguments))

    def to_bits(self) -> Value:
        return self.convert("bitcast", np.dtype(f"u{self.dtype.itemsize}"))

    def to_float(self) -> Value:
        """The float that has these bits."""
        return self.convert("bitcast", np.dtype(f"f{self.dtype.itemsize}"))

    def __add__(self, other: Value | float) -> Value:
        return self.binary("fadd" if self.is_float else "add", other)

    def __sub__(self, other: Value | float) -> Value:
        return self.binary("fsub" if self.is_float else "sub", other)

    def __rsub__(self, other: float) -> Value:
        return self.like(other) - self

    def __mul__(self, other: Value | float) -> Value:
        return self.binary("fmul" if self.is_float else "mul", other)

    def __truediv__(self, other: Value | float) -> Value:
        return self.binary("fdiv", other)

    def __rtruediv__(self, other: float) -> Value:
        return self.like(other) / self

    def __neg__(self) -> Value:
        return self.emit(f"fneg {self}") if self.is_float else 0 - self

    def __abs__(self) -> Value:
        if self.is_float:
            return self.intrinsic("fabs")
        return self.intrinsic("smax", -self) if self.is_signed else self

    def __and__(self, other: Value | int) -> Value:
        return self.binary("and", other)

    def __or__(self, other: Value | int) -> Value:
        return self.binary("or", other)

    def __xor__(self, other: Value | int) -> Value:
        return self.binary("xor", other)

    def __invert__(self) -> Value:
        return self ^ int(~np.zeros((), self.dtype))

    def __lshift__(self, other: Value | int) -> Value:
        return self.binary("shl", other)

    def __rshift__(self, other: Value | int) -> Value:
        return self.binary("ashr" if self.is_signed else "lshr", other)

    def _order(self, relation: str, other: Value | float) -> Value:
        prefix = "o" if self.is_float else "s" if self.is_signed else "u"
        return self.compare(prefix + relation, other)

    def __lt__(self, other: Value | float) -> Value:
        return self._order("lt", other)

    def __le__(self, other: Value | float) -> Value:
        return self._order("le", other)

    def __gt__(self, other: Value | float) -> Value:
        return self._order("gt", other)

    def __ge__(self, other: Value | float) -> Value:
        return self._order("ge", other)

    def equals(self, other: Value | float) -> Value:
        return self.compare("oeq" if self.is_float else "eq", other)

    def differs(self, other: Value | float) -> Value:
        return self.compare("une" if self.is_float else "ne", other)

    def is_nan(self) -> Value:
        return self.compare("uno", self)

    def at_least(self, bound: Value | float) -> Value:
        """A NaN in `self` stays. This form is one instruction on x86."""
        return select(self < bound, bound, self)

    def at_most(self, bound: Value | float) -> Value:
        return select(self > bound, bound, self)


def select(condition: Value, if_true: Value | float, if_false: Value | float) -> Value:
    model = if_true if isinstance(if_true, Value) else if_false
    assert isinstance(model, Value), "one branch must give the dtype"
    return model.emit(f"select {condition}, {model.like(if_true)}, {model.like(if_false)}")


def fma(a: Value, b: Value | float, c: Value | float) -> Value:
    """`a * b + c`, fused if the target can. That depends on the element type, not the lanes."""
    return a.intrinsic("fmuladd", b, c) if a.is_float else a * b + c


def any_lane(mask: Value) -> str:
    if mask.lanes == 1:
        return mask.name
    if mask.lanes.bit_count() > 1:  # LLVM would take a mask of odd width apart bit by bit.
        mask = shuffled(mask, [lane % mask.lanes for lane in range(1 << mask.lanes.bit_length())])
    return mask.code.call("i1", f"llvm.vector.reduce.or.{mask.suffix}", [mask.operand])


def lane_bits(mask: Value) -> Value:
    """An `i64` whose bit k is the mask's lane k."""
    code, bits = mask.code, f"i{mask.lanes}"
    word = code.let(f"bitcast {mask} to {bits}")
    word = word if mask.lanes == 64 else code.let(f"zext {bits} {word} to i64")
    return Value(code, Operand(word, INT64))


def count_lanes(mask: Value) -> Value:
    return lane_bits(mask).intrinsic("ctpop")


def splat(x: Value, lanes: int) -> Value:
    """A scalar in every lane."""
    if lanes == 1:
        return x
    vector = Value(x.code, Operand("poison", x.dtype, lanes))
    first = vector.emit(f"insertelement {vector}, {x}, i32 0")
    return first.emit(f"shufflevector {first}, {vector}, <{lanes} x i32> zeroinitializer")


def shuffled(x: Value, picks: Sequence[int], more: Value | None = None) -> Value:
    """The lanes of `more` are numbered after those of `x`."""
    mask = f"<{len(picks)} x i32> <{', '.join(f'i32 {k}' for k in picks)}>"
    name = x.code.let(f"shufflevector {x}, {more or x}, {mask}")
    return Value(x.code, Operand(name, x.dtype, len(picks)))


def rarely(
    mask: Value, usual: Sequence[Value], repair: Callable[[], Sequence[Value]]
) -> list[Value]:
    """`usual`, or `repair()` if any lane of `mask` is set. `repair` must keep the other lanes."""
    code = mask.code
    needed, usual_block = any_lane(mask), code.block
    with code.when(needed, rare=True):
        repaired, repair_block = repair(), code.block
    return [
        old.named(code.phi(old.type, {usual_block: old.name, repair_block: new.name}))
        for old, new in zip(usual, repaired, strict=True)
    ]


def call_routine(
    name: str, body: Callable[..., Value], arguments: Sequence[Value], *, inline: bool
) -> Value:
    """Calls `body`, which is written once for each module and type of its first argument.

    The result has that type too.
    """
    first = arguments[0]
    module, symbol = first.code.module, f"indicial.{name}.{first.suffix}"
    if inline:
        symbol += ".inline"

    def write() -> Function:
        parameters = [a.operand._replace(name=f"%a{n}") for n, a in enumerate(arguments)]
        signature = f"{first.type} @{symbol}({', '.join(map(str, parameters))})"
        inlining = "alwaysinline" if inline else "noinline"
        code = Function(module, f"define internal {signature} nounwind {inlining}")
        code.do(f"ret {body(*(Value(code, parameter) for parameter in parameters))}")
        return code

    module.require(symbol, write)
    return first.named(first.code.call(first.type, symbol, [a.operand for a in arguments]))
