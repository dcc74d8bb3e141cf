"""Derivatives where a root, a kink or a pole meets a zero. The right values are worked by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import indicial as ix

norm = np.linalg.norm
FIRST = {"reverse": ix.jacrev, "forward": ix.jacfwd}
SECOND = {f"{a} over {b}": lambda f, a=a, b=b: FIRST[a](FIRST[b](f)) for a in FIRST for b in FIRST}
RUNS = {"eager": lambda f: f, "jit": ix.jit}
ORIGIN, EYE, SQUARES = np.zeros(2), np.eye(2), np.arange(17.0) ** 2


def every_way(modes, f, x):
    return [run(mode(f))(x) for mode in modes.values() for run in RUNS.values()]


def right_or_not_finite(got, expected):
    assert_allclose(np.where(np.isfinite(got), got, expected), expected, atol=1e-12)


def matern(r):
    return (1 + r) * np.exp(-r)


def with_forward_rule(function, slope):
    ruled = ix.custom_jvp(function)
    ruled.defjvps(lambda t, y, x: t * slope(x))
    return ruled


def roots_by_loop(x):
    roots = np.zeros(100)
    for i in range(100):
        roots[i] = np.sqrt(x * (i == 7))
    return roots


def sine_of_root(x):
    return np.sin(np.sqrt(x))


ruled_cos = with_forward_rule(np.cos, lambda x: -np.sin(x))
ruled_root = with_forward_rule(np.sqrt, lambda x: 0.5 / ix.sqrt(x))
flattened_root = with_forward_rule(np.sqrt, lambda x: np.where(x > 0, 0.5 / ix.sqrt(x), 0))

EXACT_SLOPES = {
    "cube root of a cube": (lambda x: np.cbrt(x**3) + np.cbrt(-8 * x * x * x), 0.0, -1),
    "roots of other powers": (lambda x: np.cbrt(x**5) + np.sqrt(x**3) + (x**4) ** 0.25, 0.0, 0),
    "a 3-norm": (lambda x: np.sum(abs(x) ** 3) ** (1 / 3), ORIGIN, [0, 0]),
    "a masked cube": (lambda x: np.cbrt(np.where(x > 0, x**3, 0)), 0.0, 0),
    "a rule that is flat on purpose": (lambda x: np.cos(flattened_root(x)), 0.0, 0),
    "a masked rule": (lambda x: np.where(x > 0, np.cos(ruled_cos(ruled_root(x))), 1), 0.0, 0),
    "a root that a partition drops": (
        lambda x: np.partition(np.sqrt(x + SQUARES), 8)[8] ** 2,
        0.0,
        1,
    ),
    "square of a root": (lambda x: np.sqrt(x) ** 2, 0.0, 1),
    "two equal roots": (lambda x: np.sqrt(x) * np.sqrt(x), 0.0, 1),
    "half power": (lambda x: (x**0.5) ** 2.0, 0.0, 1),
    "cube of a root": (lambda x: np.sqrt(x) ** 3, 0.0, 0),
    "cube of a cube root": (lambda x: np.cbrt(x) ** 3, 0.0, 1),
    "through a view": (lambda x: np.sum(np.sqrt(x)[::-1] ** 2), ORIGIN, [1, 1]),
    "root times its argument": (lambda x: x * np.sqrt(x), 0.0, 0),
    "a loss on that": (lambda x: (x * np.sqrt(x) - 1) ** 2, 0.0, 0),
    "a zero weight": (lambda x: np.cos(np.sqrt(x)) @ np.array([0.0, 0]), ORIGIN, [0, 0]),
    "an element not read": (lambda x: np.cos(np.sqrt(x))[1] ** 2 * 0 + x[0], ORIGIN, [1, 0]),
    "where": (lambda x: np.where(x > 0, np.cos(np.sqrt(x)), 1.0) ** 2, 0.0, 0),
    "cond": (lambda x: ix.cond(x > 0, np.cos, lambda r: 1.0, np.sqrt(x)), 0.0, 0),
    "clamped": (lambda x: np.cos(np.sqrt(np.maximum(x, 0))), -1.0, 0),
    "floored": (lambda x: np.cos(np.maximum(np.sqrt(x), 0.5)), 0.0, 0),
    "overflow is no pole": (lambda x: 1 / (1 + np.exp(-x)), -1000.0, 0),
    "a row of poles that isn't read": (
        lambda p: np.exp(np.log(p) @ np.ones((2, 2)))[1, 0],
        np.tri(2),
        [[0, 0], [1, 1]],
    ),
    "relu": (lambda x: ix.nn.relu(x).sum(), np.array([np.nan, -1, 0, np.inf]), [np.nan, 0, 0, 1]),
    "nor is a mask": (lambda x: np.exp(np.log(x) - np.inf), 2.0, 0),
    "a function of a length": (lambda w: np.cos(norm(w)), ORIGIN, [0, 0]),
    "a plain root": (lambda x: 2 * np.sqrt(x), 0.0, np.inf),
}


@pytest.mark.parametrize("name", EXACT_SLOPES)
def test_slopes_that_must_be_right(name):
    f, x, expected = EXACT_SLOPES[name]
    for got in every_way(FIRST, f, x):
        assert_array_equal(got, expected)


HIDDEN_SLOPES = {
    "a sum of cubes": (lambda x: np.cbrt(np.sum(x**3)), ORIGIN, [1, 1]),
    "a cube left by cancelling": (lambda x: np.cbrt(6 * (x - np.sin(x))), 0.0, 1),
    "a third power of a cube": (lambda x: np.sin(x * x * np.tan(x)) ** (1 / 3), 0.0, 1),
    "a cube of a sum": (
        lambda x: np.cbrt((2 * x[0] + x[1]) * (2 * x[0] + x[1]) ** 2),
        ORIGIN,
        [2, 1],
    ),
    "fractional powers": (
        lambda x: (x[0] ** 1.5 + x[1] * np.sqrt(x[1])) ** (2 / 3),
        ORIGIN,
        [1, 1],
    ),
    "a traced exponent": (lambda x: np.cbrt(x[0] ** (3 + x[1])), ORIGIN, [1, 0]),
    "a root by logarithm": (lambda x: np.exp(np.log(x**3) / 3), 0.0, 1),
    "a median": (lambda x: np.cos(np.median(np.sqrt(x + 0 * SQUARES))), 0.0, -0.5),
    "a solution": (lambda x: np.sum(np.linalg.solve(EYE, np.sqrt(x)) ** 2), ORIGIN, [1, 1]),
    "a determinant": (lambda x: np.linalg.det(np.sqrt(x) * EYE), 0.0, 1),
    "exp of slogdet": (lambda x: np.exp(np.linalg.slogdet(EYE * x)[1]), np.eye(2)[1], [1, 0]),
    "a weighted mean": (lambda p: np.exp(np.log(p) @ np.ones(2)), np.eye(2)[1], [1, 0]),
    "monomials by a matrix product": (
        lambda p: np.exp(np.log(p) @ np.ones((2, 2))).sum(),
        1 - EYE / [1, 2],
        [[2, 0], [1, 2]],
    ),
    "into a rule": (lambda x: ruled_cos(np.sqrt(x)), 0.0, -0.5),
    "out of a rule": (lambda x: np.cos(ruled_root(x)), 0.0, -0.5),
    "two layers and a product": (lambda x: np.sum((EYE @ sine_of_root(x * EYE)) ** 2), 0.0, 2),
    "two layers and a call": (lambda x: ix.jit(sine_of_root)(x) ** 2, 0.0, 1),
    "two layers and a branch": (lambda x: ix.cond(x < 1, sine_of_root, np.sin, x) ** 2, 0.0, 1),
    "a pole in a carry": (lambda x: ix.fori_loop(0, 2, lambda t, r: 1 / r, x), np.float64(0), 1),
    "an array that a loop fills": (lambda x: np.cos(roots_by_loop(x)).sum(), 0.0, -0.5),
    "cosine": (lambda x: np.cos(np.sqrt(x)), 0.0, -0.5),
    "terms that cancel": (lambda x: matern(np.sqrt(x)), 0.0, -0.5),
    "two layers": (lambda x: np.sin(np.sqrt(x)) ** 2, 0.0, 1),
    "unequal roots": (lambda x: np.sqrt(x) * np.sqrt(4 * x), 0.0, 2),
    "a fourth root": (lambda x: (x**0.25) ** 4, 0.0, 1),
    "after a sum": (lambda x: np.sum(np.sqrt(x)) ** 2, ORIGIN, [1, 1]),
    "after a running sum": (lambda x: np.cumsum(np.sqrt(x))[1] ** 2, ORIGIN, [1, 1]),
    "a dot product": (lambda x: np.sqrt(x) @ np.sqrt(x), ORIGIN, [1, 1]),
    "after a product": (lambda x: np.sum((2 * EYE @ np.sqrt(x)) ** 2), ORIGIN, [4, 4]),
    "after stacking": (lambda x: np.cos(np.stack([np.sqrt(x), x])).sum(), 0.0, -0.5),
    "an angle": (lambda x: np.arccos(x) ** 2, 1.0, -2),
    "exp of log": (lambda x: np.exp(np.log(x)), 0.0, 1),
    "a mixture": (lambda p: ix.logsumexp(np.log(p)), np.array([0.0, 2]), [0.5, 0.5]),
    "a resistor": (lambda x: 1 / (1 / x + 1), 0.0, 1),
    "arctan": (lambda x: np.arctan(1 / x), 0.0, -1),
    "out of a call": (lambda x: np.cos(ix.jit(np.sqrt)(x)), 0.0, -0.5),
    "into a checkpoint": (lambda x: ix.checkpoint(np.cos)(np.sqrt(x)), 0.0, -0.5),
    "out of a build": (lambda x: np.cos(ix.build(lambda i: np.sqrt(x[i])))[0], ORIGIN, [-0.5, 0]),
    "in a branch": (lambda x: ix.cond(x < 1, np.cos, np.sin, np.sqrt(x)), 0.0, -0.5),
    "out of a branch": (lambda x: np.cos(ix.cond(x < 1, np.sqrt, np.sin, x)), 0.0, -0.5),
    "as a carry": (lambda x: ix.fori_loop(0, 1, lambda t, r: np.cos(r), np.sqrt(x)), 0.0, -0.5),
    "out of a loop": (
        lambda x: ix.fori_loop(0, 2, lambda t, r: r + np.sqrt(x), 0.0) ** 2,
        0.0,
        4,
    ),
    "under vmap": (lambda x: ix.vmap(lambda u: np.cos(np.sqrt(u)))(x)[0], ORIGIN, [-0.5, 0]),
}


@pytest.mark.sweep
@pytest.mark.parametrize("name", HIDDEN_SLOPES)
def test_a_slope_behind_zero_times_infinity_is_never_finite_and_wrong(name):
    f, x, expected = HIDDEN_SLOPES[name]
    for got in every_way(FIRST, f, x):
        right_or_not_finite(got, expected)


@pytest.mark.parametrize("run", RUNS)
def test_a_reverse_rule_shows_its_singular_point_unless_that_is_masked(run):
    root = ix.custom_vjp(np.sqrt)
    root.defvjp(lambda x: (np.sqrt(x), np.sqrt(x)), lambda y, slope: (slope / (2 * y),))

    def f(x):
        return np.cos(root(x[0])) + np.where(x[1] > 0, np.cos(root(x[1])), 1)

    slopes = RUNS[run](ix.grad(f))(ORIGIN)
    right_or_not_finite(slopes[0], -0.5)
    assert slopes[1] == 0


EXACT_CURVATURES = {
    "roots of powers": (lambda w: np.sum(np.sqrt(w**4) + np.cbrt((w * w) ** 3)), 4 * EYE),
    "norm": (lambda w: norm(w) ** 2, 2 * EYE),
    "abs": (lambda w: np.sum(abs(w) ** 2), 2 * EYE),
    "abs by abs": (lambda w: np.sum(abs(w) * abs(w)), 2 * EYE),
    "hypot": (lambda w: np.hypot(w[0], w[1]) ** 2, 2 * EYE),
    "written out": (lambda w: np.sqrt(np.sum(w * w)) ** 2, 2 * EYE),
    "std": (lambda w: np.std(w) ** 2, EYE - 0.5),
    "cubes": (lambda w: norm(w) ** 3 + np.sum(abs(w) ** 3), 0 * EYE),
    "a penalty with kinks": (lambda w: np.sum(abs(w)) / 2 + w @ w, 2 * EYE),
}


@pytest.mark.parametrize("name", EXACT_CURVATURES)
def test_hessians_at_the_origin_that_must_be_right(name):
    f, expected = EXACT_CURVATURES[name]
    for got in every_way(SECOND, f, ORIGIN):
        assert_allclose(got, expected, atol=1e-15)


HIDDEN_CURVATURES = {
    "a root of a sum of powers": (lambda w: np.sum(np.sqrt(w**4 + w**6)), 2 * EYE),
    "a rotation": (lambda w: np.cos(norm(w)), -EYE),
    "a kernel": (lambda w: matern(np.sqrt(np.sum(w**2))), -EYE),
    "a kernel on a line": (lambda w: np.sum(matern(abs(w))), -EYE),
    "softplus": (lambda w: np.sum(np.maximum(w, 0) + np.log1p(np.exp(-abs(w)))), EYE / 4),
    "scaled": (lambda w: (3 * np.hypot(*w)) ** 2, 18 * EYE),
}


@pytest.mark.parametrize("name", HIDDEN_CURVATURES)
def test_a_hessian_behind_a_kink_is_never_finite_and_wrong(name):
    f, expected = HIDDEN_CURVATURES[name]
    for got in every_way(SECOND, f, ORIGIN):
        right_or_not_finite(got, expected)


@pytest.mark.parametrize(
    "distance", [abs, lambda d: np.sqrt(d * d), lambda d: norm(d[None], axis=0)]
)
def test_the_diagonal_of_a_distance_matrix_adds_nothing_to_two_derivatives(distance):
    def f(x):
        return matern(distance(x[:, None] - x)).sum()

    x, gap = np.array([0.5, 2.0]), 1.5
    for got in every_way(FIRST, f, x):
        assert_allclose(got, 2 * gap * np.exp(-gap) * np.array([1, -1]))
    for got in every_way(SECOND, f, x):
        assert_allclose(got, 2 * (gap - 1) * np.exp(-gap) * (2 * EYE - 1))


def test_a_median_that_is_nan_has_no_finite_gradient():
    assert np.isnan(ix.grad(np.median)(np.array([1, np.nan, 2]))).any()


def scattered_maximum(x):
    best, i = ix.zeros(1), ix.indices("i", 2)
    best[0 * i].accumulate(ix.maximum, x[i])
    return best[0]


@pytest.mark.parametrize(
    "extreme",
    [np.max, np.min, lambda x: np.maximum(*x), lambda x: np.minimum(*x), scattered_maximum],
)
def test_an_extreme_that_is_nan_has_a_slope_that_is_nan(extreme):
    for got in every_way(FIRST, lambda x: extreme(x + np.array([0, np.nan])), np.ones(2)):
        assert np.isnan(got).all()


@pytest.mark.parametrize("way", [ix.grad, ix.jacfwd])
@pytest.mark.parametrize(("pick", "count", "rest"), [(np.sum, 2, 3.0), (lambda y: y[1], 1, 2.0)])
def test_a_scalars_power_may_spread_over_an_array_under_a_root(way, pick, count, rest):
    def f(s, m):
        return np.cbrt(pick(s * np.cos(s) + m))

    s, m = 0.7, np.array([1.0, 2.0])
    inner, slope = count * s * np.cos(s) + rest, count * (np.cos(s) - s * np.sin(s))
    assert np.isclose(ix.jit(way(f))(s, m), slope * inner ** (-2 / 3) / 3)


def softmax(x, peak):
    weights = np.exp((x - peak) / 2)
    return weights / weights.sum(-1, keepdims=True)


@pytest.mark.parametrize(
    ("layer", "may_be_singular"),
    [
        (lambda x: softmax(x, x.max(-1, keepdims=True)), False),
        (lambda x: softmax(x, x.max(0, keepdims=True)), True),
        (lambda x: softmax(x, x.max(-1)), True),
        (lambda x: softmax(x, np.sin(x).max(-1, keepdims=True)), True),
        (lambda x: x / np.sqrt(x.var(-1, keepdims=True) + 1e-5), False),
        (lambda x: x / np.sqrt(x.var(-1, keepdims=True)), True),
        (lambda x: x / np.maximum(x.sum(), 1e-9), False),
        (ix.nn.softmax, False),
        (ix.nn.log_softmax, False),
    ],
)
def test_a_normalisation_that_cannot_divide_by_zero_is_not_watched(layer, may_be_singular):
    program = ix.trace(ix.grad(lambda x: np.sum(np.tanh(layer(x)))), EYE).simplify()
    assert (", nan, " in str(program)) == may_be_singular
