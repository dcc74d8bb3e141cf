"""Runs elementwise operations over arrays, through llvmlite alone."""

import ctypes

import llvmlite.binding as llvm
import numpy as np

from indicial.backends.cpu.assembly import Function, Module, Operand, element_type, vector_type
from indicial.backends.cpu.operations import emit_operation

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()


def host_machine(*, baseline=False):
    """`baseline` is the architecture's oldest CPU, which on x86 has no fused multiply-add."""
    target = llvm.Target.from_default_triple()
    if baseline:
        return target.create_target_machine(opt=2, jit=True)
    cpu, features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    return target.create_target_machine(cpu=cpu, features=features, opt=2, jit=True)


def _stored_type(dtype):
    return "i8" if dtype.kind == "b" else element_type(dtype)


def write_loop(module, name, op, dtypes, result_dtype, lanes):
    """Adds `void name(i64 size, ptr out, ptr in0, ...)`."""
    inputs = "".join(f", ptr %in{n}" for n in range(len(dtypes)))
    code = Function(module, f"define void @{name}(i64 %size, ptr %out{inputs})")
    with code.count(0, "%size", lanes) as i:
        operands = []
        for n, dtype in enumerate(dtypes):
            stored = vector_type(_stored_type(dtype), lanes)
            place = code.let(f"getelementptr {_stored_type(dtype)}, ptr %in{n}, i64 {i}")
            value = code.let(f"load {stored}, ptr {place}, align 1")
            if dtype.kind == "b":
                value = code.let(f"icmp ne {stored} {value}, zeroinitializer")
            operands.append(Operand(value, dtype, lanes))
        result = emit_operation(code, op, operands, result_dtype)
        assert (result.dtype, result.lanes) == (result_dtype, lanes)
        stored, value = vector_type(_stored_type(result_dtype), lanes), result.name
        if result_dtype.kind == "b":
            value = code.let(f"zext {result} to {stored}")
        place = code.let(f"getelementptr {_stored_type(result_dtype)}, ptr %out, i64 {i}")
        code.do(f"store {stored} {value}, ptr {place}, align 1")
    code.do("ret void")
    module.require(name, lambda: str(code))


def parse_and_inline(module, machine):
    parsed = llvm.parse_assembly(str(module))
    parsed.triple, parsed.data_layout = machine.triple, str(machine.target_data)
    parsed.verify()
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.run(parsed, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return parsed


def load(module, *, baseline=False):
    machine = host_machine(baseline=baseline)
    engine = llvm.create_mcjit_compiler(parse_and_inline(module, machine), machine)
    engine.finalize_object()
    return engine


def entry_point(engine, name, array_count):
    signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * array_count)
    return signature(engine.get_function_address(name))


def evaluate(op, arrays, dtype, lane_counts=(1, 3, 8), *, baseline=False):
    """The operation's result, which must have the same bits at every lane count."""
    module, dtype, size = Module(), np.dtype(dtype), len(arrays[0])
    for lanes in lane_counts:
        write_loop(module, f"loop{lanes}", op, [a.dtype for a in arrays], dtype, lanes)
    engine = load(module, baseline=baseline)
    padded = [np.concatenate([a, np.zeros(max(lane_counts), a.dtype)]) for a in arrays]
    results = []
    for lanes in lane_counts:
        out = np.zeros(len(padded[0]), dtype)
        loop = entry_point(engine, f"loop{lanes}", 1 + len(arrays))
        loop(size, *(a.ctypes.data for a in [out, *padded]))
        results.append(out[:size])
    for result in results[1:]:
        assert_same_bits(result, results[0])
    return results[0]


def assert_same_bits(actual, expected):
    """Tells 0.0 from -0.0, but not one NaN from another."""
    assert actual.dtype == expected.dtype
    bits = f"u{actual.itemsize}"
    with np.errstate(invalid="ignore"):
        both_nan = np.isnan(actual) & np.isnan(expected)
    wrong = np.flatnonzero((actual.view(bits) != expected.view(bits)) & ~both_nan)[:5]
    assert not wrong.size, f"at {wrong}: got {actual[wrong]}, expected {expected[wrong]}"


def edge_values(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        small = [0, 1, 2, 3, 5, 7, 8, 31, 63, 100, info.bits - 1, info.bits, info.bits + 1]
        values = [*small, *(-n for n in small), info.min, info.min + 1, info.max - 1, info.max]
        return np.array(sorted({n for n in values if info.min <= n <= info.max}), dtype)
    info = np.finfo(dtype)
    extremes = [info.smallest_subnormal, info.smallest_normal, info.max, np.inf, np.nan]
    positive = np.array([0, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 7, 1e4, 1e20, *extremes], dtype)
    return np.concatenate([positive, -positive])


def all_combinations(values, count):
    return [grid.ravel() for grid in np.meshgrid(*[values] * count)]


def random_bits(rng, dtype, size):
    """Every bit pattern is as likely as any other, so floats span all magnitudes."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(size) < 0.5
    return np.frombuffer(rng.bytes(size * dtype.itemsize), dtype)
