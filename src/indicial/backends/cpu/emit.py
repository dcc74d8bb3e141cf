"""Writes a schedule as LLVM functions: one for the program, and one for each sizeable nest."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from indicial.backends.cpu.assembly import Function, Module, Operand, constant
from indicial.backends.cpu.memory import Arena, Memory, Place, padded
from indicial.backends.cpu.registers import Lanes, Registers
from indicial.backends.cpu.routines import emit_routine
from indicial.index.expr import INT_MIN, ZERO
from indicial.ir.types import BOOL, INT64, Type, is_float
from indicial.primitives.checks import Failure
from indicial.primitives.reduction import neutral
from indicial.schedule import loops
from indicial.schedule.accumulators import Sum, accumulators
from indicial.schedule.loops import (
    Block,
    Branch,
    Buffer,
    Call,
    Check,
    For,
    Index,
    Item,
    Let,
    Load,
    Procedure,
    Repeat,
    Reserve,
    Store,
    When,
)
from indicial.schedule.threads import whole_buffer_loops

STACK_BYTES = 256  # Of the largest buffer, for each lane, that may become registers.
STACK_BUFFERS = 2000  # For each function, beyond its scalars.
OUTLINED_WORK = 4000
POLLED_WORK = 1 << 21  # Operations between looks for Ctrl-C.
SUMMED_IN_BLOCKS = 256  # A longer sum is taken in two levels, which keeps it accurate.


@dataclass
class Program:
    """What the functions of one module share."""

    vector_bytes: int
    module: Module = field(default_factory=Module)
    failures: list[Failure] = field(default_factory=list)
    symbols: dict[str, int] = field(default_factory=dict)
    tapes: dict[Buffer, int] = field(default_factory=dict)
    procedures: dict[Procedure, "Callee"] = field(default_factory=dict)
    scratch_bytes: int = 0

    def write_main(self, main: Procedure) -> None:
        writer = Writer(self, "define void @main(ptr %frame, ptr %buffers)")
        let = writer.code.let
        writer.arena_base = let(f"load ptr, ptr {let('getelementptr i8, ptr %frame, i64 16')}")
        for k, buffer in enumerate(main.operands + main.results):
            entry = let(f"getelementptr ptr, ptr %buffers, i64 {k}")
            writer.memory.places[buffer] = Place(let(f"load ptr, ptr {entry}"))
        writer.block(main.body)
        self.scratch_bytes = writer.finish("main").scratch_bytes

    def function_name(self, prefix: str) -> str:
        return self.module.require(f"{prefix}{len(self.module.entries)}", str)


class Callee(NamedTuple):
    name: str
    scratch_bytes: int
    may_fail: bool


class Writer:
    def __init__(self, program: Program, header: str, *, is_nest: bool = False) -> None:
        self.program, self.is_nest = program, is_nest
        self.code = Function(program.module, header + " nounwind")
        self.registers = Registers(self.code)
        self.memory = Memory(self.registers)
        self.arena, self.arena_base = Arena(), "%arena"
        self.sums: dict[Store, tuple[Sum, str]] = {}  # Stores that go to a register for now.
        self.may_fail, self.stack_buffers = False, 0
        self.fuel = self.code.slot("i64")
        self.code.do(f"store i64 {POLLED_WORK}, ptr {self.fuel}")

    def finish(self, name: str) -> Callee:
        self.code.do("ret void")
        self.program.module.entries[name] = str(self.code)
        return Callee(name, self.arena.size, self.may_fail)

    # Blocks and their buffers.

    def block(self, block: Block) -> None:
        starts, ends, last = defaultdict(list), defaultdict(list), {}
        waiting = set(block.locals)
        for k, item in enumerate(block.items if waiting else ()):
            for buffer in waiting.intersection(frozenset().union(*loops.summary(item))):
                starts[k] += [buffer] * (buffer not in last)
                last[buffer] = k
        for buffer, k in last.items():
            ends[k].append(buffer)
        hidden = {b: self.memory.places[b] for b in last if b in self.memory.places}
        for k, item in enumerate(block.items):
            for buffer in sorted(starts[k], key=hash):
                self.memory.places[buffer] = self.allocate(buffer, (block, buffer))
            self.item(item)
            for buffer in ends[k]:
                self.arena.release((block, buffer))
        self.memory.places.update(hidden)

    def allocate(self, buffer: Buffer, owner: object) -> Place:
        lanes = self.registers.lanes.width
        if buffer.length is not None:
            self.code.do(f"store ptr null, ptr {(slot := self.code.slot('ptr'))}")
            return Place(slot, moves=True)
        if buffer.size == 1 or (
            buffer.nbytes <= STACK_BYTES and self.stack_buffers < STACK_BUFFERS
        ):
            self.stack_buffers += buffer.size > 1
            element = self.memory.stored_type(buffer.dtype, lanes)
            return Place(
                self.code.slot(
                    f"[{buffer.size} x {element}]", 32 if buffer.size * lanes > 1 else 8
                ),
                lanes,
            )
        return Place(self.scratch(owner, buffer.nbytes * lanes), lanes)

    def scratch(self, owner: object, size: int) -> str:
        offset = self.arena.take(owner, size) % 2**63  # So much is refused before it runs.
        return self.code.let(f"getelementptr i8, ptr {self.arena_base}, i64 {offset}")

    @contextmanager
    def borrowed(self, size: int) -> Iterator[str]:
        yield self.scratch(owner := object(), size)
        self.arena.release(owner)

    @contextmanager
    def when(self, condition: str, *, rare: bool = False) -> Iterator[None]:
        with self.code.when(condition, rare=rare), self.registers.scope():
            yield

    @contextmanager
    def count(self, start: str | int, stop: str | int, step: int = 1) -> Iterator[str]:
        with self.code.count(start, stop, step) as counter, self.registers.scope():
            yield counter

    def item(self, item: Item) -> None:
        registers = self.registers
        match item:
            case Let(result=result):
                args = [registers.scalar(x) for x in item.args]
                registers.values[result.name] = registers.operate(item.op, args, result.dtype)
            case Index(result=result) if result.dtype == BOOL:
                registers.values[result.name] = registers.condition([item.value])  # type: ignore[assignment]
            case Index(result=result):
                registers.values[result.name] = registers.index(item.value, None, result.dtype)
            case Load(result=result):
                registers.values[result.name] = self.memory.load(
                    item.buffer, item.indices, item.guards
                )
            case Store():
                self.store(
                    item, registers.scalar(item.value), item.scale and registers.scalar(item.scale)
                )
            case Check():
                self.check(item)
            case Block():
                self.block(item)
            case For() if item.tasks > 1 or (
                not self.is_nest
                and loops.work(item) >= OUTLINED_WORK
                and registers.lanes.width == 1
                and not self.sums
            ):
                self.outlined(item)
            case For():
                stop = item.size if item.limit is None else registers.index(item.limit).name
                self.loop(item, 0, stop)
            case When():
                with self.when(self.memory.any_lane(registers.scalar(item.test)), rare=item.rare):
                    self.block(item.body)
            case Branch():
                self.branch(item)
            case Repeat():
                self.repeat(item)
            case Call():
                self.call(item)
            case Reserve():
                self.reserve(item)

    # Failure.

    def leave(self) -> None:
        self.may_fail = True
        self.code.do("ret void")
        self.code.start(self.code.fresh("unreachable"))

    def leave_if_failed(self) -> None:
        status = self.code.let("load atomic i64, ptr %frame monotonic, align 8")
        with self.when(self.code.let(f"icmp ne i64 {status}, 0"), rare=True):
            self.leave()

    def check(self, item: Check) -> None:
        registers, e = self.registers, item.value
        value, tests = registers.index(e), []
        if e.lo < item.lo:
            tests.append(registers.operate("less", [value, constant(item.lo, INT64)], BOOL))
        if e.hi > item.hi:
            tests.append(registers.operate("less", [constant(item.hi, INT64), value], BOOL))
        outside = tests[0] if len(tests) == 1 else registers.operate("bitwise_or", tests)
        failed = registers.operate("bitwise_and", [outside, registers.scalar(item.active)])
        self.program.failures.append(item.failure)
        with self.when(self.memory.any_lane(failed), rare=True):
            culprits = registers.operate("where", [failed, value, constant(INT_MIN, INT64)])
            number = f"i64 {len(self.program.failures)}"
            self.code.call(
                "void", "ix_fail", ["ptr %frame", number, registers.fold(culprits, "maximum")]
            )
            self.leave()

    def poll(self, work: float) -> None:
        """Looks for Ctrl-C, and for another thread's failure, once in so much work."""
        code, spent = self.code, min(int(work) + 1, 2 * POLLED_WORK)
        left = code.let(f"sub i64 {code.let(f'load i64, ptr {self.fuel}')}, {spent}")
        code.do(f"store i64 {left}, ptr {self.fuel}")
        with self.when(code.let(f"icmp slt i64 {left}, 0"), rare=True):
            code.do(f"store i64 {POLLED_WORK}, ptr {self.fuel}")
            code.call("void", "ix_poll", ["ptr %frame"])
            self.leave_if_failed()

    # Loop nests.

    def store(self, item: Store, value: Operand, scale: Operand | None) -> None:
        memory, width = self.memory, self.registers.lanes.width
        if item not in self.sums:
            memory.store(item.buffer, item.indices, item.guards, value, item.combiner, scale)
            return
        total, slot = self.sums[item]
        mask = self.registers.condition([g for g in item.guards if g not in total.guards])
        old = memory.read(slot, value.dtype, width)
        new = memory.combine(old, value, total.combiner, scale)
        memory.write(
            slot, new if mask is None else self.registers.operate("where", [mask, new, old])
        )

    def loop(self, item: For, start: str | int, stop: str | int) -> None:
        sums, steps = accumulators(item), item.size // item.lanes // item.tasks
        adds = any(s.combiner == "add" and is_float(s.buffer.dtype) for s in sums)
        if steps <= SUMMED_IN_BLOCKS or not adds:
            self.steps(item, sums, start, stop)
            return
        length = max(math.isqrt(steps), SUMMED_IN_BLOCKS // 2) * item.lanes
        with self.count(start, stop, length) as first:
            end = Operand(self.code.let(f"add i64 {first}, {length}"), INT64)
            self.steps(
                item,
                sums,
                first,
                self.registers.operate("minimum", [end, Operand(str(stop), INT64)]).name,
            )

    def steps(
        self, item: For, sums: dict[Sum, list[Store]], start: str | int, stop: str | int
    ) -> None:
        registers, memory, outer, outer_sums = (
            self.registers,
            self.memory,
            self.registers.lanes,
            self.sums,
        )
        inner = (
            outer if item.lanes == 1 else Lanes(item.name, item.lanes, min(item.size, item.lanes))
        )
        slots = {}
        for total in sums:
            first = constant(
                neutral(total.combiner, total.buffer.dtype), total.buffer.dtype, inner.width
            )
            slots[total] = self.code.slot(memory.stored_type(first.dtype, inner.width), 64)
            memory.write(slots[total], first)
        self.sums = outer_sums | {
            s: (total, slots[total]) for total, stores in sums.items() for s in stores
        }
        with (
            self.count(start, stop, item.lanes)
            if item.size > item.lanes or item.limit
            else _once(registers) as counter
        ):
            registers.values[item.name], registers.lanes = Operand(counter, INT64), inner
            self.block(item.body)
            if loops.work(item) > 64 * POLLED_WORK and item.body.work > 200:
                self.poll(item.body.work * item.lanes)
        self.sums = outer_sums
        for total, stores in sums.items():
            registers.lanes = inner
            value = memory.read(slots[total], total.buffer.dtype, inner.width)
            value = memory.across_lanes(value, total.combiner) if item.lanes > 1 else value
            registers.lanes, flushed = outer, replace(stores[0], guards=total.guards, scale=None)
            if stores[0] in outer_sums:
                self.sums = outer_sums | {flushed: outer_sums[stores[0]]}
            self.store(flushed, value, None)
            self.sums = outer_sums
        registers.lanes = outer

    def outlined(self, item: For) -> None:
        """Runs a nest in a function of its own, once for each task."""
        code, tasks = self.code, item.tasks
        buffers = sorted(frozenset().union(*loops.summary(item)), key=hash)
        names = sorted(loops.free_names(item))
        values = [self.registers.values[name] for name in names]
        private = sorted(item.shared, key=hash) if tasks > 1 else []
        types = ["ptr"] * (2 + len(buffers)) + [value.type for value in values]
        record, name = "{" + ", ".join(types) + "}", self.program.function_name("nest")

        def field_at(function: Function, pointer: str, k: int) -> str:
            return function.let(f"getelementptr {record}, ptr {pointer}, i32 0, i32 {k}")

        task = Writer(
            self.program,
            f"define internal void @{name}(ptr %shared, i64 %task) noinline",
            is_nest=True,
        )
        task.code.do("%frame = load ptr, ptr %shared")
        loaded = [
            task.code.let(f"load {t}, ptr {field_at(task.code, '%shared', k)}")
            for k, t in enumerate(types)
        ]
        task.arena_base = task.code.let(
            f"getelementptr i8, ptr {loaded[1]}, i64 {task.code.let(f'mul i64 %task, {task_bytes(name)}')}"
        )
        task.memory.places.update(zip(buffers, map(Place, loaded[2:]), strict=False))
        for key, value, register in zip(names, values, loaded[2 + len(buffers) :], strict=True):
            task.registers.values[key] = value._replace(name=register)
        offsets = task.run_share(item, private)
        size = padded(task.arena.size) % 2**63
        callee = task.finish(name)
        entries = self.program.module.entries
        entries[name] = entries[name].replace(task_bytes(name), str(size))

        with self.borrowed(padded(callee.scratch_bytes) * tasks) as scratch:
            shared = code.slot(record)
            given = ["%frame", scratch, *map(self.memory.base, buffers), *(v.name for v in values)]
            for k, (type_, register) in enumerate(zip(types, given, strict=True)):
                code.do(f"store {type_} {register}, ptr {field_at(code, shared, k)}")
            if tasks == 1:
                code.do(f"call void @{name}(ptr {shared}, i64 0)")
            else:
                code.call("void", "ix_parallel", [f"ptr @{name}", f"ptr {shared}", f"i64 {tasks}"])
            if callee.may_fail:
                self.leave_if_failed()
            for buffer, offset in zip(private, offsets, strict=True):
                with self.count(1, tasks) as k:
                    start = code.let(f"add i64 {code.let(f'mul i64 {k}, {size}')}, {offset}")
                    copy = code.let(f"getelementptr i8, ptr {scratch}, i64 {start}")
                    self.whole_buffer(buffer, item.shared[buffer], self.memory.base(buffer), copy)

    def run_share(self, item: For, private: Sequence[Buffer]) -> list[int]:
        """One task's steps. Returns where its private copies are in its scratch."""
        code, offsets = self.code, []
        is_first = code.let("icmp eq i64 %task, 0")
        for buffer in private:
            offsets.append(self.arena.take(buffer, buffer.nbytes) % 2**63)
            copy = code.let(f"getelementptr i8, ptr {self.arena_base}, i64 {offsets[-1]}")
            with self.when(code.let(f"xor i1 {is_first}, true")):
                self.whole_buffer(buffer, item.shared[buffer], copy, None)
            own = code.let(f"select i1 {is_first}, ptr {self.memory.base(buffer)}, ptr {copy}")
            self.memory.places[buffer] = Place(own)
        if item.tasks == 1:
            self.loop(
                item, 0, item.size if item.limit is None else self.registers.index(item.limit).name
            )
            return offsets
        steps, ends = item.size // item.lanes, []
        for k in ("%task", code.let("add i64 %task, 1")):
            share = code.let(f"udiv i64 {code.let(f'mul i64 {k}, {steps}')}, {item.tasks}")
            ends.append(code.let(f"mul i64 {share}, {item.lanes}"))
        self.loop(item, *ends)
        return offsets

    def whole_buffer(self, like: Buffer, combiner: str, target: str, source: str | None) -> None:
        """Combines `source` into `target`, or sets that to the neutral element."""
        flat = Type(like.dtype, (like.size,))
        into, other = Buffer(flat), None if source is None else Buffer(flat)
        self.memory.places[into] = Place(target)
        if other is not None and source is not None:
            self.memory.places[other] = Place(source)
        for loop in whole_buffer_loops(into, other, combiner, self.program.vector_bytes):
            self.loop(loop, 0, loop.size)

    # Control flow.

    def branch(self, item: Branch) -> None:
        code, test = self.code, self.registers.scalar(item.test)
        labels, after = (code.fresh("if"), code.fresh("else")), code.fresh("after")
        code.do(f"br {test}, label %{labels[0]}, label %{labels[1]}")
        for label, block in zip(labels, (item.if_true, item.if_false), strict=True):
            code.start(label)
            with self.registers.scope():
                self.block(block)
            code.do(f"br label %{after}")
        code.start(after)

    def repeat(self, item: Repeat) -> None:
        code, memory, done = self.code, self.memory, self.code.fresh("done")
        swapped = [buffer for pair in item.swaps for buffer in pair]
        homes = {buffer: (memory.places[buffer], memory.base(buffer)) for buffer in swapped}
        for buffer, (_, pointer) in homes.items():
            memory.places[buffer] = Place(code.slot("ptr"), moves=True)
            code.do(f"store ptr {pointer}, ptr {memory.places[buffer].pointer}")
        with self.count(0, self.registers.index(item.limit).name) as counter:
            if item.go is not None:
                proceed = code.fresh("step")
                code.do(f"br {memory.load(item.go, (), ())}, label %{proceed}, label %{done}")
                code.start(proceed)
            self.registers.values[item.name] = Operand(counter, INT64)
            self.block(item.body)
            for pair in item.swaps:
                for buffer, pointer in zip(pair, [memory.base(b) for b in pair][::-1], strict=True):
                    code.do(f"store ptr {pointer}, ptr {memory.places[buffer].pointer}")
            if item.limit.hi * (item.body.work + 1) > POLLED_WORK:
                self.poll(item.body.work)
        code.do(f"br label %{done}")
        code.start(done)
        for carry, _ in item.swaps:
            now, home = memory.base(carry), homes[carry][1]
            with self.when(code.let(f"icmp ne ptr {now}, {home}")):
                self.copy_bytes(home, now, str(carry.nbytes % 2**63))
        memory.places.update((buffer, place) for buffer, (place, _) in homes.items())

    def copy_bytes(self, target: str, source: str, count: str) -> None:
        arguments = [f"ptr {target}", f"ptr {source}", f"i64 {count}", "i1 false"]
        self.code.call("void", "llvm.memcpy.p0.p0.i64", arguments)

    def call(self, item: Call) -> None:
        program, buffers = self.program, item.operands + item.results
        pointers = [
            f"ptr {self.memory.pointer(b, b.address((*item.indices, *[ZERO] * len(core.shape))))}"
            for b, core in zip(buffers, item.core(buffers), strict=True)
        ]
        if isinstance(item.target, Procedure):
            if item.target not in program.procedures:
                program.procedures[item.target] = _write_procedure(program, item.target)
            callee = program.procedures[item.target]
            pointers.insert(0, "ptr %frame")
        else:
            types = item.core(item.operands), item.core(item.results)
            native = emit_routine(program.module, item.target, *types, item.params)
            program.symbols.update(native.symbols)
            callee = Callee(native.name, native.scratch_bytes, False)
        with self.borrowed(callee.scratch_bytes) as scratch:
            self.code.do(f"call void @{callee.name}({', '.join(pointers)}, ptr {scratch})")
        if callee.may_fail:
            self.leave_if_failed()
        if loops.work(item) > POLLED_WORK / 16:
            self.poll(loops.work(item))

    def reserve(self, item: Reserve) -> None:
        code, memory, tape = self.code, self.memory, item.tape
        assert tape.length is not None
        last, rows = self.registers.index(item.last).name, memory.load(tape.length, (), ()).name
        row_bytes, most = tape.nbytes, 2**62 // max(tape.nbytes, 1)
        with self.when(code.let(f"icmp sge i64 {last}, {rows}"), rare=True):
            grown = Operand(code.let(f"add i64 {code.let(f'ashr i64 {last}, 1')}, {last}"), INT64)
            fits = code.let(f"icmp ult i64 {last}, {most // 2}")
            extra = 1 if item.source else 4  # A copy is exact, or copying would grow it for ever.
            wanted = code.let(f"add i64 {last if item.source else grown.name}, {extra}")
            count = code.let(f"select i1 {fits}, i64 {wanted}, i64 {most}")
            slot = self.program.tapes.setdefault(tape, len(self.program.tapes))
            size = code.let(f"mul i64 {count}, {row_bytes}")
            arguments = ["ptr %frame", f"i64 {slot}", f"i64 {code.let(f'or i64 {size}, 1')}"]
            pointer = code.call("ptr", "ix_tape", arguments)
            with self.when(code.let(f"icmp eq ptr {pointer}, null"), rare=True):
                self.leave()
            used = code.let(f"mul i64 {rows}, {row_bytes}")
            fresh = code.let(f"getelementptr i8, ptr {pointer}, i64 {used}")
            arguments = [
                f"ptr {fresh}",
                "i8 0",
                f"i64 {code.let(f'sub i64 {size}, {used}')}",
                "i1 false",
            ]
            code.call("void", "llvm.memset.p0.i64", arguments)
            code.do(f"store ptr {pointer}, ptr {memory.places[tape].pointer}")
            memory.store(tape.length, (), (), Operand(count, INT64))
        if item.source is not None:
            size = code.let(f"mul i64 {code.let(f'add i64 {last}, 1')}, {row_bytes}")
            self.copy_bytes(memory.base(tape), memory.base(item.source), size)


def task_bytes(name: str) -> str:
    """Stands for the size of a task's scratch, until its function is written."""
    return f"SCRATCH_OF_{name}"


@contextmanager
def _once(registers: Registers) -> Iterator[str]:
    with registers.scope():
        yield "0"


def _write_procedure(program: Program, procedure: Procedure) -> Callee:
    name, buffers = program.function_name("procedure"), procedure.operands + procedure.results
    parameters = "".join(f"ptr %p{k}, " for k in range(len(buffers)))
    writer = Writer(
        program, f"define internal void @{name}(ptr %frame, {parameters}ptr %arena) noinline"
    )
    writer.memory.places.update((buffer, Place(f"%p{k}")) for k, buffer in enumerate(buffers))
    writer.block(procedure.body)
    return writer.finish(name)
