"""Compiles LLVM text to object code."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import llvmlite
import llvmlite.binding as llvm
from llvmlite.binding import ffi

from indicial.backends import cache as disk_cache
from indicial.backends.cpu.runtime.forking import renew_locks_after_fork
from indicial.backends.cpu.runtime.processor import host

# Each is an `add_<name>_pass` of llvmlite. The code generator vectorises and unrolls for itself,
# so LLVM's full pipeline would triple the compile time and gain nothing.
PASSES = ("always_inliner", "sroa", "simplify_cfg", "global_dead_code_eliminate")
CODEGEN_LEVEL = 2
QUICK_LEVEL = 0

# The lock that llvmlite takes for every call, finalisers included. A second lock of our own could
# be taken in the opposite order. Holding it over `fork` hands the child a consistent LLVM.
LLVM_LOCK = ffi.lib._lock
os.register_at_fork(
    before=LLVM_LOCK.__enter__,
    after_in_parent=LLVM_LOCK.__exit__,
    after_in_child=LLVM_LOCK.__exit__,
)
renew_locks_after_fork()


def compile_object(
    source: str, triple: str, cpu: str = "", features: str = "", level: int = CODEGEN_LEVEL
) -> bytes:
    """Object code for any target. Invalid text raises `RuntimeError`."""
    with LLVM_LOCK:
        machine = target_machine(triple, cpu, features, level)
        with prepared(source, machine, level) as module:
            return bytes(machine.emit_object(module))


@contextmanager
def prepared(source: str, machine: Any, level: int) -> Iterator[Any]:
    """A module that is ready for the code generator."""
    # A context never frees its types and constants, so each module has its own.
    with llvm.create_context() as context, llvm.parse_assembly(source, context) as module:
        module.triple = machine.triple
        module.data_layout = str(machine.target_data)
        module.verify()  # Later stages abort the process on invalid code.
        _run_passes(module, machine, level)
        yield module


def compile_for_host(source: str, level: int = CODEGEN_LEVEL) -> bytes:
    """Object code for this processor, from the disk cache if it is there."""
    code = disk_cache.get(key := object_key(source, level))
    if code is None:
        code = compile_object(source, host().triple, host().cpu, host().features, level)
        disk_cache.put(key, code)
    return code


def object_key(source: str, level: int) -> str:
    settings = llvmlite.__version__, llvm.llvm_version_info, PASSES, level
    return disk_cache.make_key(source, host().triple, host().cpu, host().features, repr(settings))


@cache
def target_machine(triple: str, cpu: str, features: str, level: int, thread: int = 0) -> Any:
    """Threads can't share one."""
    if triple.startswith("x86"):
        # In LLVM 22 this pass aborts on a masked access that has folded to a plain one.
        llvm.set_option("indicial", "-x86-disable-avoid-SFB")
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    # The small code model reads vector constants relative to the instruction pointer.
    return llvm.Target.from_triple(triple).create_target_machine(
        cpu, features, opt=level, reloc="pic", codemodel="small"
    )


def _run_passes(module: Any, machine: Any, level: int) -> None:
    manager = llvm.create_new_module_pass_manager()
    try:
        for name in PASSES:
            if level != QUICK_LEVEL or name != "simplify_cfg":  # It would rejoin short blocks.
                getattr(manager, f"add_{name}_pass")()
        with (
            llvm.create_pipeline_tuning_options(speed_level=0) as options,
            llvm.create_pass_builder(machine, options) as builder,
        ):
            manager.run(module, builder)
    finally:
        # `close` leaks the manager, because the class inherits an empty `_dispose` first.
        ffi.lib.LLVMPY_DisposeNewModulePassManger(manager)
        manager.detach()
