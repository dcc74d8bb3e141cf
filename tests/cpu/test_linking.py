"""Compiling and linking LLVM text."""

import ctypes

import pytest

from cpu.handwritten import (
    F64,
    module,
    native,
)
from indicial.backends.cpu.runtime import (
    FloatParameter,
    Library,
    Result,
    compile_object,
    host,
)
from indicial.backends.cpu.runtime.library import runtime_source


def test_symbols_come_from_libm_and_from_the_caller():
    body = """
        %x = load double, ptr %b0
        %y = call double @cbrt(double %x)
        %z = call double @outside(double %y)
        store double %z, ptr %b1"""
    source = module(body, 2) + "declare double @cbrt(double) declare double @outside(double)"
    callback = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(lambda y: y + 1)
    loaded = Library(source, {"outside": ctypes.cast(callback, ctypes.c_void_p).value})
    assert native(loaded, [FloatParameter()], [Result(F64, ())])(8.0) == (3.0,)


@pytest.mark.parametrize(
    "source",
    [
        "not LLVM",
        "",
        module("%a = add i64 %b, 1\n%b = add i64 %a, 1"),
        module("call void @nowhere()") + "declare void @nowhere()",
    ],
    ids=["syntax", "no main", "invalid", "unresolved"],
)
def test_bad_modules_raise(source):
    with pytest.raises(RuntimeError):
        Library(source)
    assert native(Library(module("")))() == ()


@pytest.mark.parametrize(
    ("triple", "cpu", "magic"),
    [
        ("aarch64-unknown-linux-gnu", "neoverse-n1", b"\x7fELF"),
        ("arm64-apple-macosx13", "apple-m1", b"\xcf\xfa\xed\xfe"),
        ("x86_64-unknown-linux-gnu", "skylake-avx512", b"\x7fELF"),
    ],
)
def test_the_runtime_is_valid_for_other_targets(triple, cpu, magic):
    assert compile_object(runtime_source(triple), triple, cpu, level=0).startswith(magic)


def test_host():
    assert host().vector_bytes in (16, 32, 64) and host().vector_registers in (16, 32)
