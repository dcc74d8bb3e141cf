"""Times matrix products against a core's peak.

    python benchmarks/products.py

They run on one thread, and are timed by its clock.
"""

import ctypes
import time
import timeit
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

import indicial as ix
from indicial.backends.cpu.runtime import Library, host

CHAINS, STEPS = 12, 1_000_000  # Enough independent multiply-adds to fill any processor's pipes.
PRODUCTS = [
    ("ik,kj->ij", np.float32, {"i": 1024, "j": 512, "k": 128}),
    ("ki,kj->ij", np.float32, {"i": 128, "j": 128, "k": 1024}),
    ("bik,bjk->bij", np.float32, {"b": 64, "i": 64, "j": 64, "k": 32}),
    ("bik,bkj->bij", np.float64, {"b": 1000, "i": 10, "j": 10, "k": 10}),
    ("ik,kj->ij", np.float64, {"i": 200, "j": 200, "k": 200}),
    ("ik,kj->ij", np.float64, {"i": 1000, "j": 1100, "k": 1200}),
    ("ki,kj->ij", np.float64, {"i": 1024, "j": 1024, "k": 1024}),
    ("ijab,kjcb->iakc", np.float64, dict.fromkeys("ijkabc", 25)),
]


def least(call):
    call()
    return min(timeit.repeat(call, timer=time.thread_time, number=1, repeat=7))


def peak_bytes_per_second():
    """Of the results of multiply-adds that touch no memory."""
    lanes = host().vector_bytes // 8
    vector, fma = f"<{lanes} x double>", f"llvm.fmuladd.v{lanes}f64"
    lines = [f"declare {vector} @{fma}({vector}, {vector}, {vector})", "define void @main() {"]
    lines += ["entry:", f"%slot = alloca {vector}", f"store {vector} zeroinitializer, ptr %slot"]
    lines += [f"%x{k} = load volatile {vector}, ptr %slot" for k in range(CHAINS + 1)]
    lines += ["br label %loop", "loop:", "%i = phi i64 [0, %entry], [%next, %loop]"]
    lines += [f"%a{k} = phi {vector} [%x{k}, %entry], [%b{k}, %loop]" for k in range(CHAINS)]
    x = f"{vector} %x{CHAINS}"
    lines += [f"%b{k} = call {vector} @{fma}({vector} %a{k}, {x}, {x})" for k in range(CHAINS)]
    lines += ["%next = add i64 %i, 1", f"%again = icmp slt i64 %next, {STEPS}"]
    lines += ["br i1 %again, label %loop, label %done", "done:"]
    lines += [f"store volatile {vector} %b{k}, ptr %slot" for k in range(CHAINS)]
    library = Library("\n".join([*lines, "ret void", "}"]))
    return (
        CHAINS * STEPS * host().vector_bytes / least(ctypes.CFUNCTYPE(None)(library.main_address))
    )


def product_row(spec, dtype, sizes, peak):
    rng, operands = np.random.default_rng(0), spec.split("->")[0].split(",")
    a, b = (rng.random([sizes[axis] for axis in axes], dtype) for axes in operands)

    def multiply(a, b):
        if a.ndim > 3:
            return np.einsum(spec, a, b, optimize=True)
        return (a.mT if operands[0][-1] == "i" else a) @ (b.mT if operands[1][-1] == "k" else b)

    compiled = ix.jit(multiply)
    np.testing.assert_allclose(compiled(a, b), multiply(a, b), rtol=1e3 * np.finfo(dtype).eps)
    floor = np.prod([*sizes.values()]) * a.itemsize / peak
    ours, numpys = (least(partial(f, a, b)) for f in (compiled, multiply))
    shape = ", ".join(f"{axis} = {size}" for axis, size in sizes.items())
    figures = f"{1e3 * ours:.2f} | {floor / ours:.0%} | {floor / numpys:.0%}"
    return f"| `{spec}` in {a.dtype} | {shape} | {figures} |"


def main():
    ix.set_num_threads(1)
    peak = peak_bytes_per_second()
    print(f"A core's peak is {2 * peak / 8e9:.1f} GFLOPS in float64, and twice that in float32.\n")
    print("| Product | Sizes | Time, ms | Share of the peak | NumPy's share |")
    print("| --- | --- | ---: | ---: | ---: |")
    with threadpool_limits(1):
        for spec, dtype, sizes in PRODUCTS:
            print(product_row(spec, dtype, sizes, peak))


if __name__ == "__main__":
    main()
