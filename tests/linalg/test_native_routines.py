"""Each routine's machine code, called directly, against NumPy and the routine's own meaning."""

import ctypes

import numpy as np
import pytest

from indicial.backends.cpu.assembly import Module
from indicial.backends.cpu.routines import emit_routine
from indicial.backends.cpu.runtime import Library, compile_object
from indicial.ir.core import type_of
from indicial.primitives.cumulative import cumulative_sum
from indicial.primitives.linalg.determinant import cofactors, determinant, pivoting
from indicial.primitives.linalg.factorisations import cholesky, lower_product, qr
from indicial.primitives.linalg.schur import schur, sylvester
from indicial.primitives.linalg.solvers import lu, solve, solve_triangular
from indicial.primitives.linalg.spectra import eigh, svd
from indicial.primitives.sorting import argsort, largest, sort

GUARD = 0xA5


def emitted(primitive, operands, params):
    module, types = Module(), [type_of(x) for x in operands]
    results = primitive.infer(types, **params)
    routine = emit_routine(module, primitive, types, results, params)
    count = len(operands) + len(results) + 1
    lines = [f"%p{k} = getelementptr ptr, ptr %all, i64 {k}" for k in range(count)]
    lines += [f"%a{k} = load ptr, ptr %p{k}" for k in range(count)]
    lines += [f"call void @{routine.name}({', '.join(f'ptr %a{k}' for k in range(count))})"]
    main = "\n".join(["define void @main(ptr %all) {", *lines, "ret void", "}"])
    return f"{module}\n{main}", routine, results


def native(primitive, *like, **params):
    """The routine as a function, which also checks that it writes only where it may."""
    source, routine, results = emitted(primitive, like, params)
    library = Library(source, routine.symbols)
    sizes = [type_.nbytes for type_ in results] + [routine.scratch_bytes]

    def call(*operands):
        given = [np.array(x, order="C") for x in operands]
        blocks = [np.full(size + 64, GUARD, np.uint8) for size in sizes]
        pointers = np.array([x.ctypes.data for x in given + blocks], np.uintp)
        ctypes.CFUNCTYPE(None, ctypes.c_void_p)(library.main_address)(pointers.ctypes.data)
        assert all((block[-64:] == GUARD).all() for block in blocks)
        assert all(x.tobytes() == y.tobytes() for x, y in zip(given, operands))
        return [block[:-64].view(t.dtype).reshape(t.shape) for block, t in zip(blocks, results)]

    return call


def rows(dtype, n):
    """Random, tied, sorted and constant rows, with each dtype's awkward values."""
    rng = np.random.default_rng(n)
    if np.dtype(dtype).kind == "f":
        spread = rng.normal(size=n).astype(dtype)
        awkward = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-42, -1e-42, 1]
    else:
        lo, hi = np.iinfo(dtype).min, np.iinfo(dtype).max
        spread, awkward = rng.integers(lo, hi, n, dtype, endpoint=True), [lo, hi, 0, 1, hi - 1]
    tied = rng.choice(np.array(awkward, dtype), n)
    mixed = np.where(rng.random(n) < 0.03, tied, spread)
    small = rng.integers(0, 9, n).astype(dtype)
    return spread, tied, mixed, small, np.sort(spread), np.sort(tied)[::-1], np.ones(n, dtype)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "u4", "i8", "u8"])
@pytest.mark.parametrize("n", [1, 5, 43, 3000])
def test_sort_keeps_zeros_in_their_order(dtype, n):
    run = native(sort, np.zeros(n, dtype))
    for x in rows(dtype, n):
        (got,), expected = run(x), x[np.argsort(x, kind="stable")]
        np.testing.assert_array_equal(got, expected, strict=True)
        assert np.array_equal(np.signbit(got[got == 0]), np.signbit(x[x == 0]))


def test_argsort_of_piles_within_piles():
    rng = np.random.default_rng(0)
    run = native(
        argsort, np.zeros(20_000, np.uint64), length=20_000, count=20_000, descending=False
    )
    bits = rng.integers(0, 2**64, 20_000, np.uint64)
    for x in (bits, bits >> rng.integers(0, 64, 20_000, np.uint64), bits & 0x8000_0100_0001_0003):
        assert run(x)[0].tolist() == np.argsort(x, kind="stable").tolist()


def from_largest(x):
    keys = [(True, 0) if v != v else (False, v) for v in x.tolist()]
    return sorted(range(len(x)), key=keys.__getitem__, reverse=True)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i1", "u2", "i8", "u8"])
@pytest.mark.parametrize(("n", "descending"), [(9, True), (40, False), (41, True), (700, False)])
def test_argsort(dtype, n, descending):
    params = {"length": n, "count": n, "descending": descending}
    run = native(argsort, np.zeros(n, dtype), **params)
    for x in rows(dtype, n):
        expected = from_largest(x) if descending else np.argsort(x, kind="stable").tolist()
        assert run(x)[0].tolist() == argsort(x, descending).tolist() == expected


@pytest.mark.parametrize("dtype", ["f4", "f8", "i1", "u8"])
@pytest.mark.parametrize(("n", "k"), [(0, 0), (1, 1), (20, 20), (31, 4), (33, 2), (1001, 10)])
def test_largest(dtype, n, k):
    run = native(largest, np.zeros(n, dtype), length=n, count=k)
    for x in rows(dtype, n):
        assert run(x)[0].tolist() == largest(x, k).tolist() == from_largest(x)[:k]


@pytest.mark.parametrize("dtype", ["f4", "i1", "u8"])
def test_cumulative_sum(dtype):
    x = rows(dtype, 50)[0]
    (forward,), (backward,) = (native(cumulative_sum, x, reverse=r)(x) for r in (False, True))
    np.testing.assert_array_equal(forward, np.cumsum(x, dtype=dtype), strict=True)
    np.testing.assert_array_equal(backward, np.cumsum(x[::-1], dtype=dtype)[::-1], strict=True)


def matrix_cases():
    """Those that are written out, and then those that go to LAPACK."""
    yield from cases_of_size(19, (21, 4))
    with_two_forms = (lu, cholesky, determinant, solve, solve_triangular, qr, svd)
    yield from (case for case in cases_of_size(67, (33, 26)) if case[0] in with_two_forms)
    rng = np.random.default_rng(1)
    lower, side = np.tril(rng.normal(size=(2, 200, 200)) / 20 + np.eye(200))
    for flag in (False, True):
        yield lower_product, [lower, side], {"transposed": flag}
        flags = {"lower": True, "transposed": flag, "unit_diagonal": True, "keeps_zeros": True}
        yield solve_triangular, [lower, side.T if flag else side], flags
    yield svd, [lower[:, :5]], {"vectors": True, "full": False}


def cases_of_size(n, rectangle):
    rng = np.random.default_rng(0)
    a, b, tall = rng.normal(size=(n, n)), rng.normal(size=(n, 19)), rng.normal(size=rectangle)
    b[:, 1] = 0
    positive = a @ a.T + np.eye(n)
    yield lu, [a], {}
    yield cofactors, [a], {}
    yield pivoting, [a], {}
    yield cholesky, [positive], {}
    for flag in (False, True):
        yield determinant, [a], {"logarithm": flag}
        yield eigh, [positive], {"vectors": flag, "triangle": "LU"[flag]}
        yield solve, [a, b, *lu(a)], {"transposed": flag, "keeps_zeros": flag}
        flags = {"lower": flag, "transposed": True, "unit_diagonal": flag, "keeps_zeros": not flag}
        yield solve_triangular, [positive / (n + 1), b], flags
        forms = [np.triu(positive), np.triu(positive)]
        yield sylvester, [*forms, b], {"adjoint": flag, "derivative": flag}
        for x in (tall, tall.T):
            yield qr, [x], {"full": flag}
            yield svd, [x], {"vectors": True, "full": flag}
    yield sylvester, [x * (1 + 2j) for x in (*forms, b)], {"adjoint": True, "derivative": True}
    yield schur, [a[:5, :5] + 1j], {}
    yield svd, [tall], {"vectors": False, "full": False}


@pytest.mark.parametrize(("primitive", "operands", "params"), list(matrix_cases()))
def test_matrix_routines_on_good_and_bad_input(primitive, operands, params):
    run, (a, *others) = native(primitive, *operands, **params), operands
    for x in (a, np.zeros_like(a)):
        with np.errstate(all="ignore"):
            expected = primitive.evaluate([x, *others], **params)
        for actual, wanted in zip(run(x, *others), expected, strict=True):
            np.testing.assert_allclose(actual, wanted, rtol=1e-9, atol=1e-10, strict=True)
    for bad in (np.nan, np.inf):
        for x in (np.where(a > 1, bad, a), np.full_like(a, bad)):
            results = run(x, *others)
            assert primitive not in (eigh, svd) or results[0] != 0


def test_solve_distrusts_its_pivots():
    a, b, options = np.eye(3), np.ones((3, 1)), {"transposed": False, "keeps_zeros": False}
    operands = a, b, a, np.array([-7, 2**30, 5], np.int32)
    np.testing.assert_array_equal(native(solve, *operands, **options)(*operands)[0], b)
    np.testing.assert_array_equal(solve.evaluate(operands, **options)[0], b)


@pytest.mark.parametrize(
    "target", [("aarch64-unknown-linux-gnu", "generic"), ("x86_64-pc-linux-gnu", "skylake-avx512")]
)
def test_selection_compiles_for_other_processors(target):
    source = emitted(largest, [np.zeros(99, "f4")], {"length": 99, "count": 3})[0]
    assert compile_object(source, *target).startswith(b"\x7fELF")
