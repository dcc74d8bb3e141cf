"""Derivatives through `eigh`, `svd` and `qr` where their vectors are arbitrary, or nearly."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import indicial as ix

la = np.linalg
WEIGHTS, DIRECTION = np.random.default_rng(0).normal(size=(2, 4, 4))
GAPS = [0, *np.geomspace(1e-16, 1e-2, 15)]
both_ways = pytest.mark.parametrize("run", [lambda f: f, ix.jit], ids=["eager", "compiled"])


def rotation(seed, n=4):
    """The first is the identity, where ties are exact and so are many zeros."""
    return la.qr(np.random.default_rng(seed).normal(size=(n, n)))[0] if seed else np.eye(n)


def symmetric(values, seed):
    return (rotation(seed) * values) @ rotation(seed).T


def symmetrised(a):
    return (a + a.T) / 2


def differences(f, a, h=1e-4):
    def slope(e):
        return (8 * (f(a + e) - f(a - e)) - f(a + 2 * e) + f(a - 2 * e)) / (12 * h)

    return np.reshape([slope(e) for e in h * np.eye(a.size).reshape(-1, *a.shape)], a.shape)


def assert_right_or_not_finite(got, expected, tolerance=1e-6):
    shown = np.where(np.isfinite(got), got, expected)
    assert_allclose(shown, expected, 0, tolerance * max(np.abs(expected).max(), 1))


def matrix_function(f):
    def weighted(a):
        values, vectors = la.eigh(symmetrised(a))
        return (WEIGHTS * ((vectors * f(values)) @ vectors.T)).sum()

    return weighted


@pytest.mark.sweep
@both_ways
@pytest.mark.parametrize("mode", [ix.grad, ix.jacfwd])
@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-6), ("f4", 2e-2)])
def test_a_matrix_function_is_right_or_not_finite(run, mode, dtype, tolerance):
    gradient = run(mode(matrix_function(np.exp)))
    for seed in range(2):
        for gap in GAPS:
            a = symmetric([0.5, 1, 1 + gap, 2], seed).astype(dtype)
            got, wide = gradient(a), symmetrised(a.astype(float))
            expected = scipy.linalg.expm_frechet(wide, symmetrised(WEIGHTS))[1]
            assert_right_or_not_finite(got, expected, tolerance)
            assert gap < 1e3 * np.sqrt(np.finfo(dtype).eps) / 99 or np.isfinite(got).all()


@pytest.mark.sweep
@both_ways
@pytest.mark.parametrize("f", [np.exp, np.log])
def test_values_and_vectors_may_come_from_separate_calls(run, f):
    def by_eigh(a):
        values, vectors = la.eigvalsh(symmetrised(a)), ix.jit(la.eigh)(symmetrised(a))[1]
        return (WEIGHTS * ((vectors * f(values)) @ vectors.T)).sum()

    def by_svd(a):
        u, _, vt = la.svd(symmetrised(a))
        return (WEIGHTS * (u @ np.diag(f(la.svdvals(symmetrised(a)))) @ vt)).sum()

    exact = {np.exp: scipy.linalg.expm, np.log: scipy.linalg.logm}[f]
    for gradient in (run(ix.grad(by_eigh)), run(ix.grad(by_svd))):
        for a in (np.eye(4), symmetric([0.5, 1, 1, 2], 1), symmetric([0.5, 1, 1.5, 2], 1)):
            expected = differences(lambda a: (WEIGHTS * exact(symmetrised(a))).sum(), a)
            assert_right_or_not_finite(gradient(a), expected)
        assert np.isfinite(gradient(a)).all()


def test_two_spans_stay_finite_side_by_side():
    def alignments(a):
        (u, _, vt), (p, _, qt) = ix.jit(la.svd)(a), la.svd(2 * a)
        return (WEIGHTS * (u @ vt + p @ qt)).sum()

    assert_allclose(ix.grad(alignments)(np.eye(4)), WEIGHTS - WEIGHTS.T, atol=1e-14)


@pytest.mark.parametrize(
    ("f", "a"),
    [(np.log, np.eye(4)), (np.sin, np.zeros((4, 4))), (np.exp, 1e-14 * symmetrised(DIRECTION))],
)
def test_a_matrix_function_that_is_zero_or_flat_across_the_gaps(f, a):
    assert_right_or_not_finite(ix.grad(matrix_function(f))(a), symmetrised(WEIGHTS))


@both_ways
@pytest.mark.parametrize("mode", [ix.grad, ix.jacfwd])
def test_zeros_hide_a_tie_only_if_they_mask_its_values(run, mode):
    def corner(f, a):
        values, vectors = la.eigh(symmetrised(a))
        return (vectors @ np.diag(f(values)) @ vectors.T + (vectors * f(values)) @ vectors.T)[0, 1]

    expected = np.zeros((4, 4))
    expected[0, 1] = expected[1, 0] = 1
    assert_right_or_not_finite(run(mode(lambda a: corner(np.log, a)))(np.eye(4)), expected)
    for f in (lambda w: np.maximum(w - 2, 0), lambda w: np.where(w > 2, 1 / w, 0)):
        masked, a = lambda a: corner(f, a), np.diag([3.0, 1, 1, 1])
        assert_allclose(run(mode(masked))(a), differences(masked, a), atol=1e-8)


def projector(a):
    pair = la.eigh(symmetrised(a))[1][:, 1:3]
    return (WEIGHTS * (pair @ pair.T)).sum()


def lone_pair(a):
    values, vectors = la.eigh(symmetrised(a))
    return values[-1] * (vectors[:, -1] @ WEIGHTS[0]) ** 2


def polar(a):
    u, _, vt = la.svd(a, full_matrices=False)
    return (WEIGHTS[: a.shape[0], : a.shape[1]] * (u @ vt)).sum()


def spread(a):
    return np.exp(la.eigh(symmetrised(a))[0]).sum() + np.log(la.svd(a)[1]).sum()


@pytest.mark.sweep
@both_ways
@pytest.mark.parametrize("f", [projector, lone_pair, polar, spread])
def test_what_does_not_depend_on_the_choice_of_vectors_is_right(run, f):
    gradient = run(ix.grad(f))
    for seed in range(2):
        for gap in GAPS[::3]:
            a = symmetric([0.5, 1, 1 + gap, 2], seed)
            assert_allclose(gradient(a), differences(f, a), atol=1e-6)
            assert_right_or_not_finite(ix.jacfwd(f)(a), differences(f, a))


def rebuilt(a, vectors=lambda a: la.eigh(a)[1]):
    """Off the diagonal, it is 0 for every matrix."""
    v = vectors(s := symmetrised(a))
    return (v.T @ s @ v)[1, 2]


def rebuilt_in_a_loop(a):
    s = symmetrised(a)
    v = la.eigh(s)[1]
    step = lambda k, xs: (s + xs[0] @ xs[0] / 9, v + xs[1] / 2)
    polynomial, multiple = ix.fori_loop(0, 2, step, (np.zeros((4, 4)),) * 2)
    return (multiple.T @ polynomial @ multiple)[1, 2]


def rebuilt_from_a_span(a):
    v = la.eigh(s := symmetrised(a))[1]
    return v[:, 1] @ (v[:, 1:3] @ v[:, 1:3].T @ s) @ v[:, 2]


def rebuilt_past_its_value(a):
    w, v = la.eigh(s := symmetrised(a))
    return (v.T @ (s - w[1] * np.eye(4)) @ v)[1, 2]


def rebuilt_behind_a_zero(a):
    s, v = symmetrised(a), la.eigh(symmetrised(a))[1] * (2 + a[0, 0])
    return (v.T @ (s - np.eye(4)) @ v)[1, 2]


def rebuilt_from_a_pencil(a):
    v = scipy.linalg.eigh(s := symmetrised(a), (2 + a[0, 0]) * np.eye(4))[1]
    return (v.T @ s @ v)[1, 2]


def rebuilt_by_svd(a):
    u, _, vt = la.svd(a)
    return (u.T @ a @ vt.T)[1, 2]


def rebuilt_through_calls(a):
    return rebuilt(a, lambda s: ix.checkpoint(lambda v: -v)(ix.jit(la.eigh)(s)[1]))


@pytest.mark.parametrize(
    ("f", "run"),
    [(f, lambda f: f) for name, f in list(globals().items()) if name.startswith("rebuilt")]
    + [(rebuilt_through_calls, ix.jit)],
)
def test_values_that_are_rebuilt_from_the_vectors_are_in_use(f, run):
    gradient = run(ix.grad(f))
    for a in (np.zeros((4, 4)), np.eye(4), np.diag([-1.0, 0, 0, 2])):
        assert_right_or_not_finite(gradient(a), 0 * a)
    for gap in GAPS[::3]:
        assert_right_or_not_finite(got := gradient(symmetric([0.5, 1, 1 + gap, 2], 1)), 0 * a)
    assert np.isfinite(got).all()


def test_rebuilt_values_in_single_precision():
    for gap in GAPS[8:]:
        a = symmetric([0.5, 1, 1 + gap, 2], 1).astype("f4")
        assert_right_or_not_finite(ix.grad(rebuilt)(a), 0 * a, 2e-2)


@pytest.mark.parametrize("is_full", [False, True])
def test_the_vector_of_a_zero_singular_value_is_not_taken_for_a_span(is_full):
    def f(a):
        u = la.svd(a, full_matrices=is_full)[0][:, :2]
        return (WEIGHTS[:, :2] * (u @ u.T @ a)).sum()

    assert_right_or_not_finite(ix.grad(f)(np.eye(4, 2) * [1, 0]), WEIGHTS[:, :2])


def spans_beside_the_matrix(a):
    """An elastic energy, a projected matrix, and one vector that has a value to itself."""
    (u, _, vt), v = la.svd(a), la.eigh(symmetrised(a))[1]
    rotation = (u * np.array([1, 1, 1, la.det(u @ vt)])) @ vt
    projected = v[:, 1:3] @ v[:, 1:3].T @ a
    return (WEIGHTS * ((a - rotation) ** 2 + projected)).sum() + (a @ v)[0, 0] ** 2


def span_from_a_loop(a):
    v = la.eigh(symmetrised(a))[1]
    add = lambda k, p: p + (np.eye(4) - p) @ np.outer(v[:, k], v[:, k])
    return (WEIGHTS * (ix.fori_loop(1, 3, add, np.zeros((4, 4))) @ a)).sum()


def layers_on_the_leading_vector(a):
    v = scipy.linalg.eigh(symmetrised(a), (2 + a[0, 0]) * np.eye(4))[1]
    return ((a @ v)[:, -1] @ a @ WEIGHTS[0]) ** 2


def shrunk(a):
    u, s, vt = la.svd(a)
    return (WEIGHTS * ((u * np.maximum(s - 1.5 - a[0, 0] / 9, 0)) @ vt)).sum()


@pytest.mark.parametrize(
    ("f", "run"),
    [
        (spans_beside_the_matrix, lambda f: f),
        (span_from_a_loop, lambda f: f),
        (layers_on_the_leading_vector, lambda f: f),
        (shrunk, lambda f: f),
    ],
)
def test_what_is_the_same_for_any_vectors_may_meet_the_matrix(f, run):
    gradient = run(ix.grad(f))
    for seed in range(2):
        a = symmetric([0.5, 1, 1, 2], seed)
        assert_allclose(gradient(a), differences(f, a), atol=1e-6)


@pytest.mark.parametrize("shape", [(4, 3), (3, 4)])
def test_the_polar_factor_of_a_rectangle_with_equal_singular_values(shape):
    a = rotation(1)[: shape[0], : shape[1]]
    assert_allclose(ix.grad(polar)(a), differences(polar, a), atol=1e-8)


@pytest.mark.parametrize("columns", [3, 4])
def test_a_null_space_of_several_dimensions(columns):
    def f(a):
        null = la.svd(a)[0][:, 2:]
        return (WEIGHTS * (null @ null.T)).sum()

    a = DIRECTION[:, :2] @ WEIGHTS[:2, :columns]
    assert_allclose(ix.grad(f)(a), differences(f, a), atol=1e-7)


def test_one_of_two_vectors_that_share_a_value_has_no_derivative():
    for seed in range(3):
        a = symmetric([0.5, 1, 1, 2], seed)
        for vectors in (lambda a: la.eigh(a)[1], lambda a: la.svd(a)[0]):
            for mode in (ix.grad, ix.jacfwd):
                assert not np.isfinite(mode(lambda a: vectors(a)[:, 1] @ WEIGHTS[0])(a)).all()


@pytest.mark.parametrize("values", [[2, 1, 1], [2, 1, 0], [2, 0, 0], [2, 1 + 1e-12, 1]])
def test_an_svd_multiplied_out_is_right_or_not_finite(values):
    def f(a):
        u, s, vt = la.svd(a, full_matrices=False)
        return (WEIGHTS[:, :3] * ((u * s) @ vt)).sum()

    for seed in range(3):
        a = (rotation(seed)[:, :3] * values) @ rotation(2 * seed, 3)
        for mode in (ix.grad, ix.jacfwd):
            assert_right_or_not_finite(mode(f)(a), WEIGHTS[:, :3])


@pytest.mark.sweep
@pytest.mark.parametrize("inner", [ix.grad, ix.jacfwd])
@pytest.mark.parametrize("outer", [ix.grad, ix.jacfwd])
@pytest.mark.parametrize(
    "values", [la.eigvalsh, la.svdvals, lambda a: la.eigh(a)[0], lambda a: la.svd(a[:, :3])[1]]
)
def test_second_derivatives_of_values_are_right_or_not_finite(inner, outer, values):
    swap = np.eye(4)[[1, 0, 3, 2]]
    for a in (np.zeros((4, 4)), np.eye(4), symmetric([0, 0, 1, 2], 1), symmetric([1, 2, 3, 4], 1)):
        for step in (swap, np.diag([1.0, 2, 0, 0]), symmetrised(DIRECTION)):
            got = outer(inner(lambda t: (values(a + t * step) ** 2).sum()))(0.0)
            assert_right_or_not_finite(got, 2 * (values(step) ** 2).sum())
    assert np.isfinite(got)


@both_ways
def test_the_hessian_of_a_lone_value_ignores_ties_among_the_others(run):
    top = lambda a: la.eigvalsh(symmetrised(a))[-1]
    a, step = np.diag([1.0, 1, 1, 3]), symmetrised(DIRECTION)
    for outer in (ix.grad, ix.jacfwd):
        got = run(outer(ix.grad(lambda t: top(a + t * step))))(0.0)
        assert_allclose(got, (step[3, :3] ** 2).sum())


def test_values_alone_stay_finite_through_calls_and_long_stacks():
    stack = np.tile(np.eye(3), (40, 1, 1))
    for decompose in (la.eigh, ix.jit(la.eigh), ix.checkpoint(la.eigh), ix.vmap(la.eigh)):
        f = lambda a: (decompose(a)[0] ** 2).sum()
        assert_allclose(ix.grad(f)(stack), 2 * stack)
        assert_allclose(ix.jit(ix.grad(f))(stack), 2 * stack)


@both_ways
@pytest.mark.parametrize("shape", [(4, 4), (4, 3), (3, 4)])
@pytest.mark.parametrize("factor", [0, 0.3])
def test_qr_has_derivatives_up_to_the_first_dependent_column(run, shape, factor):
    a = DIRECTION[: shape[0], : shape[1]].copy()
    a[:, 1] = factor * a[:, 0]

    def part(k):
        return lambda a: la.qr(a)[0][:, k] @ WEIGHTS[0, : shape[0]] + la.qr(a)[1][k].sum()

    for mode in (ix.grad, ix.jacfwd):
        assert_allclose(run(mode(part(0)))(a), differences(part(0), a), atol=1e-8)
        assert not np.isfinite(mode(part(1))(a)).all()
        product = lambda a: (WEIGHTS[: shape[0], : shape[1]] * np.matmul(*la.qr(a))).sum()
        assert_right_or_not_finite(mode(product)(a), WEIGHTS[: shape[0], : shape[1]])


def test_the_last_column_of_a_square_q_is_fixed_by_the_others():
    a = DIRECTION * [1, 1, 1, 0]
    f = lambda a: sum((WEIGHTS * x).sum() for x in la.qr(a))
    assert_allclose(ix.grad(f)(a), differences(f, a), atol=1e-8)
