"""Writes a schedule as an LLVM module: a function for the program, and one for each large nest."""

from typing import assert_never

from indicial.backends.cpu import control, nests
from indicial.backends.cpu.maths import special
from indicial.backends.cpu.memory import Address
from indicial.backends.cpu.prefetch import fetch_ahead
from indicial.backends.cpu.writer import FunctionWriter, LlvmProgram
from indicial.ir.types import BOOL
from indicial.schedule.loops import (
    Block,
    Branch,
    Call,
    Check,
    For,
    Item,
    Let,
    LetIndex,
    Load,
    Procedure,
    Repeat,
    Reserve,
    Store,
    When,
)
from indicial.schedule.target import CpuTarget


def emit(main: Procedure, target: CpuTarget) -> LlvmProgram:
    program = LlvmProgram(target)
    w = _Emitter(program, "main", "define void @main(ptr %frame, ptr %buffers)")
    let = w.code.let
    w.code.do(f"%arena = load ptr, ptr {let('getelementptr i8, ptr %frame, i64 16')}")
    for k, buffer in enumerate(main.operands + main.results):
        entry = let(f"getelementptr ptr, ptr %buffers, i64 {k}")
        w.memory.places[buffer] = Address(let(f"load ptr, ptr {entry}"))
    w.block(main.body)
    program.scratch_bytes = w.finish().scratch_bytes
    called = (name for name in program.module.entries if name.startswith(special.PREFIX))
    program.symbols |= {name: special.address_of(name) for name in called}
    return program


class _Emitter(FunctionWriter):
    def item(self, item: Item) -> None:
        registers, values, scalar = self.registers, self.registers.values, self.registers.scalar
        if self.step is not None and isinstance(item, Load | Store):
            fetch_ahead(self.memory, item, self.step, self.program.target)
        match item:
            case Let(result=result):
                args = [scalar(x) for x in item.args]
                values[result.name] = registers.operate(item.op, args, result.dtype)
            case Load(result=result):
                values[result.name] = self.load(item)
            case Store():
                self.store(item, scalar(item.value), scalar(item.scale) if item.scale else None)
            case LetIndex(result=result) if result.dtype == BOOL:
                values[result.name] = registers.test(item.value)
            case LetIndex(result=result):
                values[result.name] = registers.index(item.value, None, result.dtype)
            case Block():
                self.block(item)
            case When():
                with self.when(self.memory.any_lane(scalar(item.test)), rare=item.rare):
                    self.block(item.body)
            case For():
                nests.write_for(self, item)
            case Check():
                control.write_check(self, item)
            case Branch():
                control.write_branch(self, item)
            case Repeat():
                control.write_repeat(self, item)
            case Call():
                control.write_call(self, item)
            case Reserve():
                control.write_reserve(self, item)
            case _:
                assert_never(item)
