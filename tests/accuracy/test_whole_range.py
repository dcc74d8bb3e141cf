"""Every elementwise function and its first two derivatives, against mpmath, over every exponent.

Run as a script, this lists the faults in a larger sample, of the functions that it is given or all.
"""

import functools
import sys

import mpmath as mp
import numpy as np
import pytest

import indicial as ix
from accuracy.closed_forms import CASES

FLOATS = [np.dtype("float32"), np.dtype("float64")]
WANTED = {1: [(), (0,), (0, 0)], 2: [(), (0,), (1,), (0, 0), (0, 1), (1, 1)]}


def sample(rng, dtype, low, high, size):
    """Numbers of every size, about where exponentials leave the range, and beside the edges."""
    info = np.finfo(dtype)
    overflow = np.log(float(info.max))
    sizes = [
        2.0 ** rng.uniform(info.minexp - info.nmant, info.maxexp, 3 * size),
        2.0 ** rng.uniform(-info.nmant - 4, info.nmant + 4, size),
        *(rng.uniform(0, reach, size) for reach in (1, 5, 40, 1.05 * overflow)),
        [0.9 * float(info.max), 2 * float(info.smallest_normal), overflow + 0.5],
    ]
    x = np.concatenate(sizes)
    x *= rng.choice([-1, 1] if low < 0 else [1], len(x))
    edges = [edge for edge in (low, high) if edge and np.isfinite(edge)] or [1]
    near = rng.choice(edges, size) * (1 + rng.normal(size=size) * 2 ** rng.uniform(-50, 0, size))
    x = np.concatenate([x, near]).astype(dtype)
    return x[(low < x) & (x < high) & (x != 0)]


def arguments(case, dtype, size):
    rng = np.random.default_rng(0)
    columns = [rng.permutation(sample(rng, dtype, *ends, size)) for ends in case.domain]
    if len(columns) == 1:
        return columns
    a, b = (x[: min(map(len, columns))] for x in columns)
    count, (low, high) = len(a) // 3, case.domain[1]  # A third of the pairs are close.
    close = (a[:count] * (1 - 2 ** rng.uniform(-20, -0.1, count))).astype(dtype)
    b[:count] = np.where((low < close) & (close < high) & (close != 0), close, b[:count])
    return [a[a != b], b[a != b]]


def forward(f, k):
    def slope(*xs):
        return ix.jvp(lambda x: f(*xs[:k], x, *xs[k + 1 :]), (xs[k],), (ix.ones_like(xs[k]),))[1]

    return slope


def reverse(f, k):
    return ix.grad(lambda *xs: ix.sum(f(*xs)), k)


def derivatives(f, *xs):
    """In each mode, and the second ones in each order of the arguments."""
    value = ix.vjp(f, *xs)[0]  # Untraced, it would be NumPy's or SciPy's own.
    return [[value, value]] + [
        [functools.reduce(forward, order, f)(*xs), functools.reduce(reverse, order[::-1], f)(*xs)]
        for order in WANTED[len(xs)][1:]
    ]


def exact_at(case, point, nudged=None, by=0):
    exponents = sum(abs(int(np.frexp(x)[1])) for x in point)
    with mp.workprec(160 + case.cancels * exponents):
        xs = [mp.mpf(float(x)) * (1 - mp.mpf(by) * (k == nudged)) for k, x in enumerate(point)]
        return [mp.mpf(mp.re(part)) for part in case.exact(*xs)]


def is_right(case, point, k, exact, got):
    """Within the case's ulps, and what two ulps in an argument would change. Underflow is free."""
    info = np.finfo(got.dtype)
    eps, largest = float(info.eps), float(info.max)
    is_subnormal, is_fragile = min(map(abs, point)) < info.smallest_normal, k > 2
    if is_fragile and is_subnormal:  # A second derivative, of a function of two arguments.
        return True
    may_overflow = abs(exact) > largest or is_subnormal or is_fragile
    if not np.isfinite(got) and (may_overflow or np.isnan(got)):
        return may_overflow
    miss = max(0, largest - exact * np.sign(got)) if np.isinf(got) else abs(float(got) - exact)
    allowed = case.ulps * eps * min(abs(exact), largest) + 16 * float(info.smallest_normal)
    if miss <= allowed:
        return True
    nudged = (exact_at(case, point, j, 2 * eps)[k] for j in range(len(point)))
    return miss <= allowed + sum(abs(other - exact) for other in nudged)


def faults(name, dtype, size):
    with np.errstate(all="ignore"):
        xs = arguments(CASES[name], dtype, size)
    return faults_at(name, xs)


def faults_at(name, xs, *, compiled=True):
    case = CASES[name]
    eager = functools.partial(derivatives, case.function)
    runs = [eager, ix.jit(eager)] if compiled else [eager]
    results = np.concatenate([np.array(run(*xs)) for run in runs], axis=1)
    assert results.dtype == xs[0].dtype
    for point, found in zip(zip(*xs), np.moveaxis(results, -1, 0)):
        try:
            exact = exact_at(case, point)
        except (ValueError, ZeroDivisionError):  # A pole.
            continue
        for k, wanted in enumerate(WANTED[len(xs)]):
            if not all(is_right(case, point, k, exact[k], got) for got in np.unique(found[k])):
                right = mp.nstr(exact[k], 17)
                yield f"{name} d{list(wanted)} at {np.array(point)}: {found[k]}, not {right}"


@pytest.mark.sweep
# The beta functions are slow to compile, and work in float64 whatever they are given.
@pytest.mark.sweep
@pytest.mark.parametrize(
    ("name", "dtype"),
    [(name, dtype) for name in CASES for dtype in FLOATS[name.startswith("beta") :]],
    ids=str,
)
def test_value_and_two_derivatives(name, dtype):
    assert not list(faults(name, dtype, size=4))


@pytest.mark.parametrize(
    ("name", "dtype", "points"),
    [
        ("divide", "f8", [(5e271, -1.1e182), (-3.4e273, -1.5e161), (1e-300, 1e-170)]),
        ("divide", "f4", [(5e33, -7.4e21), (1e38, 1e24)]),
        ("power", "f8", [(9.6e-221, 1.8), (1e-200, 2.1)]),
        ("power", "f4", [(2.6e-29, 1.84)]),
    ],
)
def test_second_derivatives_whose_terms_leave_the_range(name, dtype, points):
    assert not list(faults_at(name, list(np.array(points, dtype).T)))


@pytest.mark.parametrize("name", ["beta", "betaln"])
def test_beta_at_tiny_and_negative_arguments(name):
    small = [1e-30, -1e-9, 3e-4, -2e-3, 0.009, 0.02]
    points = [(a, b) for a in small for b in (-7.3, -1.001, -0.4, 2e-9, 0.7, 1e4)]
    points += [(-2.5, 0.5001), (-0.3, -0.69), (-4.2, 9.1), (-20.5, -3.3), (-0.5, 0.51)]
    assert not list(faults_at(name, list(np.array(points).T), compiled=False))


def test_beta_has_slopes_at_its_zeros():
    expected = float(mp.diff(lambda a: mp.gamma(a) * mp.gamma(0.5) * mp.rgamma(a + 0.5), -2.5))
    np.testing.assert_allclose(ix.grad(CASES["beta"].function, (0, 1))(-2.5, 0.5), [expected] * 2)


if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        for dtype in FLOATS:
            for fault in faults(name, dtype, size=30):
                print(dtype, fault)
