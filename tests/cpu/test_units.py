"""A large program, compiled as several texts at once."""

import ctypes
import threading

import numpy as np
from llvmlite.binding import ffi

import indicial as ix
from indicial.backends.cpu import units
from indicial.backends.cpu.runtime import together
from schedule.compiling import Built, close, numbers


def layers(x, *weights):
    for k, w in enumerate(weights):
        x = np.tanh(x @ w) ** (k + 1)
    return np.sort(x), x.sum(0)


def test_the_texts_link_and_threads_can_compile_them_at_once(monkeypatch):
    monkeypatch.setattr(units, "SHARE_INSTRUCTIONS", 50)
    found = {}

    def compile_and_run(width):
        args = numbers(300, 20), numbers(20, width), numbers(width, 24)
        built = Built(layers, *args, machine="avx512")
        texts, _ = units.separate(built.compiled.program.module, 3)
        found[width] = len(texts), built.run(), layers(*args)

    threads = [threading.Thread(target=compile_and_run, args=(width,)) for width in (30, 31)]
    for action in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            action(thread)
    for width in (30, 31):
        assert found[width][0] == 3
        close(*found[width][1:])


def test_a_small_program_is_one_text():
    module = Built(ix.sin, numbers(8)).compiled.program.module
    assert units.separate(module, 8) == ([str(module)], "")


def test_llvmlite_still_has_the_code_generator_that_threads_call():
    """If not, `backends/cpu/runtime/together.py` must learn its new form."""
    generator = getattr(ffi.lib._lib, together.GENERATOR)
    complaint = ctypes.POINTER(ctypes.c_char_p)
    expected = [ffi.LLVMTargetMachineRef, ffi.LLVMModuleRef, ctypes.c_int, complaint]
    assert (list(generator.argtypes), generator.restype) == (expected, ffi.LLVMMemoryBufferRef)
