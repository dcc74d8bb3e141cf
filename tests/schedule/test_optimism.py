"""Programs that multiply plainly, where a zero of the data meets an infinite slope after all."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import indicial as ix

RETRY = "start_again_carefully"
X = np.linspace(0, 2, 37)  # The slope of its first square root is infinite.
WEIGHTS = np.r_[0.0, np.ones(36)]
SLOPES = np.r_[0, 0.5 / np.sqrt(X[1:])]
slopes = ix.grad(lambda x, w: np.sum(w * np.sqrt(x)))


def descent(g):
    steps = 0
    while np.max(g) > 0.1:
        g, steps = g / 2, steps + 1
    return steps


def swapping(g):
    a, b = np.ones(200), np.resize(g, 200)
    for _ in range(3):
        a, b = b, a + np.roll(b, 1)
    return a


USES = {
    "returned": lambda g: g,
    "summed": np.sum,
    "compared": lambda g: g < 1,
    "chosen by": lambda g: np.where(g >= 0, 1.0, 2.0),
    "an index": lambda g: X[g.astype(int)],
    "a power": lambda g: 2.0**g + np.hypot(g, 1),
    "sorted": lambda g: np.argsort(g),
    "multiplied": lambda g: np.outer(X, g) @ np.outer(X, X) > -1,
    "solved for": lambda g: np.linalg.solve(np.eye(37) + np.outer(X, X), g),
    "a loop's test": descent,
    "swapped": swapping,
}


@pytest.mark.parametrize("use", USES)
def test_a_needless_nan_is_never_seen(use):
    f = ix.jit(lambda x, w: USES[use](slopes(x, w)))
    harmless = USES[use](0.5 / np.sqrt(X + 1))
    assert_allclose(f(X + 1, np.ones(37)), harmless)
    for _ in range(2):
        assert_allclose(f(X, WEIGHTS), USES[use](SLOPES))
    assert_allclose(f(X + 1, np.ones(37)), harmless)


def test_a_true_nan_stays():
    x = np.r_[0, -1, X[2:]]
    assert_allclose(ix.jit(slopes)(x, WEIGHTS), np.r_[0, np.nan, SLOPES[2:]])


def test_threads_start_again_with_the_same_digits():
    f, x = ix.jit(lambda x, w: np.sum(slopes(x, w))), np.linspace(0, 1, 100_001)
    before = f(x + 1, x)
    assert_allclose(f(x, x), np.sum(np.sqrt(x)) / 2)
    assert f(x + 1, x) == before


def test_a_failed_check_is_still_raised():
    with pytest.raises(IndexError):
        ix.jit(lambda x, w, k: slopes(x, w)[k])(X, WEIGHTS, np.int64(37))


def test_effects_happen_once(capsys):
    def step(x, w):
        x -= slopes(x, w)

    def report(x, w):
        print("called")
        return slopes(x, w)

    ix.jit(step)(x := X.copy(), WEIGHTS)
    assert_allclose(x, X - SLOPES)
    assert_allclose(ix.jit(report)(X, WEIGHTS), SLOPES)
    assert capsys.readouterr().out == "called\n"


def test_only_a_mask_over_a_pole_is_careful_from_the_start():
    plain = ix.explain(slopes, X, WEIGHTS).loops
    assert RETRY in plain
    assert "div0" not in plain
    masked = ix.grad(lambda x: np.sum(np.where(x > 0, np.sqrt(x), 0)))
    assert "div0" in ix.explain(masked, X).loops
