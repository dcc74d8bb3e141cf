"""Writes `For` loops: in vectors, with their sums in registers, and shared among threads."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from indicial.backends.arena import padded
from indicial.backends.cpu.assembly import Operand, constant
from indicial.backends.cpu.memory import Address
from indicial.backends.cpu.polling import LEAST_COUNTED
from indicial.backends.cpu.registers import Lanes
from indicial.backends.cpu.writer import FunctionWriter
from indicial.index import expr as ex
from indicial.index.expr import Expr
from indicial.ir.types import BOOL, INT64, Type, is_float
from indicial.primitives.reduction import neutral
from indicial.schedule.accumulators import Sum, accumulators, lane_sums, ordered_accumulators
from indicial.schedule.loops import Buffer, For, Load, Reserve, Store, touched, work
from indicial.schedule.names import defined_in, free_names
from indicial.schedule.threads import whole_buffer_loops

Bound = str | int
MOST_LEVELS = 7  # Of a sum's tree. A loop with no useful bound would have dozens.


def write_for(w: FunctionWriter, loop: For) -> None:
    if loop.tasks > 1 or _stands_apart(w, loop):
        _write_outlined(w, loop)
    else:
        _write_range(w, loop, *_ends(w, loop))


def _stands_apart(w: FunctionWriter, loop: For) -> bool:
    """Whether it had better be a function: it is a whole nest, or a part of a very long one."""
    if w.registers.lanes.width > 1 or work(loop) < w.program.target.outlined_work:
        return False
    if not (w.tasks or w.sums):
        return True
    # A tape belongs to a task of the whole nest, and a sum to a register of its function.
    is_tied = (isinstance(x, Reserve) or x in w.sums for x in loop.body.walk())
    return w.is_long and not any(is_tied)


def _ends(w: FunctionWriter, loop: For) -> tuple[Bound, Bound]:
    if loop.limit is None:
        return 0, loop.size
    return w.registers.index(loop.start).name, w.registers.index(loop.limit).name


def _length(loop: For) -> Expr:
    return Expr(loop.size) if loop.limit is None else ex.maximum(loop.limit - loop.start, ex.ZERO)


def _tasks(w: FunctionWriter, loop: For) -> Bound:
    """How many tasks share this run."""
    is_long = 1 - ex.less(_length(loop), loop.fewest_shared)
    return w.registers.index(is_long * (loop.tasks - 1) + 1).name


def _write_range(
    w: FunctionWriter, loop: For, start: Bound, stop: Bound, turn: Bound | None = None
) -> None:
    """Steps by `turn` if tasks take turns, which is the lanes of all those that are running."""
    step = loop.lanes * (1 if turn is None else loop.tasks)
    registers, sums, outer = w.registers, accumulators(loop), w.registers.lanes
    lanes = outer if loop.lanes == 1 else Lanes(loop.name, loop.lanes, min(loop.size, loop.lanes))
    rounds = any(total.combiner == "add" and is_float(total.buffer.dtype) for total in sums)
    # A product's loop over terms is serial, and short enough already.
    is_tree, span = rounds and not (loop.serial and loop.settled), loop.size // loop.tasks
    if loop.takes_turns:
        span = loop.size
    polls, step_work = w.program.polling.is_needed(loop), w.program.polling.charge(loop.body) + 1
    polled_steps, at_once = 1, w.program.target.summed_at_once
    span = min(span, step * at_once**MOST_LEVELS)
    while polls and polled_steps * step_work < LEAST_COUNTED:
        polled_steps *= at_once

    def level(start: Bound, stop: Bound, span: int, lanes_after: Lanes) -> None:
        stride = step * polled_steps if span > step * polled_steps else step
        while is_tree and span > stride * at_once * (4 if stride == step else 1):
            stride *= at_once
        with _summing(w, sums, lanes, lanes_after), counting(start, stop, stride) as counter:
            if stride == step:
                one_step(counter)
            else:
                end = Operand(w.code.let(f"add i64 {counter}, {stride}"), INT64)
                end = registers.operate("minimum", [end, Operand(str(stop), INT64)])
                level(counter, end.name, stride, lanes)
            if polls and stride == step * polled_steps:
                w.poll(polled_steps * step_work * loop.lanes)

    @contextmanager
    def counting(start: Bound, stop: Bound, stride: int) -> Iterator[str]:
        if loop.size > loop.lanes or loop.limit is not None:
            with w.count(start, stop, turn if turn and stride == step else stride) as counter:
                yield counter
        else:
            with registers.scope():
                yield "0"

    def one_step(counter: str) -> None:
        registers.values[loop.name], registers.lanes = Operand(counter, INT64), lanes
        w.block(loop.body)

    changing = defined_in(loop)
    for item in loop.body.items:
        for e in item.indices + item.guards if isinstance(item, Load | Store) else ():
            registers.prepare(e, changing)
    with ExitStack() as stack:
        copied = lane_sums(loop, loop.lanes, w.program.target) if loop.lanes > 1 else {}
        for buffer, combiner in copied.items():
            stack.enter_context(_copied_for_lanes(w, buffer, combiner, lanes))
        for store, total in ordered_accumulators(loop).items() if loop.lanes == 1 else ():
            if store not in w.sums:
                stack.enter_context(_held_in_register(w, store, total))
        level(start, stop, span, outer)


@contextmanager
def _held_in_register(w: FunctionWriter, store: Store, total: Sum) -> Iterator[None]:
    """Unlike a sum's accumulator, it starts from the element's value, so the order is kept."""
    memory, before, width = w.memory, w.sums, w.registers.lanes.width
    slot = w.code.slot(memory.stored_type(total.buffer.dtype, width), 64)
    memory.write(slot, w.registers.splat(memory.load(total.buffer, total.indices, ()), width))
    w.sums = before | {store: (total, slot)}
    yield
    w.sums = before
    memory.store(total.buffer, total.indices, (), memory.read(slot, total.buffer.dtype, width))


@contextmanager
def _copied_for_lanes(
    w: FunctionWriter, buffer: Buffer, combiner: str, lanes: Lanes
) -> Iterator[None]:
    """Gives each lane its own copy to accumulate to, and then combines them into the buffer."""
    memory, dtype, home = w.memory, buffer.dtype, w.memory.places[buffer]

    def element(base: str, k: str, width: int) -> str:
        row = f"[{width} x {memory.stored_type(dtype, 1)}]"
        return w.code.let(f"getelementptr {row}, ptr {base}, i64 {k}")

    with w.borrowed(buffer.nbytes * lanes.width) as copies:
        with w.count(0, buffer.size) as k:
            start = constant(neutral(combiner, dtype), dtype, lanes.width)
            memory.write(element(copies, k, lanes.width), start)
        memory.places[buffer] = Address(copies, lanes.width)
        yield
        memory.places[buffer] = home
        with w.count(0, buffer.size) as k:
            own = memory.read(element(copies, k, lanes.width), dtype, lanes.width)
            place, total = element(memory.base(buffer), k, 1), w.registers.fold(own, combiner)
            # An element that the loop left alone may be another thread's, so isn't rewritten.
            untouched = constant(neutral(combiner, dtype), dtype)
            with w.when(w.registers.operate("not_equal", [total, untouched], BOOL).name):
                old = memory.read(place, dtype, 1)
                memory.write(place, memory.combine(old, total, combiner, None))


@contextmanager
def _summing(
    w: FunctionWriter, sums: dict[Sum, list[Store]], lanes: Lanes, after: Lanes
) -> Iterator[None]:
    """Sends the stores to new accumulators, and then adds those to where the stores went before."""
    memory, before, slots = w.memory, w.sums, {}
    for total in sums:
        dtype = total.buffer.dtype
        slots[total] = w.code.slot(memory.stored_type(dtype, lanes.width), 64)
        memory.write(slots[total], constant(neutral(total.combiner, dtype), dtype, lanes.width))
    w.sums = before | {s: (total, slots[total]) for total, stores in sums.items() for s in stores}
    yield
    for total, (first, *_) in sums.items():
        w.registers.lanes = lanes
        value = memory.read(slots[total], total.buffer.dtype, lanes.width)
        value = value if lanes == after else memory.across_lanes(value, total.combiner)
        w.registers.lanes, flush = after, replace(first, guards=total.guards, scale=None)
        w.sums = {flush: before[first]} if first in before else {}
        w.store(flush, value)
    w.registers.lanes, w.sums = after, before


def _write_outlined(w: FunctionWriter, loop: For) -> None:
    """Runs a nest in a function of its own, once for each task."""
    code, tasks = w.code, loop.tasks
    buffers, names = sorted(touched(loop), key=hash), sorted(free_names(loop))
    values = [w.registers.values[name] for name in names]
    private = [buffer for buffer in buffers if buffer in loop.shared and tasks > 1]
    types = ["ptr", "ptr", "i64", *["ptr"] * len(buffers), *(value.type for value in values)]
    assert all(value.lanes == 1 for value in values)  # So each fits a word of the record.

    def field(writer: FunctionWriter, pointer: str, k: int) -> str:
        return writer.code.let(f"getelementptr i64, ptr {pointer}, i64 {k}")

    task = w.new_function("nest", "ptr %shared, i64 %task")
    task.tasks, let = tasks, task.code.let
    task.is_long = loop.body.length > w.program.target.longest_nest
    task.code.do("%frame = load ptr, ptr %shared")
    _, arenas, arena_bytes, *loaded = (
        let(f"load {type_}, ptr {field(task, '%shared', k)}") for k, type_ in enumerate(types)
    )
    offset = let(f"mul i64 %task, {arena_bytes}")
    task.code.do(f"%arena = getelementptr i8, ptr {arenas}, i64 {offset}")
    task.memory.places.update(zip(buffers, map(Address, loaded), strict=False))
    for name, value, register in zip(names, values, loaded[len(buffers) :], strict=True):
        task.registers.values[name] = value._replace(name=register)
    offsets = _write_share(task, loop, private)
    callee = task.finish()
    size = padded(callee.scratch_bytes)

    with w.borrowed(size * tasks) as arenas:
        running = _tasks(w, loop)
        shared = code.slot(f"[{len(types)} x i64]")
        given = ["%frame", arenas, size % 2**63, *map(w.memory.base, buffers)]
        for k, argument in enumerate([*given, *(value.name for value in values)]):
            code.do(f"store {types[k]} {argument}, ptr {field(w, shared, k)}")
        if tasks == 1:
            code.do(f"call void @{callee.name}(ptr {shared}, i64 0)")
        else:
            code.call(
                "void", "ix_parallel", [f"ptr @{callee.name}", f"ptr {shared}", f"i64 {running}"]
            )
        if callee.may_fail:
            w.leave_if_failed()
        for buffer, place in zip(private, offsets, strict=True):
            with w.count(1, running) as other:
                start = code.let(f"add i64 {code.let(f'mul i64 {other}, {size % 2**63}')}, {place}")
                copy = code.let(f"getelementptr i8, ptr {arenas}, i64 {start}")
                _write_merge(w, buffer, loop.shared[buffer], w.memory.base(buffer), copy, tasks)


def _write_share(w: FunctionWriter, loop: For, private: Sequence[Buffer]) -> list[int]:
    """One task's steps. Returns where its private copies are in its scratch."""
    let, tasks, lanes = w.code.let, _tasks(w, loop), loop.lanes
    start, stop = _ends(w, loop)
    offsets = [w.arena.take(buffer, buffer.nbytes) % 2**63 for buffer in private]
    is_later = let("icmp ne i64 %task, 0")
    for buffer, offset in zip(private, offsets, strict=True):
        copy = w.scratch(offset)
        with w.when(is_later):
            _write_merge(w, buffer, loop.shared[buffer], copy, None)
        own = let(f"select i1 {is_later}, ptr {copy}, ptr {w.memory.base(buffer)}")
        w.memory.places[buffer] = Address(own)

    def share(k: str) -> str:
        total = w.registers.index((_length(loop) + (lanes - 1)) // lanes).name
        return after_steps(let(f"udiv i64 {let(f'mul i64 {k}, {total}')}, {tasks}"))

    def after_steps(count: str) -> str:
        return let(f"add i64 {start}, {let(f'mul i64 {count}, {lanes}')}")

    if loop.tasks == 1:
        _write_range(w, loop, start, stop)
    elif loop.takes_turns:
        _write_range(w, loop, after_steps("%task"), stop, let(f"mul i64 {tasks}, {lanes}"))
    else:
        _write_range(w, loop, share("%task"), share(let("add i64 %task, 1")))
    return offsets


def _write_merge(
    w: FunctionWriter, like: Buffer, combiner: str, target: str, source: str | None, tasks: int = 1
) -> None:
    """Combines `source` into `target`, or sets that to the neutral element."""

    def flat(pointer: str) -> Buffer:
        buffer = Buffer(Type(like.dtype, (like.size,)))
        w.memory.places[buffer] = Address(pointer)
        return buffer

    other = None if source is None else flat(source)
    for loop in whole_buffer_loops(flat(target), other, combiner, w.program.target.vector_bytes):
        if tasks > 1 and loop.size >= max(w.program.target.parallel_work, tasks * loop.lanes):
            _write_outlined(w, replace(loop, tasks=tasks))
        else:
            _write_range(w, loop, 0, loop.size)
