"""The state of one call, and the two ways in which a call ends early.

`ix_fail(frame, code, detail)` records a failure, with a code that isn't 0. The first one wins.
`ix_poll(frame)` runs Python's signal handlers now and then, and sets the status if one raises.
Any thread may call either, and generated code leaves when it sees a nonzero status.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from indicial.backends.cpu.assembly import Module
from indicial.backends.cpu.runtime.routine import NULL, WORD, Field, Routine, define, variable

# Generated code relies on the first three.
STATUS = Field(0)
DETAIL = Field(8)
SCRATCH = Field(16, "ptr")
WORKSPACE = Field(24, "ptr")
THREADS = Field(32)
CALLER = Field(40)
THREAD_STATE = Field(48, "ptr")  # Null while the call holds the GIL.
NEXT_POLL = Field(56)  # In nanoseconds; 0 before the first poll.
ANSWER = Field(64, "ptr")  # The Python function that answers callbacks.
SIZE = 72

INTERRUPTED = -1  # The exception of a signal handler or a callback is pending.
OUT_OF_MEMORY = -2  # The detail is the bytes asked for.
DOUBTED = -3  # The results can't be trusted, and another program must compute them.

MAIN_THREAD = "ix_main_thread"
_POLL_NANOSECONDS = 50_000_000


def write(module: Module) -> None:
    with define(module, "i64", "now") as f:
        seconds, nanoseconds = Field(0), Field(WORD)
        timespec = f.local(2 * WORD)
        f.invoke("i32", "clock_gettime", f"i32 {time.CLOCK_MONOTONIC}", timespec)
        whole = f.compute("mul", f.load(timespec, seconds), 10**9)
        f.give(f.compute("add", whole, f.load(timespec, nanoseconds)))

    with define(module, "void", "ix_fail", "ptr", "i64", "i64") as f:
        frame, code, detail = f.arguments
        with f.provided(f.replace(frame, STATUS, 0, code)):
            f.store(frame, DETAIL, detail)

    with define(module, "void", "ix_poll", "ptr") as f:
        _poll(f, *f.arguments)


def new(f: Routine, threads: str) -> str:
    frame = f.local(SIZE, align=64)
    f.do(f"store [{SIZE} x i8] zeroinitializer, {frame}")
    f.store(frame, THREADS, threads)
    return frame


def _poll(f: Routine, frame: str) -> None:
    # Only the main thread runs handlers. Another would be killed if it asked for the GIL at exit,
    # while workers were still reading its stack.
    thread = f.invoke("i64", "pthread_self")
    f.give_if(f.test(thread, "ne", f.load(frame, CALLER)))
    f.give_if(f.test(thread, "ne", f.load(variable(f.module, MAIN_THREAD, exported=True))))
    now, due = f.invoke("i64", "now"), f.load(frame, NEXT_POLL)
    f.give_if(f.test(now, "slt", due))
    f.store(frame, NEXT_POLL, f.compute("add", now, _POLL_NANOSECONDS))
    f.give_if(f.test(due, "eq", 0))  # Starting the clock here keeps it out of short calls.
    f.give_if(f.test(f.load(frame, STATUS, "monotonic"), "eq", INTERRUPTED))

    with holding_gil(f, frame):
        raised = f.test(f.invoke("i32", "PyErr_CheckSignals"), "ne", "i32 0")
        with f.provided(raised):  # It outranks a failure, so that it isn't lost.
            f.store(frame, STATUS, INTERRUPTED, "monotonic")


@contextmanager
def holding_gil(f: Routine, frame: str) -> Iterator[None]:
    state = f.load(frame, THREAD_STATE)
    released = f.test(state, "ne", NULL)
    with f.provided(released):
        f.invoke("void", "PyEval_RestoreThread", state)
    yield
    with f.provided(released):
        f.invoke("ptr", "PyEval_SaveThread")
