"""The thread pool.

`ix_parallel(function, environment, tasks)` runs `function(environment, task)` for every task.
The caller runs task 0 and offers task k to worker k; any further tasks go to whoever is free.
It then takes back the offers that haven't been accepted, so it never waits for a worker that is
asleep, descheduled or lost in a fork. One call holds the pool at a time, and others run serially.
"""

import signal

from indicial.backends.cpu.assembly import Module
from indicial.backends.cpu.runtime import frame as frames
from indicial.backends.cpu.runtime.routine import (
    FALSE,
    INTEGER,
    NULL,
    POINTER,
    TRUE,
    WORD,
    Field,
    Routine,
    Value,
    define,
    variable,
)
from indicial.backends.cpu.runtime.threads import MAX_THREADS

# A worker's mailbox. All that a hot fork and join touches is in its first cache line.
_STATE = Field(0)
_PARKED = Field(8)
_FUNCTION = Field(16, "ptr")
_ENVIRONMENT = Field(24, "ptr")
_SHARED_END = Field(32)  # One past the last task that is offered to nobody, or 0 if there is none.
_OWN_TASK = Field(40)
_CALLERS_CORE = Field(48, "i32")  # Where the caller was when it last took back an offer.
_MUTEX_OFFSET, _CONDITION_OFFSET, _MAILBOX_BYTES = 128, 192, 256

_IDLE, _OFFERED, _RUNNING = range(3)

# How long a waiting thread spins before it yields, and before it sleeps. Only an idle worker on its
# caller's core yields: anywhere else, that could give a busy process a whole time slice.
_YIELD_AFTER_NANOSECONDS = 10_000
_SLEEP_AFTER_NANOSECONDS = 150_000
_DOZE_MICROSECONDS = 50
_SPINS_PER_CLOCK_READ = 64

_STACK_BYTES = 8 << 20
_OPAQUE_BYTES = 128  # Holds a `sigset_t` or a `pthread_attr_t` on every system.

# The `pthread_key_t` under which a thread keeps the frame of the call that it is making.
_FRAME_KEY = "frame_key"


def write(module: Module, triple: str) -> None:
    with define(module, "i32", "ix_prepare_pool") as f:
        f.give(f.invoke("i32", "pthread_key_create", variable(module, _FRAME_KEY), NULL))
    with define(module, "void", "ix_forget_workers") as f:
        for name in ("pool_taken", "workers", "workers_asked_for"):
            f.store(variable(module, name), INTEGER, 0)
    with define(module, "i32", "own_core") as f:
        f.give(f.invoke("i32", "sched_getcpu") if "linux" in triple else "i32 0")
    with define(module, "void", "ix_parallel", "ptr", "ptr", "i64") as f:
        _parallel(f, *f.arguments)
    with define(module, "void", "run_shared_tasks", "ptr", "ptr", "i64") as f:
        _run_shared_tasks(f, *f.arguments)
    with define(module, "i1", "spin_until", "ptr", "i64") as f:
        _spin_until(f, triple, *f.arguments)
    with define(module, "void", "join", "ptr", "ptr") as f:
        _join(f, *f.arguments)
    with define(module, "ptr", "work", "ptr") as f:
        _work(f, *f.arguments)
    with define(module, "void", "start_worker") as f:
        _start_worker(f)


def current_frame(f: Routine) -> str:
    return f.invoke("ptr", "pthread_getspecific", f.load(variable(f.module, _FRAME_KEY)))


def set_current_frame(f: Routine, frame: str) -> None:
    f.invoke("i32", "pthread_setspecific", f.load(variable(f.module, _FRAME_KEY)), frame)


def _mailbox_slot(f: Routine, worker: Value) -> str:
    return f.at(variable(f.module, "mailboxes", MAX_THREADS), worker, WORD)


def _parallel(f: Routine, function: str, environment: str, tasks: str) -> None:
    taken, asked_for = variable(f.module, "pool_taken"), variable(f.module, "workers_asked_for")
    frame = current_frame(f)
    threads = f.load(frame, frames.THREADS)
    wanted = f.minimum(threads, tasks)
    with f.provided(f.test(wanted, "sgt", 1)), f.provided(f.replace(taken, INTEGER, 0, 1)):
        # Counting requests means that a worker which the system refuses isn't asked for again.
        with f.each(f.load(asked_for), f.compute("sub", threads, 1)) as worker:
            f.invoke("void", "start_worker")
            f.store(asked_for, INTEGER, f.compute("add", worker, 1))
        available = f.compute("add", f.load(variable(f.module, "workers")), 1)
        _fork_and_join(f, frame, function, environment, tasks, f.minimum(wanted, available))
        f.store(taken, INTEGER, 0, "release")
        f.give()
    with f.each(0, tasks) as task:
        f.invoke_pointer(function, environment, task)


def _fork_and_join(
    f: Routine, frame: str, function: str, environment: str, tasks: str, team: str
) -> None:
    shared_end = f.choose(f.test(tasks, "sgt", team), tasks, 0)
    f.store(variable(f.module, "next_task"), INTEGER, team, "monotonic")
    with f.each(1, team) as worker:
        mailbox = f.load(_mailbox_slot(f, worker), POINTER)
        f.store(mailbox, _FUNCTION, function)
        f.store(mailbox, _ENVIRONMENT, environment)
        f.store(mailbox, _SHARED_END, shared_end)
        f.store(mailbox, _STATE, _OFFERED, "seq_cst")
        _wake(f, mailbox)
    f.invoke_pointer(function, environment, 0)
    f.invoke("void", "run_shared_tasks", function, environment, shared_end)
    with f.each(1, team) as worker:
        mailbox = f.load(_mailbox_slot(f, worker), POINTER)
        with f.provided(f.replace(mailbox, _STATE, _OFFERED, _IDLE)):
            f.store(mailbox, _CALLERS_CORE, f.invoke("i32", "own_core"), "monotonic")
            f.invoke_pointer(function, environment, worker)
    with f.each(1, team) as worker:
        f.invoke("void", "join", f.load(_mailbox_slot(f, worker), POINTER), frame)


def _run_shared_tasks(f: Routine, function: str, environment: str, end: str) -> None:
    f.give_if(f.test(end, "eq", 0))
    with f.for_ever():
        task = f.update("add", variable(f.module, "next_task"), INTEGER, 1)
        f.give_if(f.test(task, "sge", end))
        f.invoke_pointer(function, environment, task)


def _spin_until(f: Routine, triple: str, mailbox: str, state: str) -> None:
    """Tells whether the mailbox came to be in `state` before it was time to sleep."""
    started = f.local()
    f.store(started, INTEGER, 0)
    with f.for_ever():
        with f.each(0, _SPINS_PER_CLOCK_READ):
            f.give_if(f.test(f.load(mailbox, _STATE, "acquire"), "eq", state), TRUE)
            if triple.startswith("x86"):
                f.invoke("void", "llvm.x86.sse2.pause")
            elif triple.startswith(("aarch64", "arm64")):
                f.invoke("void", "llvm.aarch64.hint", "i32 1")  # The `yield` instruction.
        now = f.invoke("i64", "now")
        with f.provided(f.test(f.load(started), "eq", 0)):
            f.store(started, INTEGER, now)
        waited = f.compute("sub", now, f.load(started))
        f.give_if(f.test(waited, "sge", _SLEEP_AFTER_NANOSECONDS), FALSE)
        is_worker = f.test(state, "eq", _OFFERED)
        with f.provided(is_worker), f.provided(f.test(waited, "sgt", _YIELD_AFTER_NANOSECONDS)):
            callers = f.load(mailbox, _CALLERS_CORE, "monotonic")
            with f.provided(f.test(callers, "eq", f.invoke("i32", "own_core"))):
                f.invoke("i32", "sched_yield")


def _join(f: Routine, mailbox: str, frame: str) -> None:
    f.give_if(f.invoke("i1", "spin_until", mailbox, _IDLE))
    with f.for_ever():
        f.invoke("void", "ix_poll", frame)  # The endless loop may be in a worker's task.
        f.invoke("i32", "usleep", f"i32 {_DOZE_MICROSECONDS}")
        f.give_if(f.test(f.load(mailbox, _STATE, "acquire"), "eq", _IDLE))


def _work(f: Routine, mailbox: str) -> None:
    with f.for_ever():
        offered = f.invoke("i1", "spin_until", mailbox, _OFFERED)
        with f.provided(f.test(offered, "eq", FALSE)):
            _park(f, mailbox)
        with f.provided(f.replace(mailbox, _STATE, _OFFERED, _RUNNING)):
            function, environment = f.load(mailbox, _FUNCTION), f.load(mailbox, _ENVIRONMENT)
            shared_end = f.load(mailbox, _SHARED_END)
            f.invoke_pointer(function, environment, f.load(mailbox, _OWN_TASK))
            f.invoke("void", "run_shared_tasks", function, environment, shared_end)
            f.store(mailbox, _STATE, _IDLE, "release")


def _park(f: Routine, mailbox: str) -> None:
    # Each side writes its own flag before it reads the other's, so an offer is never missed.
    # One wait is enough: a worker woken too late should spin, since more offers are likely.
    mutex = f.at(mailbox, _MUTEX_OFFSET)
    f.invoke("i32", "pthread_mutex_lock", mutex)
    f.store(mailbox, _PARKED, 1, "seq_cst")
    with f.provided(f.test(f.load(mailbox, _STATE, "seq_cst"), "ne", _OFFERED)):
        f.invoke("i32", "pthread_cond_wait", f.at(mailbox, _CONDITION_OFFSET), mutex)
    f.store(mailbox, _PARKED, 0, "monotonic")
    f.invoke("i32", "pthread_mutex_unlock", mutex)


def _wake(f: Routine, mailbox: str) -> None:
    with f.provided(f.test(f.load(mailbox, _PARKED, "seq_cst"), "ne", 0)):
        mutex = f.at(mailbox, _MUTEX_OFFSET)
        f.invoke("i32", "pthread_mutex_lock", mutex)
        f.store(mailbox, _PARKED, 0, "monotonic")  # Spares later offers the system call.
        f.invoke("i32", "pthread_mutex_unlock", mutex)
        f.invoke("i32", "pthread_cond_signal", f.at(mailbox, _CONDITION_OFFSET))


def _start_worker(f: Routine) -> None:
    workers = variable(f.module, "workers")
    worker = f.compute("add", f.load(workers), 1)
    mailbox = f.invoke("ptr", "aligned_alloc", _MAILBOX_BYTES, _MAILBOX_BYTES)
    f.give_if(f.test(mailbox, "eq", NULL))
    f.store(mailbox, _STATE, _IDLE)
    f.store(mailbox, _PARKED, 0)
    f.store(mailbox, _OWN_TASK, worker)
    f.store(mailbox, _CALLERS_CORE, f.invoke("i32", "own_core"))
    f.invoke("i32", "pthread_mutex_init", f.at(mailbox, _MUTEX_OFFSET), NULL)
    f.invoke("i32", "pthread_cond_init", f.at(mailbox, _CONDITION_OFFSET), NULL)

    # A thread inherits its signal mask. Signals belong to Python's threads, except for faults.
    blocked, previous, attributes = (f.local(_OPAQUE_BYTES) for _ in range(3))
    f.invoke("i32", "sigfillset", blocked)
    for fault in (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL):
        f.invoke("i32", "sigdelset", blocked, f"i32 {fault.value}")
    set_mask = f"i32 {signal.SIG_SETMASK.value}"
    f.invoke("i32", "pthread_attr_init", attributes)
    f.invoke("i32", "pthread_attr_setstacksize", attributes, _STACK_BYTES)
    f.invoke("i32", "pthread_sigmask", set_mask, blocked, previous)
    error = f.invoke("i32", "pthread_create", f.local(), attributes, "ptr @work", mailbox)
    f.invoke("i32", "pthread_sigmask", set_mask, previous, NULL)
    f.invoke("i32", "pthread_attr_destroy", attributes)

    with f.provided(f.test(error, "ne", "i32 0")):
        f.invoke("void", "free", mailbox)
        f.give()
    f.store(_mailbox_slot(f, worker), POINTER, mailbox)
    f.store(workers, INTEGER, worker)
