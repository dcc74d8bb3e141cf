"""Derivatives of `ix.linalg`, against finite differences of NumPy's own functions."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.linalg

import indicial as ix

REFERENCE = SimpleNamespace(**vars(np.linalg), solve_triangular=scipy.linalg.solve_triangular)
SHIFT = 6 * np.eye(4)
both_ways = pytest.mark.parametrize("run", [lambda f: f, ix.jit], ids=["eager", "compiled"])


def spare_projector(la, a):
    rest = la.svd(a).U[:, a.shape[1] :]
    return rest @ rest.T


CASES = {
    "solve": ((2, 4, 6), lambda la, a: la.solve(a[..., :4] + SHIFT, a[..., 4:])),
    "solve shared": ((2, 4, 4), lambda la, a: la.solve(a[0] + SHIFT, a)),
    "lower": ((4, 4), lambda la, a: la.solve_triangular(a + SHIFT, a[0], lower=True)),
    "unit upper": ((4, 4), lambda la, a: la.solve_triangular(a, a, "T", unit_diagonal=True)),
    "inv": ((4, 4), lambda la, a: la.inv(a + SHIFT)),
    "det 1": ((1, 1), lambda la, a: la.det(a)),
    "det 2": ((2, 2), lambda la, a: la.det(a)),
    "det 3": ((2, 3, 3), lambda la, a: la.det(a)),
    "det 5": ((2, 5, 5), lambda la, a: la.det(a)),
    "slogdet": ((2, 4, 4), lambda la, a: la.slogdet(a + SHIFT)),
    "cholesky": ((2, 4, 4), lambda la, a: la.cholesky(a + SHIFT)),
    "cholesky upper": ((4, 4), lambda la, a: la.cholesky(a + SHIFT, upper=True)),
    "eigh": ((2, 3, 3), lambda la, a: la.eigh(a)),
    "eigvalsh": ((4, 4), lambda la, a: la.eigvalsh(a, "U")),
    "qr tall": ((2, 5, 3), lambda la, a: la.qr(a)),
    "qr wide": ((3, 5), lambda la, a: la.qr(a)),
    "qr complete": ((5, 3), lambda la, a: la.qr(a, "complete")),
    "svd square": ((3, 3), lambda la, a: la.svd(a)),
    "svd tall": ((2, 5, 3), lambda la, a: la.svd(a, False)),
    "svd wide": ((3, 5), lambda la, a: la.svd(a, False)),
    "svd null vector": ((3, 4), lambda la, a: la.svd(a)),
    "svd full": ((5, 2), spare_projector),
    "svdvals": ((3, 5), lambda la, a: la.svdvals(a)),
    "pinv tall": ((5, 3), lambda la, a: la.pinv(a)),
    "pinv wide": ((2, 2, 4), lambda la, a: la.pinv(a)),
    "pinv low rank": ((4, 2), lambda la, a: la.pinv(a @ a[:3].T, rtol=1e-9)),
    "lstsq": ((6, 4), lambda la, a: la.lstsq(a[:, :3], a[:, 3])[:2]),
    "pinv truncated": ((2, 3, 4), lambda la, a: la.pinv(a, 0.6)),
    "lstsq truncated": ((6, 5), lambda la, a: la.lstsq(a[:, :4], a[:, 4], 0.6)[0]),
    "norms": ((3, 4), lambda la, a: tuple(la.norm(a, k) for k in (None, "nuc", 2, 1))),
    "3-norm": ((3, 4), lambda la, a: la.norm(a, 3, axis=0)),
}
COMPILED = ["solve", "lower", "det 5", "cholesky", "eigh", "qr complete", "svd tall", "pinv tall"]


def scalar(function, la):
    """A fixed weighted sum of all that the function returns."""

    def total(a):
        parts = function(la, a)
        parts = parts if isinstance(parts, tuple) else (parts,)
        return sum((np.random.default_rng(1).normal(size=x.shape) * x).sum() for x in parts)

    return total


def difference(f, direction, step):
    def derivative(a):
        near, far = (f(a + k * step * direction) - f(a - k * step * direction) for k in (1, 2))
        return (8 * near - far) / (12 * step)

    return derivative


def forward(f, v):
    return lambda a: ix.jvp(f, (a,), (v,))[1]


def reverse(f, v):
    return lambda a: (ix.grad(f)(a) * v).sum()


def problem(name):
    shape, function = CASES[name]
    a, u, v = np.random.default_rng(0).normal(size=(3, *shape))
    first = difference(scalar(function, REFERENCE), u, 2e-4)
    return scalar(function, ix.linalg), a, u, v, first(a), difference(first, v, 2e-4)(a)


@pytest.mark.parametrize("name", CASES)
def test_both_modes_to_second_order(name):
    f, a, u, v, first, second = problem(name)
    for inner in (forward, reverse):
        np.testing.assert_allclose(inner(f, u)(a), first, rtol=1e-6, atol=1e-8)
        for outer in (forward, reverse):
            np.testing.assert_allclose(outer(inner(f, u), v)(a), second, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", COMPILED)
def test_compiled_gradients(name):
    f, a, u, _, first, _ = problem(name)
    np.testing.assert_allclose((ix.jit(ix.grad(f))(a) * u).sum(), first, rtol=1e-6)


@pytest.mark.parametrize("name", ["solve", "unit upper", "det 5", "eigh", "qr wide", "pinv wide"])
def test_hessians_and_batches(name):
    f, a, u, v, first, second = problem(name)
    hessian = ix.hessian(f)(a).reshape(a.size, a.size)
    np.testing.assert_allclose(u.ravel() @ hessian @ v.ravel(), second, rtol=1e-4)
    np.testing.assert_allclose((ix.vmap(ix.grad(f))(np.stack([v, a]))[1] * u).sum(), first, 1e-6)


def exact_derivative(a, directions):
    """The determinant is linear in each row, so each direction replaces a different one."""
    total = 0
    for rows in itertools.permutations(range(len(a)), len(directions)):
        replaced = a.copy()
        for row, direction in zip(rows, directions):
            replaced[row] = direction[row]
        total += np.linalg.det(replaced)
    return total


def of_rank(n, rank):
    rng = np.random.default_rng(rank)
    return 1.0 * rng.integers(-3, 4, (n, rank)) @ rng.integers(-3, 4, (rank, n))


@pytest.mark.parametrize(
    "a",
    [of_rank(n, rank) for n in (2, 3, 5) for rank in range(n)]
    + [np.diag([0.0, 2, 0, 1, 3, 1, 1, 2]), np.diag([1, 1e-20, 1, 1])],
)
def test_det_at_singular_matrices(a):
    directions, f = np.random.default_rng(0).normal(size=(3, *a.shape)), ix.linalg.det
    for order, mode in enumerate((reverse, reverse, forward), 1):
        f = mode(f, directions[order - 1])
        np.testing.assert_allclose(f(a), exact_derivative(a, directions[:order]), 1e-9, 1e-9)


def test_compiled_det_at_a_singular_matrix():
    a, (u, v) = of_rank(4, 2), np.random.default_rng(0).normal(size=(2, 4, 4))
    actual = ix.jit(forward(reverse(ix.linalg.det, u), v))(a)
    np.testing.assert_allclose(actual, exact_derivative(a, [u, v]), rtol=1e-9)


@pytest.mark.parametrize("order", [None, 1, 3, 0.5, np.inf, "nuc", "fro"])
def test_norms_have_slope_zero_at_zero(order):
    zeros = np.zeros((3, 2) if isinstance(order, str) else 3)
    f = lambda x: ix.linalg.norm(x, order)
    np.testing.assert_array_equal(ix.grad(f)(zeros), zeros)
    assert forward(f, zeros + 1)(zeros) == 0


def test_equal_eigenvalues_do_no_harm_to_what_is_smooth():
    eye, weights = np.eye(3), np.arange(9.0).reshape(3, 3)
    for values in (lambda a: ix.linalg.eigh(a)[0], lambda a: ix.linalg.svd(a)[1]):
        np.testing.assert_allclose(ix.grad(lambda a: (values(a) ** 2).sum())(eye), 2 * eye)
    slopes = ix.grad(lambda a: (ix.linalg.pinv(a) * weights).sum())(eye)
    np.testing.assert_allclose(slopes, -weights)


@both_ways
def test_an_untaken_branch_neither_fails_nor_spoils_a_gradient(run):
    def risky(la, a):
        parts = la.inv(a), la.cholesky(a), la.slogdet(a)[1], la.eigh(a)[1], la.qr(a)[0]
        return (*parts, la.svd(a)[0])

    def guarded(a):
        return ix.cond(a[0, 0] > 0, scalar(risky, ix.linalg), lambda a: a[1, 1], a)

    good, u = np.array([[2.0, 0.3], [0.5, 1.0]]), np.array([[1.0, -2.0], [0.5, 3.0]])
    stack = np.stack([good, np.zeros((2, 2)), np.full((2, 2), np.nan)])
    slopes = run(ix.grad(lambda stack: ix.vmap(guarded)(stack).sum()))(stack)
    expected = difference(scalar(risky, np.linalg), u, 1e-4)(good)
    np.testing.assert_allclose((slopes[0] * u).sum(), expected, rtol=1e-7)
    np.testing.assert_array_equal(slopes[1:], [[[0, 0], [0, 1]]] * 2)


def test_a_solve_inside_a_loop():
    def stepped(a, solve, loop):
        return (loop(0, 3, lambda _, x: solve(a + SHIFT, x), np.ones(4)) ** 2).sum()

    def plain_loop(lower, upper, body, x):
        for t in range(lower, upper):
            x = body(t, x)
        return x

    a, u = np.random.default_rng(0).normal(size=(2, 4, 4))
    slopes = ix.jit(ix.grad(lambda a: stepped(a, ix.linalg.solve, ix.fori_loop)))(a)
    expected = difference(lambda a: stepped(a, np.linalg.solve, plain_loop), u, 1e-4)(a)
    np.testing.assert_allclose((slopes * u).sum(), expected, rtol=1e-7)
