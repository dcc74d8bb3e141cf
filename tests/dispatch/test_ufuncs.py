"""Every registered ufunc against NumPy or SciPy, on ordinary and awkward numbers of each kind."""

import itertools

import ml_dtypes
import numpy as np
import optree
import pytest
from numpy.testing import assert_allclose
from scipy import special

import indicial as ix
from indicial.frontend.arrays.protocols import UFUNCS
from indicial.library.dispatch.ufuncs import ufunc_named
from indicial.scipy_rules.special.ufuncs import NATIVE

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ELEMENTWISE = {
    name: ufunc
    for name, method in sorted(UFUNCS)
    if method == "__call__" and (ufunc := ufunc_named(name)).signature is None and ufunc.nin < 3
}
ORDINARY = [-27.3, -2.6, -0.93, -0.31, 0.043, 0.21, 0.57, 0.88, 1.37, 3.4, 14.2]
AWKWARD = [np.nan, -np.inf, -3.0, -1.0, -0.0, 0.0, 1e-9, 0.5, 1.0, 2.0, np.inf]

# At poles and infinities SciPy's follow no formula. Ours are the limit, or not finite.
ERRATIC = {
    f"scipy.special.{name}"
    for name in ("beta", "betaln", "boxcox", "boxcox1p", "kl_div", "pseudo_huber", "sindg", "cosdg")
}
# These have no slope in their order.
BESSEL = {f"scipy.special.{name}" for name in ("jv", "yv", "iv", "kv", "ive", "kve")}


def operands(ufunc, numbers, dtype):
    """Every combination of the numbers, or None if the ufunc has no loop for the dtype."""
    grids = [np.array(x).astype(dtype) for x in zip(*itertools.product(numbers, repeat=ufunc.nin))]
    if ufunc is np.ldexp:
        grids[1] = np.nan_to_num(grids[1]).clip(-9, 9).astype(np.int32)
    if ufunc is np.power and grids[1].dtype.kind == "i":
        grids[1] = abs(grids[1])
    try:
        with np.errstate(all="ignore"):
            ufunc(*grids)
    except TypeError:
        return None
    return grids


def is_real(ufunc):
    """Whether it takes floats, and doesn't make complex numbers of them."""
    return operands(ufunc, [1], float) and not all(
        loop.endswith(("F", "D")) for loop in ufunc.types
    )


def all_at_once(arguments):
    return {name: ELEMENTWISE[name](*xs) for name, xs in arguments.items()}


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("dtype", "numbers", "rtol"),
    [
        (np.float64, ORDINARY, 2e-12),
        (np.float64, AWKWARD, 2e-12),
        (np.float32, ORDINARY, 3e-5),
        (np.float16, ORDINARY, 2e-3),
        (np.int32, [-12, -1, 0, 1, 2, 6, 9], 2e-12),
        (np.uint8, [0, 1, 2, 6, 9], 2e-3),
        (bool, [0, 1], 2e-3),
    ],
)
def test_values_and_dtypes(dtype, numbers, rtol):
    own = {k: f for k, f in ELEMENTWISE.items() if k.removeprefix("scipy.special.") not in NATIVE}
    arguments = {k: xs for k, f in own.items() if (xs := operands(f, numbers, dtype))}
    actual = ix.jit(all_at_once)(arguments)
    wrong = []
    for name, expected in all_at_once(arguments).items():
        for ours, theirs in zip(*map(optree.tree_leaves, (actual[name], expected)), strict=True):
            agree = np.isclose(ours, theirs, rtol, 1e-30, equal_nan=True)
            if name in ERRATIC:
                is_unbounded = ~np.isfinite(arguments[name]).all(axis=0)
                agree |= ~np.isfinite(ours) & ~np.isfinite(theirs)
                agree |= is_unbounded & (np.isnan(ours) | np.isnan(theirs))
            if ours.dtype != theirs.dtype or not agree.all():
                given = [x[~agree] for x in arguments[name]]
                wrong.append(f"{name} of {given}: {ours[~agree]!r}, not {theirs[~agree]!r}")
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("name", [k for k, f in ELEMENTWISE.items() if is_real(f)])
def test_slopes_match_finite_differences(name):
    ufunc, step = ELEMENTWISE[name], 1e-6
    first, *others = operands(ufunc, ORDINARY, np.float64)
    xs = [first, *(x * 1.01 if x.dtype.kind == "f" else x for x in others)]  # Away from ties.
    for k in (k for k, x in enumerate(xs) if x.dtype.kind == "f" and (k or name not in BESSEL)):

        def f(x):
            return optree.tree_leaves(ufunc(*xs[:k], x, *xs[k + 1 :]))[0] * 1.0

        expected = (f(xs[k] + step) - f(xs[k] - step)) / (2 * step)
        defined, noise = np.isfinite(expected), 1e-9 * (1 + abs(f(xs[k])))
        actual = ix.grad(lambda x: ix.sum(ix.where(defined, f(x), 0.0)))(xs[k])
        assert (abs(actual - expected) <= 1e-6 * abs(expected) + noise)[defined].all()
        assert not actual[~defined].any()


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (special.log_ndtr, [-1e5, -40, -17.5, -1.001, 7, 30]),
        (special.i0, [0, 24.99, -25.01, 700]),
        (special.i1e, [1e-300, -24.99, 25.01, 1e9]),
        (special.erfcx, [-5, 11.9, 12.1, 1e8]),
        (special.ndtri, [1e-300, 1e-20, 0.01, 0.1999, 0.2001, 0.5 + 1e-12, 0.8, 1 - 1e-15]),
        (special.erfinv, [1e-200, -0.59, 0.61, 1 - 1e-15]),
        (special.expit, [-700, -40, 40, 800]),
        (special.log_expit, [-800, 40, 700]),
        (special.logit, [1e-300, 0.5 + 1e-12, 1 - 1e-12]),
        (special.gamma, [1e-200, 20, 170.5, -100.5]),
        (lambda x: special.betaln(1.0, x), [99.0, 1e12]),
        (lambda x: np.ldexp(*np.frexp(x)), [5e-324, 1e-310, 0.99999999999999989, 1.7e308]),
    ],
)
def test_far_tails(function, x):
    x = np.array(x, float)
    assert_allclose(ix.jvp(function, (x,), (np.ones_like(x),))[0], function(x), rtol=1e-12)


@pytest.mark.parametrize(
    ("function", "x", "slope", "curvature"),
    [
        (special.expit, 0.0, 1 / 4, 0),
        (special.log_expit, 0.0, 1 / 2, -1 / 4),
        (special.exprel, 0.0, 1 / 2, 1 / 3),
        (special.logit, 0.5, 4, 0),
        (special.ndtri, 0.5, np.sqrt(2 * np.pi), 0),
        (lambda x: special.xlogy(x, np.e), 0.0, 1, 0),
        (lambda x: special.xlogy(0.0, x), 0.0, 0, 0),
        (lambda x: special.boxcox(np.e, x), 0.0, 1 / 2, 1 / 3),
        (special.i0, 0.0, 0, 1 / 2),
        (special.i1, 0.0, 1 / 2, 0),
        (lambda x: special.pseudo_huber(2.0, x), 0.0, 0, 1),
        (np.sinc, 0.0, 0, -(np.pi**2) / 3),
    ],
)
def test_derivatives_where_a_formula_changes(function, x, slope, curvature):
    assert_allclose(ix.grad(function)(x), slope, atol=1e-12)
    assert_allclose(ix.grad(ix.grad(function))(x), curvature, atol=1e-12)


def test_python_numbers_and_indices_are_weak_and_bfloat16_is_kept():
    def f(x, b):
        by_index = ix.build(lambda i: np.fmax(x[i], i))
        return np.heaviside(x, 0.5), np.logaddexp2(2, x), by_index, np.exp2(b), np.fmin(b, 1.0)

    results = ix.jit(f)(np.ones(2, np.float32), np.ones(2, ml_dtypes.bfloat16))
    assert [x.dtype.name for x in results] == ["float32"] * 3 + ["bfloat16"] * 2


def test_every_real_ufunc_of_numpy_is_registered():
    everything = {f.__name__ for f in vars(np).values() if isinstance(f, np.ufunc)}
    assert {name for name in everything if (f"numpy.{name}", "__call__") not in UFUNCS} == {"isnat"}
