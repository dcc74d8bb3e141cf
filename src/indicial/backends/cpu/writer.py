"""The state of one LLVM function that is being written: its buffers, scopes and ways to fail."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from indicial.backends.arena import Arena
from indicial.backends.cpu import transposes
from indicial.backends.cpu.assembly import Function, Module, Operand
from indicial.backends.cpu.memory import Address, Memory
from indicial.backends.cpu.polling import POLLED_WORK, Polling
from indicial.backends.cpu.registers import Registers
from indicial.ir.types import NDArray, Type
from indicial.primitives.checks import Failure
from indicial.schedule.accumulators import Sum
from indicial.schedule.loops import Access, Block, Buffer, Item, Load, Procedure, Store, touched
from indicial.schedule.target import CpuTarget

STACK_BYTES = 256  # Of the largest buffer, for each lane, that may become registers.
STACK_BUFFERS = 2000  # For each function, beyond its scalars.
LONGEST_RUN = 8


class Callee(NamedTuple):
    name: str
    scratch_bytes: int
    may_fail: bool


@dataclass
class LlvmProgram:
    """What the functions of one module share."""

    target: CpuTarget
    module: Module = field(default_factory=Module)
    failures: list[Failure] = field(default_factory=list)
    sites: list[tuple[int, list[Type]]] = field(default_factory=list)  # See `callbacks`.
    symbols: dict[str, int | NDArray] = field(default_factory=dict)
    tapes: dict[Buffer, int] = field(default_factory=dict)  # The first of each tape's slots.
    tape_slots: int = 0
    procedures: dict[Procedure, Callee] = field(default_factory=dict)
    functions: dict[str, str] = field(default_factory=dict)  # The name of each text.
    polling: Polling = field(default_factory=Polling)
    scratch_bytes: int = 0


class FunctionWriter(ABC):
    """Its function has the values `%frame` and `%arena`, the start of its scratch memory."""

    def __init__(self, program: LlvmProgram, name: str, header: str) -> None:
        self.program, self.name = program, name
        self.code = Function(program.module, header + " nounwind")
        self.registers = Registers(self.code)
        self.memory = Memory(self.registers)
        self.arena = Arena()
        self.sums: dict[Store, tuple[Sum, str]] = {}  # Stores that go to a register for now.
        self.runs: dict[Item, transposes.Run] = {}
        self._held: dict[Item, Operand] = {}  # The values of a run that isn't finished.
        self.tasks = 0  # If it is a nest, how many may run it at once, each with its `%task`.
        self.is_long = False  # Whether it is a nest whose inner loops are functions too.
        self.step: int | None = None  # The counter of the user's loop that is being written.
        self.may_fail = False
        self._stack_buffers = 0
        self._fuel = self.code.slot("i64")
        self.code.do(f"store i64 {POLLED_WORK}, ptr {self._fuel}")

    @abstractmethod
    def item(self, item: Item) -> None: ...

    def new_function(self, prefix: str, parameters: str) -> Self:
        module = self.program.module
        name = module.require(f"{prefix}{len(module.entries)}", str)
        return type(self)(
            self.program, name, f"define internal void @{name}({parameters}) noinline"
        )

    def finish(self) -> Callee:
        """A function that repeats another, as a network's layers do, gives way to that one."""
        self.code.do("ret void")
        program, text = self.program, str(self.code).replace(f"@{self.name}(", "(", 1)
        name = program.functions.setdefault(text, self.name)
        program.module.entries[self.name] = self.code if name == self.name else ""
        return Callee(name, self.arena.size, self.may_fail)

    def block(self, block: Block) -> None:
        """Each local has memory only from its first use to its last."""
        starts, ends, last = defaultdict(list), defaultdict(list), {}
        waiting = set(block.locals)
        for k, item in enumerate(block.items if waiting else ()):
            for buffer in waiting & touched(item):
                if buffer not in last:
                    starts[k].append(buffer)
                last[buffer] = k
        for buffer, k in last.items():
            ends[k].append(buffer)
        hidden = {b: self.memory.places[b] for b in last if b in self.memory.places}
        if (lanes := self.registers.lanes.width) > 1:
            self.runs.update(transposes.find_runs(block, min(lanes, LONGEST_RUN)))
        for k, item in enumerate(block.items):
            for buffer in sorted(starts.get(k, ()), key=hash):
                self.memory.places[buffer] = self._allocate(buffer, (block, buffer))
            self.item(item)
            for buffer in ends.get(k, ()):
                self.arena.release((block, buffer))
        self.memory.places.update(hidden)

    def _allocate(self, buffer: Buffer, owner: object) -> Address:
        lanes = self.registers.lanes.width
        if buffer.length is not None:
            self.code.do(f"store ptr null, ptr {(slot := self.code.slot('ptr'))}")
            return Address(slot, moves=True)
        has_room = buffer.nbytes <= STACK_BYTES and self._stack_buffers < STACK_BUFFERS
        if buffer.size != 1 and not has_room:
            return Address(self.scratch(self.arena.take(owner, buffer.nbytes * lanes)), lanes)
        self._stack_buffers += buffer.size > 1
        array = f"[{buffer.size} x {self.memory.stored_type(buffer.dtype, lanes)}]"
        return Address(self.code.slot(array, 32 if buffer.size * lanes > 1 else 8), lanes)

    def tape_slot(self, tape: Buffer) -> str:
        program = self.program
        if tape not in program.tapes:
            program.tapes[tape] = program.tape_slots
            program.tape_slots += max(self.tasks, 1)
        return self.code.let(f"add i64 {program.tapes[tape]}, {'%task' if self.tasks else 0}")

    def scratch(self, offset: int) -> str:
        # An offset that needs wrapping is in an arena which is refused before it is used.
        return self.code.let(f"getelementptr i8, ptr %arena, i64 {offset % 2**63}")

    @contextmanager
    def borrowed(self, size: int) -> Iterator[str]:
        yield self.scratch(self.arena.take(owner := object(), size))
        self.arena.release(owner)

    @contextmanager
    def when(self, condition: str, *, rare: bool = False) -> Iterator[None]:
        with self.code.when(condition, rare=rare), self.registers.scope():
            yield

    @contextmanager
    def count(self, start: str | int, stop: str | int, step: str | int = 1) -> Iterator[str]:
        with self.code.count(start, stop, step) as counter, self.registers.scope():
            yield counter

    def _run_of(self, access: Access) -> transposes.Run | None:
        run = self.runs.get(access)
        if run is None or any(member in self.sums for member in run):
            return None
        return run if transposes.suits(self.memory, run) else None

    def load(self, item: Load) -> Operand:
        if not (run := self._run_of(item)):
            return self.memory.load(item.buffer, item.indices, item.guards)
        if item not in self._held:
            self._held.update(zip(run, transposes.load(self.memory, run), strict=True))
        return self._held.pop(item)

    def store(self, item: Store, value: Operand, scale: Operand | None = None) -> None:
        memory, registers = self.memory, self.registers
        if run := self._run_of(item):
            self._held[item] = registers.operate("multiply", [value, scale]) if scale else value
            if all(store in self._held for store in run):
                transposes.store(memory, run, list(map(self._held.pop, run)), item.combiner)
            return
        if item not in self.sums:
            memory.store(item.buffer, item.indices, item.guards, value, item.combiner, scale)
            return
        total, slot = self.sums[item]
        mask = registers.condition([g for g in item.guards if g not in total.guards])
        old = memory.read(slot, value.dtype, registers.lanes.width)
        new = memory.combine(old, value, total.combiner, scale)
        memory.write(slot, new if mask is None else registers.operate("where", [mask, new, old]))

    def copy_bytes(self, target: str, source: str, count: str | int) -> None:
        arguments = [f"ptr {target}", f"ptr {source}", f"i64 {count}", "i1 false"]
        self.code.call("void", "llvm.memcpy.p0.p0.i64", arguments)

    def leave(self) -> None:
        self.may_fail = True
        self.code.do("ret void")
        self.code.start(self.code.fresh("unreachable"))

    def leave_if_failed(self) -> None:
        status = self.code.let("load atomic i64, ptr %frame monotonic, align 8")
        with self.when(self.code.let(f"icmp ne i64 {status}, 0"), rare=True):
            self.leave()

    def poll(self, work: float) -> None:
        """Looks for Ctrl-C, and for another thread's failure, once in so much work."""
        code, spent = self.code, int(min(work + 1, 2 * POLLED_WORK))
        left = code.let(f"sub i64 {code.let(f'load i64, ptr {self._fuel}')}, {spent}")
        code.do(f"store i64 {left}, ptr {self._fuel}")
        with self.when(code.let(f"icmp slt i64 {left}, 0"), rare=True):
            code.do(f"store i64 {POLLED_WORK}, ptr {self._fuel}")
            code.call("void", "ix_poll", ["ptr %frame"])
            self.leave_if_failed()
