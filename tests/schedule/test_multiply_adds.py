"""Equal products cancel, as they do in NumPy, and matrix products still fuse multiply-adds."""

import numpy as np
import pytest

import indicial as ix
from cuda import running
from cuda.conftest import emulator  # noqa: F401
from schedule.compiling import Built, numbers

A, B = numbers(37, 3), numbers(37, 3, seed=1)
LEVI_CIVITA = np.cross(np.eye(3)[:, None], np.eye(3))


def differences_of_equal_products(a, b, c, d, square, lengths, r):
    """`c` is `a` and `d` is `b`, though no compiler can know it."""
    stored = a * b
    return {
        "two products": a * b - c * d,
        "a negative factor": a * b + (-c) * d,
        "a scalar, which is hoisted": np.sqrt(r**2 - (0 * a + r) ** 2),
        "stored": (stored - c * d)[::-1] * stored,
        "passed in": a * a - square,
        "a discriminant": (2 * a) ** 2 - 4 * c * a,
        "a cross product": np.cross(a, 2 * c),
        "its symbol": np.sum(LEVI_CIVITA * (a[:, None, :, None] * c[:, None, None]), (2, 3)),
        "signed terms": np.sum(np.stack([a, -c], -1) * np.stack([b, d], -1), axis=-1),
        "a short dot product": np.einsum("ik,ik->i", a[:, :2], c[:, 1::-1] * [1, -1]),
        "two squares": np.sum(a[:, :2] ** 2, axis=1) - lengths,
        "a root": np.polyval(np.stack([1 + 0 * r, 0 * r, -r * r]), 0 * a + r),
    }


def arguments(dtype):
    a, b = A.astype(dtype), B.astype(dtype)
    return a, b, a.copy(), b.copy(), a * a, np.sum(a[:, :2] ** 2, axis=1), np.asarray(0.7, dtype)


def not_zero(results):
    return [name for name, result in results.items() if np.any(result)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_equal_products_cancel(dtype):
    assert not_zero(ix.jit(differences_of_equal_products)(*arguments(dtype))) == []


def test_equal_products_cancel_in_cuda(emulator):  # noqa: F811
    results = running.run(emulator, differences_of_equal_products, *arguments(np.float64))
    assert not_zero(results) == []


@pytest.mark.parametrize(
    ("f", "is_fused"),
    [
        (lambda a, b: a @ b.T, True),
        (lambda a, b: ix.build(lambda i, j: ix.sum(lambda k: a[i, k] * b[j, k])), True),
        (lambda a, b: np.sum((a[:, None] - b) ** 2, axis=-1), True),
        (lambda a, b: a * b + a, False),
        (lambda a, b: np.sum(a * b), False),
        (lambda a, b: np.sum(a * a, axis=1), False),
        (ix.grad(lambda a, b: np.sum(a[0] * b * b[::-1])), False),
    ],
)
def test_both_back_ends_fuse_only_matrix_products_and_tables_of_squares(f, is_fused):
    a, b = numbers(2, 32, 16)
    assert ("fmuladd" in ix.explain(f, a, b).source) == is_fused
    assert ("fma(" in running.compiled(f, a, b).source) == is_fused


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_constant_factors_are_merged_only_where_the_bits_stay(dtype):
    limits = np.finfo(dtype)
    ends = [limits.smallest_subnormal * k for k in (1, 3, 7)], limits.max / np.array([2, 7, 13])
    x = np.concatenate([*ends, limits.smallest_normal * numbers(40), numbers(40)]).astype(dtype)
    pairs = [(3, 4), (-4, 3), (3, 7), (1.3, 4), (4, 0.25), (0.5, 2), (0.5, 0.5), (2, 1.3)]
    f = lambda x: tuple(x * a * b for a, b in pairs)
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(Built(f, x).run(), f(x), strict=True)
