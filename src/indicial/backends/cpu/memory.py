"""Loads and stores, in scalars and in vectors, and the places that buffers occupy."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from indicial.backends.cpu.assembly import Operand, constant, element_type
from indicial.backends.cpu.registers import Registers
from indicial.backends.cpu.values import Value
from indicial.backends.cpu.values import any_lane as any_lane_of
from indicial.index.expr import Expr, wrap_to_int64
from indicial.ir.types import BOOL, INT64, DType
from indicial.primitives.reduction import neutral
from indicial.schedule.loops import Buffer, Indices

BYTE = np.dtype(np.uint8)
ZEROS_BYTES = 1024  # The widest vector.


class Address(NamedTuple):
    """Where a buffer is. One that `moves` has its address in memory, at `pointer`.

    A local of a vector loop has `lanes` copies of each element, side by side.
    """

    pointer: str
    lanes: int = 1
    moves: bool = False


def _stored(dtype: DType) -> DType:
    return BYTE if dtype == BOOL else dtype


@dataclass
class Memory:
    registers: Registers
    places: dict[Buffer, Address] = field(default_factory=dict)

    @staticmethod
    def stored_type(dtype: DType, lanes: int) -> str:
        return Operand("", _stored(dtype), lanes).type

    def base(self, buffer: Buffer) -> str:
        place = self.places[buffer]
        return (
            self.registers.code.let(f"load ptr, ptr {place.pointer}")
            if place.moves
            else place.pointer
        )

    def pointer(
        self, buffer: Buffer, address: Expr, lane: int | None = None, offset: int = 0
    ) -> str:
        """The element's address in one lane. Its constant comes last, to fold into the access."""
        code, element = self.registers.code, element_type(_stored(buffer.dtype))
        pointer, scale = self.base(buffer), self.places[buffer].lanes
        if address.terms:
            start = self.registers.index(_moving_part(address, scale), lane)
            pointer = code.let(f"getelementptr {element}, ptr {pointer}, {start}")
        shift = wrap_to_int64(address.constant * scale + offset)
        return (
            code.let(f"getelementptr {element}, ptr {pointer}, i64 {shift}") if shift else pointer
        )

    def any_lane(self, mask: Operand) -> str:
        return any_lane_of(Value(self.registers.code, mask))

    def read(self, pointer: str, dtype: DType, lanes: int, mask: Operand | None = None) -> Operand:
        code, kept = self.registers.code, Operand("zeroinitializer", _stored(dtype), lanes)
        if mask is not None and mask.lanes > 1:
            mask = self._hidden(self._only_first(lanes, mask))
            wide = kept._replace(lanes=mask.lanes)
            name = f"llvm.masked.load.v{wide.lanes}{_suffix(wide)}.p0"
            name = code.call(wide.type, name, [f"ptr {pointer}", "i32 1", mask, wide])
            name = self.registers.shuffle(wide._replace(name=name), range(lanes)).name
        else:
            if mask is not None:
                zeros = f"@zeros = internal constant [{ZEROS_BYTES} x i8] zeroinitializer, align 64"
                code.module.require("zeros", lambda: zeros)
                pointer = code.let(f"select {mask}, ptr {pointer}, ptr @zeros")
            name = code.let(f"load {kept.type}, ptr {pointer}, align {kept.dtype.itemsize}")
        value = kept._replace(name=name)
        return self.registers.operate("cast", [value], BOOL) if dtype == BOOL else value

    def write(self, pointer: str, value: Operand, mask: Operand | None = None) -> None:
        registers, code = self.registers, self.registers.code
        value = registers.operate("cast", [value], BYTE) if value.dtype == BOOL else value
        plain = f"store {value}, ptr {pointer}, align {value.dtype.itemsize}"
        if mask is None:
            code.do(plain)
            return
        # A masked store is many times slower than a plain one on some processors.
        partial = self.any_lane(registers.operate("invert", [mask]))
        with code.when(code.let(f"xor i1 {partial}, true")):
            code.do(plain)
        if mask.lanes > 1:
            with code.when(partial, rare=True), registers.scope():
                mask = self._hidden(self._only_first(value.lanes, mask))
                value = registers.shuffle(value, _padded(range(value.lanes)))
                name = f"llvm.masked.store.v{value.lanes}{_suffix(value)}.p0"
                code.call("void", name, [value, f"ptr {pointer}", "i32 1", mask])

    def _arranged_mask(self, guards: Indices, order: Sequence[int]) -> Operand | None:
        """Whether to access each of these lanes, with the last repeated up to a power of two.

        LLVM would fill up a mask of another width with undefined lanes.
        """
        mask = self.registers.condition(guards)
        if mask is None or mask.lanes == 1:
            return mask
        return self.registers.shuffle(mask, _padded(order))

    def _hidden(self, mask: Operand) -> Operand:
        """The same mask, of which LLVM can work out no lane.

        For AVX2, version 22 lets known lanes become undefined, takes those for true, and then
        loads a whole register.
        """
        code, registers = self.registers.code, self.registers

        def never() -> Operand:
            code.module.require("never", lambda: "@never = internal global i1 false")
            return Operand(code.let("load i1, ptr @never, !invariant.load !{}"), BOOL)

        return registers.operate("bitwise_xor", [mask, registers.shared("never", never)])

    def _only_first(self, count: int, mask: Operand) -> Operand:
        if count == mask.lanes:
            return mask
        flags = ", ".join(f"i1 {int(lane < count)}" for lane in range(mask.lanes))
        return self.registers.operate("bitwise_and", [mask, mask._replace(name=f"<{flags}>")])

    def _layout(self, buffer: Buffer, indices: Indices) -> tuple[Expr, int | None, int]:
        """The address, the step between lanes in memory if it is even, and the lanes to access."""
        address, lanes = buffer.address(indices), self.registers.lanes
        stride = self.registers.stride(address)
        if self.places[buffer].lanes > 1:
            return address, 1 if stride == 0 else None, lanes.width
        return address, stride, lanes.live

    def lane_pointer(self, buffer: Buffer, address: Expr, stride: int | None, lane: int) -> str:
        if stride is not None:
            return self.pointer(buffer, address, 0, stride * lane)
        own = lane * (self.places[buffer].lanes > 1)
        return self.pointer(buffer, address, min(lane, self.registers.lanes.live - 1), own)

    def load(self, buffer: Buffer, indices: Indices, guards: Indices) -> Operand:
        registers, dtype = self.registers, buffer.dtype
        (address, stride, count), (_, width, live) = self._layout(buffer, indices), registers.lanes
        if stride == 0 and not any(map(registers.varies, guards)):
            return self.read(self.pointer(buffer, address), dtype, 1, registers.condition(guards))
        if stride not in (1, -1):
            parts = [
                self.read(
                    self.lane_pointer(buffer, address, stride, lane),
                    dtype,
                    1,
                    registers.condition(guards, min(lane, live - 1)),
                )
                for lane in range(count)
            ]
            return registers.assemble(parts + parts[-1:] * (width - count))
        order = list(range(count))[::stride]
        mask = self._arranged_mask(guards, order)
        value = self.read(self.lane_pointer(buffer, address, stride, order[0]), dtype, count, mask)
        return registers.shuffle(value, order + order[-1:] * (width - count))

    def combine(
        self, old: Operand, value: Operand, combiner: str, scale: Operand | None
    ) -> Operand:
        if scale is None:
            return self.registers.operate(combiner, [old, value])
        return self.registers.operate("fma", [value, scale, old])

    def only_where(self, mask: Operand | None, value: Operand, combiner: str) -> Operand:
        """The value, or the neutral element where the mask is false."""
        start = constant(neutral(combiner, value.dtype), value.dtype)
        return value if mask is None else self.registers.operate("where", [mask, value, start])

    def across_lanes(self, value: Operand, combiner: str) -> Operand:
        registers, (_, width, live) = self.registers, self.registers.lanes
        if live < width:
            numbers = registers.lane_numbers(INT64, width)
            mask = registers.operate("less", [numbers, constant(live, INT64)], BOOL)
            value = self.only_where(mask, value, combiner)
        return registers.fold(registers.splat(value, width), combiner)

    def store(
        self,
        buffer: Buffer,
        indices: Indices,
        guards: Indices,
        value: Operand,
        combiner: str | None = None,
        scale: Operand | None = None,
    ) -> None:
        registers, (_, width, live) = self.registers, self.registers.lanes
        address, stride, count = self._layout(buffer, indices)

        def update(
            pointer: str, value: Operand, scale: Operand | None, mask: Operand | None
        ) -> None:
            if combiner is not None:
                value = self.combine(
                    self.read(pointer, buffer.dtype, value.lanes, mask), value, combiner, scale
                )
            self.write(pointer, value, mask)

        if (
            stride == 0
            and width > 1
            and combiner is not None
            and not any(map(registers.varies, guards))
        ):
            value = value if scale is None else registers.operate("multiply", [value, scale])
            total = self.across_lanes(value, combiner)
            update(self.pointer(buffer, address), total, None, registers.condition(guards))
        elif stride in (1, -1):
            order = list(range(count))[::stride]

            def arranged(x: Operand) -> Operand:
                return registers.shuffle(registers.splat(x, width), order)

            mask = self._arranged_mask(guards, order)
            pointer = self.lane_pointer(buffer, address, stride, order[0])
            update(pointer, arranged(value), scale and arranged(scale), mask)
        else:
            for lane in range(count):
                update(
                    self.lane_pointer(buffer, address, stride, lane),
                    registers.lane(value, lane),
                    scale and registers.lane(scale, lane),
                    registers.condition(guards, min(lane, live - 1)),
                )


@lru_cache(maxsize=1024)
def _moving_part(address: Expr, scale: int) -> Expr:
    return Expr(0, ((atom, factor * scale) for atom, factor in address.terms))


def _padded(lanes: Sequence[int]) -> list[int]:
    return [*lanes, *[lanes[-1]] * ((1 << (len(lanes) - 1).bit_length()) - len(lanes))]


def _suffix(x: Operand) -> str:
    return f"{'f' if x.dtype.name in ('float32', 'float64') else 'i'}{8 * x.dtype.itemsize}"
