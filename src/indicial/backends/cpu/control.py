"""Writes checks, branches, users' loops, calls and the growth of tapes."""

from indicial.backends.cpu.assembly import Operand, constant
from indicial.backends.cpu.callbacks import write_callback
from indicial.backends.cpu.memory import Address
from indicial.backends.cpu.routines import emit_routine
from indicial.backends.cpu.runtime.frame import DOUBTED
from indicial.backends.cpu.writer import Callee, FunctionWriter
from indicial.index.expr import INT_MIN, ZERO
from indicial.ir.types import BOOL, INT64
from indicial.primitives.callback import Callback
from indicial.schedule.loops import (
    Branch,
    Buffer,
    Call,
    Check,
    Constant,
    Procedure,
    Repeat,
    Reserve,
)
from indicial.schedule.optimism import is_doubt
from indicial.schedule.scalars import number


def write_check(w: FunctionWriter, check: Check) -> None:
    registers, operate = w.registers, w.registers.operate
    if is_doubt(check):
        with w.when(w.memory.any_lane(registers.scalar(check.active)), rare=True):
            w.code.call("void", "ix_fail", ["ptr %frame", f"i64 {DOUBTED}", "i64 0"])
            w.leave()
        return
    value, tests = registers.index(check.value), []
    if check.value.lo < check.lo:
        tests.append(operate("less", [value, constant(check.lo, INT64)], BOOL))
    if check.value.hi > check.hi:
        tests.append(operate("less", [constant(check.hi, INT64), value], BOOL))
    outside = tests[0] if len(tests) == 1 else operate("bitwise_or", tests)
    failed = operate("bitwise_and", [outside, registers.scalar(check.active)])
    w.program.failures.append(check.failure)
    with w.when(w.memory.any_lane(failed), rare=True):
        culprits = operate("where", [failed, value, constant(INT_MIN, INT64)])
        code = f"i64 {len(w.program.failures)}"
        w.code.call("void", "ix_fail", ["ptr %frame", code, registers.fold(culprits, "maximum")])
        w.leave()
    if isinstance(check.active, Constant) and number(check.active):
        registers.note_checked(check.value, check.lo, check.hi)


def write_branch(w: FunctionWriter, branch: Branch) -> None:
    code, test = w.code, w.registers.scalar(branch.test)
    labels, after = (code.fresh("if"), code.fresh("else")), code.fresh("after")
    code.do(f"br {test}, label %{labels[0]}, label %{labels[1]}")
    for label, block in zip(labels, (branch.if_true, branch.if_false), strict=True):
        code.start(label)
        with w.registers.scope():
            w.block(block)
        code.do(f"br label %{after}")
    code.start(after)


def write_repeat(w: FunctionWriter, loop: Repeat) -> None:
    code, memory, done = w.code, w.memory, w.code.fresh("done")
    homes = {b: (memory.places[b], memory.base(b)) for pair in loop.swaps for b in pair}
    for buffer, (_, pointer) in homes.items():
        memory.places[buffer] = Address(code.slot("ptr"), moves=True)
        code.do(f"store ptr {pointer}, ptr {memory.places[buffer].pointer}")
    with w.count(0, w.registers.index(loop.limit).name) as counter:
        if loop.go is not None:
            proceed = code.fresh("step")
            code.do(f"br {memory.load(loop.go, (), ())}, label %{proceed}, label %{done}")
            code.start(proceed)
        w.registers.values[loop.name] = Operand(counter, INT64)
        outer, w.step = w.step, loop.name
        w.block(loop.body)
        w.step = outer
        for buffer, pointer in [(b, memory.base(source)) for b, source in loop.rotation.items()]:
            code.do(f"store ptr {pointer}, ptr {memory.places[buffer].pointer}")
        if w.program.polling.is_needed(loop):
            w.poll(w.program.polling.charge(loop.body))
    code.do(f"br label %{done}")
    code.start(done)
    carries = [carry for carry, _ in loop.swaps]
    rotates = any(source in carries for _, source in loop.swaps)
    for k, carry in enumerate(carries):
        rotated = [b for b in carries[k + 1 :] if b.type == carry.type and rotates]
        _bring_home(w, carry, homes[carry][1], rotated)
    memory.places.update((buffer, place) for buffer, (place, _) in homes.items())


def _bring_home(w: FunctionWriter, carry: Buffer, home: str, others: list[Buffer]) -> None:
    """One of the `others` may be there, and then takes the memory that the carry leaves."""
    code, memory, size = w.code, w.memory, carry.nbytes % 2**63
    now = memory.base(carry)
    with w.when(code.let(f"icmp ne ptr {now}, {home}")), w.borrowed(size * bool(others)) as aside:
        tests = [code.let(f"icmp eq ptr {memory.base(other)}, {home}") for other in others]
        for test in tests:
            with w.when(test):
                w.copy_bytes(aside, home, size)
        w.copy_bytes(home, now, size)
        for other, test in zip(others, tests, strict=True):
            with w.when(test):
                w.copy_bytes(now, aside, size)
                code.do(f"store ptr {now}, ptr {memory.places[other].pointer}")


def write_call(w: FunctionWriter, call: Call) -> None:
    program, buffers = w.program, call.operands + call.results
    pointers = [
        w.memory.pointer(buffer, buffer.address((*call.indices, *[ZERO] * len(core.shape))))
        for buffer, core in zip(buffers, call.core(buffers), strict=True)
    ]
    if isinstance(call.target, Callback):
        write_callback(w, call, pointers)
        return
    numbers = {k: e for k, e in {"stop": call.length, "tile": call.tile}.items() if e is not None}
    if isinstance(call.target, Procedure):
        if call.target not in program.procedures:
            program.procedures[call.target] = _write_procedure(w, call.target)
        callee, pointers = program.procedures[call.target], ["%frame", *pointers]
    else:
        types = call.core(call.operands), call.core(call.results)
        native = emit_routine(program.module, call.target, *types, call.params, numbers=[*numbers])
        program.symbols.update(native.symbols)
        callee = Callee(native.name, native.scratch_bytes, False)
    with w.borrowed(callee.scratch_bytes) as scratch:
        arguments = ", ".join(f"ptr {pointer}" for pointer in (*pointers, scratch))
        arguments += "".join(
            f", {w.registers.index(e)}" for e in (*numbers.values(), *call.numbers)
        )
        w.code.do(f"call void @{callee.name}({arguments})")
    if callee.may_fail:
        w.leave_if_failed()
    if program.polling.is_needed(call):
        w.poll(program.polling.charge(call))


def _write_procedure(caller: FunctionWriter, procedure: Procedure) -> Callee:
    places = {b: Address(f"%p{k}") for k, b in enumerate(procedure.operands + procedure.results)}
    pointers = ("%frame", *(place.pointer for place in places.values()), "%arena")
    numbers = {x.name: Operand(f"%n{k}", x.dtype) for k, x in enumerate(procedure.numbers)}
    parameters = (*(f"ptr {pointer}" for pointer in pointers), *map(str, numbers.values()))
    w = caller.new_function("procedure", ", ".join(parameters))
    w.registers.values.update(numbers)
    w.memory.places.update(places)
    w.tasks = int(procedure.is_leaf)  # So its loops aren't moved to yet another function.
    w.block(procedure.body)
    return w.finish()


def write_reserve(w: FunctionWriter, item: Reserve) -> None:
    code, let, memory, tape = w.code, w.code.let, w.memory, item.tape
    assert tape.length is not None
    last, rows = w.registers.index(item.last).name, memory.load(tape.length, (), ()).name
    row_bytes, most = tape.nbytes % 2**63, 2**62 // max(tape.nbytes, 1)
    with w.when(let(f"icmp sge i64 {last}, {rows}"), rare=True):
        # A copy is exact, or copying would grow it for ever.
        spare = 1 if item.source else let(f"add i64 {let(f'ashr i64 {last}, 1')}, 4")
        fits = let(f"icmp ult i64 {last}, {most // 2}")
        count = let(f"select i1 {fits}, i64 {let(f'add i64 {last}, {spare}')}, i64 {most}")
        size, used = (let(f"mul i64 {n}, {row_bytes}") for n in (count, rows))
        slot = w.tape_slot(tape)
        never_zero = let(f"or i64 {size}, 1")
        pointer = code.call("ptr", "ix_tape", ["ptr %frame", f"i64 {slot}", f"i64 {never_zero}"])
        with w.when(let(f"icmp eq ptr {pointer}, null"), rare=True):
            w.leave()
        fresh = let(f"getelementptr i8, ptr {pointer}, i64 {used}")
        added = let(f"sub i64 {size}, {used}")
        arguments = [f"ptr {fresh}", "i8 0", f"i64 {added}", "i1 false"]
        code.call("void", "llvm.memset.p0.i64", arguments)
        code.do(f"store ptr {pointer}, ptr {memory.places[tape].pointer}")
        memory.store(tape.length, (), (), Operand(count, INT64))
    if item.source is not None:
        size = let(f"mul i64 {let(f'add i64 {last}, 1')}, {row_bytes}")
        w.copy_bytes(memory.base(tape), memory.base(item.source), size)
