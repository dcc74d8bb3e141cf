"""`scipy.special` on traced values: SciPy's values, and mpmath's derivatives."""

import itertools
import pickle

import mpmath as mp
import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose
from scipy import special

import indicial as ix
from indicial.backends.cpu.maths.special import address_of
from indicial.backends.cuda.compiler import Compiled
from indicial.backends.pipeline import Options
from indicial.scipy_rules.special.ufuncs import NATIVE

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def lower_gamma(a, x):
    """Less 1 in the upper tail, where it would round to that."""
    if x < a:
        return mp.gammainc(a, 0, x, regularized=True)
    return -mp.gammainc(a, x, mp.inf, regularized=True)


def lower_beta(a, b, x):
    if x * (a + b) < a:
        return mp.betainc(a, b, 0, x, regularized=True)
    return -mp.betainc(b, a, 0, 1 - x, regularized=True)


def student(df, t):
    density = mp.gamma((df + 1) / 2) / mp.gamma(df / 2) / mp.sqrt(df * mp.pi)
    return t * density * mp.hyp2f1(0.5, (df + 1) / 2, 1.5, -t * t / df)


def faddeeva(z):
    return mp.exp(-z * z) * mp.erfc(-1j * z)


def voigt(x, sigma, gamma):
    return faddeeva(mp.mpc(x, gamma) / sigma / mp.sqrt(2)).real / sigma / mp.sqrt(2 * mp.pi)


def of_order(name, exact, order, points):
    return lambda x: getattr(special, name)(order, x), lambda x: exact(order, x), points


def scaled_i(v, x):
    return mp.besseli(v, x) * mp.exp(-abs(x))


def scaled_k(v, x):
    return mp.besselk(v, x) * mp.exp(x)


# Ours, an exact function that differs from it by a constant at most, and points.
CASES = {
    "j0": (special.j0, lambda x: mp.besselj(0, x), [0, 1e-7, -2.3, 40]),
    "j1": (special.j1, lambda x: mp.besselj(1, x), [0, 1e-7, -2.3, 40]),
    "y0": (special.y0, lambda x: mp.bessely(0, x), [1e-7, 2.3]),
    "y1": (special.y1, lambda x: mp.bessely(1, x), [0.01]),
    "k0": (special.k0, lambda x: mp.besselk(0, x), [1e-7, 300]),
    "k1": (special.k1, lambda x: mp.besselk(1, x), [1e-7, 300]),
    "k0e": (special.k0e, lambda x: scaled_k(0, x), [0.3, 1e7]),
    "k1e": (special.k1e, lambda x: scaled_k(1, x), [0.3, 1e7]),
    "jn": of_order("jn", mp.besselj, 2, [0, 1e-7, -3.1]),
    "jv": of_order("jv", mp.besselj, -1.3, [1e-7, 3.1, 90]),
    "yn": of_order("yn", mp.bessely, 2, [0.7]),
    "yv": of_order("yv", mp.bessely, 0.4, [1e-7, 3.1]),
    "iv": of_order("iv", mp.besseli, 1, [0, -1e-7, 500]),
    "kn": of_order("kn", mp.besselk, 3, [0.2]),
    "kv": of_order("kv", mp.besselk, 1.3, [1e-7, 2, 500]),
    "ive": of_order("ive", scaled_i, 3, [0.2, -29, -31, 1e7]),
    "kve": of_order("kve", scaled_k, 9.5, [0.2, 44, 46, 1e7]),
    "ellipk": (special.ellipk, mp.ellipk, [-1e6, -0.26, 0, 1e-9, 0.24, 0.9, 1 - 1e-9]),
    "ellipkm1": (special.ellipkm1, lambda p: mp.ellipk(1 - p), [1e-9, 1, 3]),
    "ellipe": (special.ellipe, mp.ellipe, [-1e6, -0.26, 0, 1e-9, 0.24, 0.9, 1 - 1e-9]),
    "expi": (special.expi, mp.ei, [-300, 1e-7, 2, 712]),
    "exp1": (special.exp1, mp.e1, [1e-7, 2, 300]),
    "erfi": (special.erfi, mp.erfi, [0, -3]),
    "zeta": (special.zeta, mp.zeta, [-30.5, -4, -0.3, -0.2, 0, 0.5, 1.001, 20]),
    "hurwitz": (special.zeta, mp.zeta, [(1.01, 0.001), (30, 18.5), (2.5, 1e4)]),
    "zeta on the left": of_order("zeta", mp.zeta, 3, [-0.3, -41.7]),
    "polygamma": of_order("polygamma", mp.psi, 2, [-2.3, 1e-4, 3, 1e6]),
    "high polygamma": of_order("polygamma", mp.psi, 25, [-2.3, 3]),
    "lambertw": (
        lambda x: special.lambertw(x).real,
        lambda x: mp.lambertw(x).real,
        [-3, -0.36, -0.051, 0, 1e-9, 0.049, 2, 1e8],
    ),
    "lower lambertw": (
        lambda x: special.lambertw(x, -1).real,
        lambda x: mp.lambertw(x, -1).real,
        [-0.36, -1e-5, 2],
    ),
    "poch": (special.poch, mp.rf, [(0.3, 2.5), (-2.4, 3), (1e7, 0.5), (4, 0)]),
    "binom": (special.binom, mp.binomial, [(7.5, 2.2), (30, 0), (-1.5, 3)]),
    "gammainc": (
        special.gammainc,
        lower_gamma,
        [
            *((1e-7, 1e-9), (1e-7, 0.9), (1e-7, 1.1), (0.4, 300), (1, 1e-9), (1, 1.999)),
            *((2, 1e-9), (3, 4.001), (9.5, 720), (40, 0.5), (40, 41.5), (3000, 2950)),
        ],
    ),
    "betainc": (
        special.betainc,
        lower_beta,
        [
            *((0.01, 0.02, 0.3), (1, 1, 0.4), (2, 3, 1e-9), (2, 3, 1 - 1e-9), (0.5, 900, 0.001)),
            *((0.5, 900, 0.002), (900, 2, 0.996), (300, 200, 0.61)),
        ],
    ),
    "stdtr": (special.stdtr, student, [(0.3, -50), (1, 0), (4, 2.5), (200, -1.5)]),
    "fdtr": (
        special.fdtr,
        lambda m, n, f: lower_beta(m / 2, n / 2, m * f / (m * f + n)),
        [(3, 7, 0.4)],
    ),
    "voigt_profile": (
        special.voigt_profile,
        voigt,
        [(0, 1, 0.5), (1.3, 0.7, 0), (9.8, 1, 0.1), (10, 1, 0.1), (-12, 1, 0), (1e4, 0.5, 0.2)],
    ),
}


def along(f, k):
    """The derivative in one argument, element by element."""

    def derivative(*xs):
        tangents = [np.ones(xs[k].shape)]
        return ix.jvp(lambda x: f(*xs[:k], x, *xs[k + 1 :]), [xs[k]], tangents)[1]

    return derivative


def columns(points):
    return [*np.array(points, float).reshape(len(points), -1).T]


def exact_derivative(exact, xs, axes):
    orders = [axes.count(k) for k in range(len(xs))]
    with mp.workdps(16):
        return [float(mp.diff(exact, [*map(mp.mpf, x)], orders).real) for x in zip(*xs)]


@pytest.mark.sweep
@pytest.mark.parametrize("name", CASES)
def test_values_slopes_and_curvatures(name):
    f, exact, points = CASES[name]
    xs = columns(points)
    value, pull = ix.vjp(f, *xs)
    assert_allclose(value, f(*xs), rtol=1e-12, atol=1e-300)
    for k, slope in enumerate(pull(np.ones(len(points)))):
        assert_allclose(slope, exact_derivative(exact, xs, [k]), rtol=1e-10, atol=1e-300)
    for j, k in itertools.combinations_with_replacement(range(len(xs)), 2):
        expected = exact_derivative(exact, xs, [j, k])
        assert_allclose(along(along(f, k), j)(*xs), expected, rtol=2e-8, atol=1e-300)


def test_compiled_values_are_scipys():
    x = np.array([[2, 2, 1, 3, 2], [0.3, 0.1, 0.7, 0.5, 0.2], [0.4, 0.9, 0.2, -1, nan]])

    def each(x):
        ufuncs = {name: getattr(special, name) for name in NATIVE}
        whole = {"kn": special.kn(2, x[2]), "yn": special.yn(2, x[2]), "zeta": special.zeta(x[2])}
        return {k: f(*x[: f.nin - 1], x[2]) for k, f in ufuncs.items() if k not in whole} | whole

    found = ix.jit(each)(x)
    for name, expected in each(x).items():
        assert_allclose(found[name], expected, rtol=1e-13, err_msg=name, strict=True)


def test_compiled_gradients_under_vmap():
    def f(x):
        return special.gammainc(x[0], x[1]) + special.kv(1.3, x[1]) * special.wofz(x[0]).imag

    x = np.random.default_rng(0).uniform(0.2, 9, (19, 2))
    expected = np.transpose([(f((x + h).T) - f((x - h).T)) / 2e-6 for h in 1e-6 * np.eye(2)])
    assert_allclose(ix.jit(ix.vmap(ix.grad(f)))(x), expected, atol=1e-8)


def test_threads_call_scipy_too():
    x = np.linspace(0, 30, 50_001, dtype=np.float32)
    assert_allclose(ix.jit(special.j0)(x), special.j0(x), atol=1e-5, strict=True)


COMPLEX = {
    "wofz": (special.wofz, faddeeva, [0, 6.9 + 0.1j, 7.1, 1e5 + 3j, 9j, 8 - 0.5j, 8 - 7.9j]),
    "erf": (special.erf, mp.erf, [0.5 - 2j]),
    "erfc": (special.erfc, mp.erfc, [4 + 1j]),
    "exp1": (special.exp1, mp.e1, [-2 + 1j]),
    "jv": of_order("jv", mp.besselj, 0.3, [2 - 1j]),
    "hankel1": of_order("hankel1", mp.hankel1, 0.3, [2 - 1j]),
    "hankel2": of_order("hankel2", mp.hankel2, 0.3, [2 - 1j]),
    "lambertw": (lambda z: special.lambertw(z, 2), lambda z: mp.lambertw(z, 2), [0.01j, 3 - 2j]),
}


def test_complex_arguments():
    arguments = {name: np.array(case[2], complex) for name, case in COMPLEX.items()}
    found = ix.jit(lambda given: {name: COMPLEX[name][0](z) for name, z in given.items()})(
        arguments
    )
    for name, (f, exact, _) in COMPLEX.items():
        z = arguments[name]
        assert_allclose(found[name], f(z), rtol=1e-13)
        slopes, bends = ([complex(mp.diff(exact, mp.mpc(x), n)) for x in z] for n in (1, 2))
        assert_allclose(ix.vjp(f, z)[1](np.ones_like(z))[0], np.conj(slopes), rtol=1e-11)
        assert_allclose(ix.jvp(along(f, 0), [z], [1j + 0 * z])[1], 1j * np.array(bends), rtol=1e-9)


@pytest.mark.parametrize("branch", [0, -1, 1])
def test_lambertw_keeps_to_its_branch_beside_the_cuts(branch):
    across = [-9, -0.37, -0.36, -0.1, -1e-9, 0, 0.04, 2, nan]
    z = np.array([complex(x, y) for x in across for y in (0, -0.0, 1e-20, -1e-20, 0.01, -3)])
    found, _ = ix.vjp(lambda z: special.lambertw(z, branch), z)
    assert_allclose(found, special.lambertw(z, branch), rtol=1e-12)
    assert not found[2 * 6].imag or branch == 1


@pytest.mark.parametrize(
    ("f", "at", "derivatives"),
    [
        (lambda x: special.gammainc(1, x), 0, [1, -1, 1]),
        (lambda x: special.gammainc(3, x), 0, [0, 0, 1]),
        (lambda x: special.gammainc(1.5, x), 0, [0, inf]),
        (lambda x: special.gammainc(2, x), inf, [0, 0]),
        (lambda a: special.gammainc(a, 0), 2, [0, 0]),
        (lambda a: special.gammainc(a, inf), 2, [0, 0]),
        (lambda x: special.gammainc(2, x), -1, [nan]),
        (lambda x: special.betainc(2, 1, x), 0, [0, 2, 0]),
        (lambda x: special.betainc(2, 1, x), 1, [2, 2, 0]),
        (lambda a: special.betainc(a, 3, 0), 2, [0]),
        (lambda a: special.betainc(a, 3, 1), 2, [0]),
        (lambda x: special.fdtr(2, 2, x), 0, [1, -2]),
        (lambda x: special.jv(3, x), 0, [0, 0, 1 / 8]),
        (lambda x: special.jv(0.5, x), 0, [inf]),
        (special.k0, 0, [-inf]),
        (special.exp1, -1, [nan]),
        (special.ellipk, 1, [inf]),
        (special.ellipe, 1, [-inf]),
        (lambda x: special.lambertw(x).real, 0, [1, -2]),
        (lambda x: special.voigt_profile(x, 0, 1), 0, [0, -2 / np.pi]),
        (lambda sigma: special.voigt_profile(0, sigma, 1), 0, [0, -2 / np.pi]),
        (lambda t: special.stdtr(inf, t), 0, [(2 * np.pi) ** -0.5, 0]),
    ],
)
def test_edges(f, at, derivatives):
    for expected in derivatives:
        found = (f := ix.grad(f))(float(at))
        assert found == pytest.approx(expected) if np.isfinite(expected) else not np.isfinite(found)


@pytest.mark.parametrize(
    ("f", "at"),
    [
        (lambda x: special.jv(0.5, x) ** 2, 0),
        (lambda x: special.gammainc(0.5, x) ** 2, 0),
        (lambda x: 1 / special.k1(x), 0),
        (lambda x: 1 / special.zeta(x), 1),
        (lambda x: np.exp(special.xlogy(1, x)), 0),
        (lambda z: special.poch(z, 3), 0),
    ],
)
def test_a_zero_does_not_hide_an_infinite_slope(f, at):
    assert not np.isfinite(ix.grad(f)(float(at)))


@pytest.mark.parametrize(
    ("f", "inverse", "shapes"),
    [
        (special.gammainc, special.gammaincinv, [2.5]),
        (special.gammaincc, special.gammainccinv, [0.3]),
        (special.betainc, special.betaincinv, [2.5, 0.7]),
        (special.betaincc, special.betainccinv, [2.5, 0.7]),
        (special.stdtr, special.stdtrit, [3.5]),
    ],
)
def test_an_inverse_undoes_the_slopes(f, inverse, shapes):
    slopes = ix.grad(lambda p: f(*p[1:], inverse(*p[1:], p[0])))(np.array([0.3, *shapes]))
    assert_allclose(slopes, np.eye(len(slopes))[0], atol=1e-9)


A = np.array([[0.5, 0.5, -3.0], [800.0, -inf, 799.0]])
B = np.array([2.0, 0.0, -0.5])


@pytest.mark.parametrize(
    "f",
    [
        special.logsumexp,
        lambda a: special.logsumexp(a[0, 0]),
        lambda a: special.logsumexp(a, axis=(0, -1), keepdims=True),
        lambda a: special.logsumexp(a, 1, B),
        lambda a: special.logsumexp(a, 1, -B),
        lambda a: np.stack(special.logsumexp(a, 1, -B, return_sign=True)),
        lambda a: special.logsumexp(a + np.array([[inf], [-inf]]), axis=1),
        lambda a: special.logsumexp(a[0] * (1 + 2j)),
        lambda a: special.logsumexp(a.astype(np.float32), 0),
        lambda a: special.softmax(a, axis=1),
        lambda a: special.log_softmax(a, 0),
        lambda a: special.multigammaln(a[0] + 5, 3),
        lambda a: special.comb(a[0] + 5, 3),
        lambda a: special.polygamma([[0], [3]], a[0] + 0.1),
        lambda a: special.zeta(np.array([[0.5], [1], [2], [2.5]]), a[0] + [0, 2, 0.5]),
    ],
)
def test_functions_of_whole_arrays(f):
    assert_allclose(ix.jvp(f, [A], [np.ones_like(A)])[0], f(A), rtol=1e-12, strict=True)


def test_logsumexp_keeps_a_small_term():
    assert_allclose(ix.vjp(lambda x: special.logsumexp([x, -40.0]), 0.0)[0], np.exp(-40), 1e-14)


def test_logsumexp_has_curvature_at_a_tie_and_a_slope_in_a_zero_weight():
    assert_allclose(ix.hessian(special.logsumexp)(np.ones(2)), [[0.25, -0.25], [-0.25, 0.25]])
    slopes = ix.grad(lambda b: special.logsumexp([0.0, 1.0], b=b))(np.array([1.0, 0.0]))
    assert_allclose(slopes, [1, np.e])


@pytest.mark.parametrize("run", [lambda f: f, ix.jit])
def test_a_bessel_function_has_no_slope_in_its_order(run):
    with pytest.raises(ix.TraceError, match=r"special\.kv` has no derivative in its order"):
        run(ix.grad(special.kv))(1.5, 2.0)
    assert run(ix.grad(lambda v: v * special.kv(ix.stop_gradient(v), 2.0)))(1.5) == special.kv(
        1.5, 2
    )


@pytest.mark.parametrize("f", [special.zeta, lambda z: special.ive(1, z)])
def test_complex_numbers_are_refused_where_there_is_no_rule(f):
    with pytest.raises(TypeError, match="needs real numbers"):
        ix.jit(f)(np.array(1j))


def test_a_gpu_refuses_by_name():
    with pytest.raises(NotImplementedError, match=r"scipy\.special\.j0"):
        Compiled(ix.trace(special.j0, np.ones(3))._traced.region, Options())


def test_a_routine_with_another_signature_is_refused():
    with pytest.raises(RuntimeError, match=r"`j0` of `scipy\.special\.cython_special`"):
        address_of("ix_special.j0.ddd")


def test_a_program_pickles():
    program = pickle.loads(pickle.dumps(ix.trace(ix.grad(special.j0), 3.0)))
    assert program(3.0) == -special.j1(3)
