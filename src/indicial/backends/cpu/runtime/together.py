"""Compiles several texts at once, on the threads of the pool.

LLVM allows that if each has its own context and target machine, but llvmlite takes one lock for
every call. So the caller holds that lock, and the threads call the code generator's C function.
"""

import ctypes
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from llvmlite.binding import ffi

from indicial.backends import cache as disk_cache
from indicial.backends.cpu.assembly import Module
from indicial.backends.cpu.runtime import frame as frames
from indicial.backends.cpu.runtime import pool
from indicial.backends.cpu.runtime.compiler import (
    CODEGEN_LEVEL,
    LLVM_LOCK,
    object_key,
    prepared,
    target_machine,
)
from indicial.backends.cpu.runtime.processor import host
from indicial.backends.cpu.runtime.routine import WORD, Field, define

GENERATOR = "LLVMPY_TargetMachineEmitToMemory"  # (machine, module, as an object, where to complain)
_PARTS = "generator", "machine", "module", "complaint", "buffer"
_FIELDS = {name: Field(k * WORD, "ptr") for k, name in enumerate(_PARTS)}


class _Job(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_void_p) for name in _PARTS)


def write(module: Module) -> None:
    with define(module, "void", "generate", "ptr", "i64") as f:
        job = f.at(f.arguments[0], f.arguments[1], ctypes.sizeof(_Job))
        generator, machine, source = (f.load(job, _FIELDS[name]) for name in _PARTS[:3])
        arguments = f"{machine}, {source}, i32 1, {f.at(job, _FIELDS['complaint'].offset)}"
        f.store(job, _FIELDS["buffer"], "ptr " + f.let(f"call {generator}({arguments})"))
    with define(module, "void", "ix_generate_all", "ptr", "i64") as f:
        (jobs, count), outer_frame = f.arguments, pool.current_frame(f)
        pool.set_current_frame(f, frames.new(f, count))
        f.invoke("void", "ix_parallel", "ptr @generate", jobs, count)
        pool.set_current_frame(f, outer_frame)


def compile_together(sources: Sequence[str], address_of: Callable[[str], int]) -> list[bytes]:
    """Object code for this processor. `address_of` finds a function of the runtime."""
    keys = [object_key(source, CODEGEN_LEVEL) for source in sources]
    objects = [code for code in map(disk_cache.get, keys) if code is not None]
    if len(objects) < len(keys):
        objects = _generated(sources, address_of("ix_generate_all"))
        for key, code in zip(keys, objects, strict=True):
            disk_cache.put(key, code)
    return objects


def _generated(sources: Sequence[str], generate_all: int) -> list[bytes]:
    jobs, target = (_Job * len(sources))(), (host().triple, host().cpu, host().features)
    with LLVM_LOCK, ExitStack() as modules:
        for k, source in enumerate(sources):
            machine = target_machine(*target, CODEGEN_LEVEL, k)
            module = modules.enter_context(prepared(source, machine, CODEGEN_LEVEL))
            given = getattr(ffi.lib._lib, GENERATOR), machine, module
            jobs[k] = _Job(*(ctypes.cast(x, ctypes.c_void_p) for x in given))
        ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(generate_all)(jobs, len(jobs))
        return list(map(_contents, jobs))


def _contents(job: _Job) -> bytes:
    if not job.buffer:
        raise RuntimeError(ctypes.string_at(job.complaint).decode())
    buffer, lib = ctypes.cast(job.buffer, ffi.LLVMMemoryBufferRef), ffi.lib
    code = ctypes.string_at(lib.LLVMPY_GetBufferStart(buffer), lib.LLVMPY_GetBufferSize(buffer))
    lib.LLVMPY_DisposeMemoryBuffer(buffer)
    return code
