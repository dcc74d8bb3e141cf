"""Loads generated modules, and once a process the runtime that they call."""

import ctypes
import os
import threading
from collections.abc import Mapping, Sequence
from functools import cache
from types import MappingProxyType

from indicial.backends.cpu.assembly import Module
from indicial.backends.cpu.runtime import blocks, call, callback, frame, pool, stepping, together
from indicial.backends.cpu.runtime.capsules import numpy_api
from indicial.backends.cpu.runtime.compiler import LLVM_LOCK, QUICK_LEVEL, compile_for_host
from indicial.backends.cpu.runtime.loader import Loaded
from indicial.backends.cpu.runtime.processor import host
from indicial.ir.types import NDArray

_SERVICES = ("ix_parallel", "ix_fail", "ix_poll", "ix_tape", "ix_callback")
_METHODS = ("ix_call", "ix_steps", "ix_first_of")
_HOUSEKEEPING = ("ix_prepare_pool", "ix_forget_workers", "ix_generate_all")


class Library:
    """A module in one or more texts, compiled for this processor and loaded until it is dropped.

    The module may call libc, libm, the runtime's `ix_*` functions, and `symbols`, which maps names
    to addresses, or to arrays that it keeps alive. Invalid text or a missing symbol raises
    `RuntimeError`. `unoptimised` is a second module, which is compiled quickly and linked to it.
    """

    def __init__(
        self,
        source: str | Sequence[str],
        symbols: Mapping[str, int | NDArray] = MappingProxyType({}),
        unoptimised: str = "",
    ) -> None:
        self._symbols = symbols
        addresses = {name: runtime().address(name) for name in _SERVICES}
        addresses |= {k: x if isinstance(x, int) else x.ctypes.data for k, x in symbols.items()}
        texts = [source] if isinstance(source, str) else source
        if len(texts) > 1:
            objects = together.compile_together(texts, runtime().address)
        else:
            objects = [compile_for_host(texts[0])]
        if unoptimised:
            objects.append(compile_for_host(unoptimised, QUICK_LEVEL))
        self._loaded = Loaded(objects, addresses, ["main"])
        self.main_address = self._loaded.address("main")


def runtime_source(triple: str) -> str:
    module = Module()
    frame.write(module)
    pool.write(module, triple)
    blocks.write(module)
    call.write(module)
    callback.write(module)
    stepping.write(module)
    together.write(module)
    return str(module)


def runtime() -> Loaded:
    with LLVM_LOCK:  # Racing threads must not each get a pool of their own.
        return _load_runtime()


@cache
def _load_runtime() -> Loaded:
    # Optimising the runtime would triple its share of a first call, to save 10 ns on later ones.
    code = compile_for_host(runtime_source(host().triple), QUICK_LEVEL)
    variables = frame.MAIN_THREAD, blocks.MAX_BYTES_VARIABLE
    exports = *_SERVICES, *_METHODS, *variables, *_HOUSEKEEPING
    api = numpy_api()
    loaded = Loaded([code], {name: api[k] for name, k in call.NUMPY_FUNCTIONS.items()}, exports)
    loaded.keep_for_ever()  # Workers run its code until the process ends.

    if error := ctypes.PYFUNCTYPE(ctypes.c_int)(loaded.address("ix_prepare_pool"))():
        raise OSError(error, os.strerror(error))
    ctypes.c_uint64.from_address(loaded.address(blocks.MAX_BYTES_VARIABLE)).value = blocks.MAX_BYTES
    main_thread = ctypes.c_uint64.from_address(loaded.address(frame.MAIN_THREAD))
    main_thread.value = threading.main_thread().ident or 0
    forget_workers = ctypes.PYFUNCTYPE(None)(loaded.address("ix_forget_workers"))

    def restart_in_child() -> None:
        forget_workers()
        main_thread.value = threading.get_ident()

    os.register_at_fork(after_in_child=restart_in_child)
    return loaded
