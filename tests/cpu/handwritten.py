"""Small LLVM modules, written by hand, that drive the native runtime."""

import math
from functools import cache

import numpy as np

from indicial.backends.cpu.runtime import (
    ArrayParameter,
    Library,
    Result,
    entry,
)

F64, I64 = np.dtype("float64"), np.dtype("int64")
INTEGER = ArrayParameter(I64, ())

DECLARATIONS = """
declare void @ix_parallel(ptr, ptr, i64)
declare void @ix_fail(ptr, i64, i64)
declare void @ix_poll(ptr)
declare ptr @ix_tape(ptr, i64, i64)
declare ptr @memcpy(ptr, ptr, i64)
declare ptr @memset(ptr, i32, i64)
declare i64 @pthread_self()
"""


def module(body, buffers=0, task=""):
    """`body` and `task` see `%frame` and the buffers `%b0`, `%b1` …, and `task` sees `%task`."""
    unpack = "".join(
        f"%p{n} = getelementptr ptr, ptr %buffers, i64 {n}\n%b{n} = load ptr, ptr %p{n}\n"
        for n in range(buffers)
    )
    return f"""{DECLARATIONS}
    define internal void @task(ptr %environment, i64 %task) {{
        %frame = load ptr, ptr %environment
        %second = getelementptr ptr, ptr %environment, i64 1
        %buffers = load ptr, ptr %second
        {unpack} {task}
        ret void
    }}
    define void @main(ptr %frame, ptr %buffers) {{
    entry:
        %environment = alloca [2 x ptr]
        %second = getelementptr ptr, ptr %environment, i64 1
        store ptr %frame, ptr %environment
        store ptr %buffers, ptr %second
        {unpack} {body}
        ret void
    }}"""


library = cache(Library)


def native(source, parameters=(), results=(), constants=(), **options):
    options = {"scratch_bytes": 0, "tapes": 0, "threads": 1, "long_running": False} | options
    options.setdefault("fail", IndexError)
    loaded = library(source) if isinstance(source, str) else source
    return entry(loaded, parameters, constants, results, **options)


def copier(dtype, shape, **options):
    size = math.prod(shape) * dtype.itemsize
    source = module(f"call ptr @memcpy(ptr %b1, ptr %b0, i64 {size})", 2)
    return native(source, [ArrayParameter(dtype, shape)], [Result(dtype, shape)], **options)


def failer(**options):
    """Takes a detail, and fails with it unless it is 0."""
    body = """
        %detail = load i64, ptr %b0
        %fine = icmp eq i64 %detail, 0
        br i1 %fine, label %done, label %fail
    fail:
        call void @ix_fail(ptr %frame, i64 7, i64 %detail)
        call void @ix_fail(ptr %frame, i64 8, i64 -1)
        br label %done
    done:"""
    results = [Result(F64, (100,)), Result(F64, ())]
    return native(module(body, 1), [INTEGER], results, **options)


def counter(tasks, rounds, **options):
    """Adds 1 to `counts[task]` in each task of each round."""
    task = """
        %count = getelementptr i64, ptr %b0, i64 %task
        atomicrmw add ptr %count, i64 1 monotonic"""
    body = f"""
        br label %round
    round:
        %done = phi i64 [0, %entry], [%next, %round]
        call void @ix_parallel(ptr @task, ptr %environment, i64 {tasks})
        %next = add i64 %done, 1
        %more = icmp slt i64 %next, {rounds}
        br i1 %more, label %round, label %end
    end:"""
    counts = ArrayParameter(I64, (tasks + 1,), written=True)
    return native(module(body, 1, task), [counts], **options)


def team(size, then="", **options):
    """Gives the thread of each task. Tasks wait for each other, so too few threads hang."""
    task = f"""
        %thread = call i64 @pthread_self()
        %slot = getelementptr i64, ptr %b0, i64 %task
        store i64 %thread, ptr %slot
        atomicrmw add ptr %b1, i64 1 seq_cst
        br label %wait
    wait:
        %arrived = load atomic i64, ptr %b1 acquire, align 8
        %all = icmp eq i64 %arrived, {size}
        br i1 %all, label %met, label %wait
    met:
        {then}"""
    body = f"""
        store i64 0, ptr %b1
        call void @ix_parallel(ptr @task, ptr %environment, i64 {size})"""
    results = [Result(I64, (size,)), Result(I64, ())]
    return native(module(body, 2, task), [], results, threads=size, **options)


UNTIL_STOPPED = """
        br label %endless
    endless:
        call void @ix_poll(ptr %frame)
        %status = load atomic i64, ptr %frame monotonic, align 8
        %go = icmp eq i64 %status, 0
        br i1 %go, label %endless, label %stopped
    stopped:"""
WORKERS_UNTIL_STOPPED = f"""
        %caller = icmp eq i64 %task, 0
        br i1 %caller, label %stopped, label %worker
    worker:
        {UNTIL_STOPPED}"""


def toucher(**options):
    """Takes the bytes to write in the arena and in a tape, and gives the arena's address."""
    body = """
        %field = getelementptr i8, ptr %frame, i64 16
        %arena = load ptr, ptr %field
        store ptr %arena, ptr %b2
        %in_arena = load i64, ptr %b0
        call ptr @memset(ptr %arena, i32 1, i64 %in_arena)
        %in_tape = load i64, ptr %b1
        %tape = call ptr @ix_tape(ptr %frame, i64 0, i64 %in_tape)
        %refused = icmp eq ptr %tape, null
        %length = select i1 %refused, i64 0, i64 %in_tape
        call ptr @memset(ptr %tape, i32 1, i64 %length)"""
    return native(module(body, 3), [INTEGER, INTEGER], [Result(I64, ())], tapes=1, **options)
