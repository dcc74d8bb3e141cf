"""The outer products that a loop adds up become one product, and the sum is what NumPy gives."""

import numpy as np
import pytest

import indicial as ix
from indicial.backends.cpu.compiler import Compiled
from indicial.backends.pipeline import Options
from indicial.ir.core import setting
from indicial.ir.tuning import Tuning
from indicial.primitives.reduction import contract
from schedule.compiling import close, numbers

SMALL = Tuning(deferred_bytes=0, deferred_terms=8)
SIDE = 14


def deferred(f, *args, tuning=SMALL):
    """The results, and how many products over several steps it has."""
    with setting(tuning=tuning):
        traced = ix.trace(f, *args)._traced
        compiled = Compiled(traced.region, Options(check=True))
        results = compiled.entry()(*map(np.asarray, (*args, *traced.captured)))
        products = (node for node in compiled.region.walk() if node.primitive is contract)
    return tuple(results), sum(len(node.outputs[0].shape) >= 2 for node in products)


def into_a_corner(total, h, x):
    total[4:, :-3] += np.outer(h[4:], x[3:])
    return total


def in_an_inner_loop(total, h, x):
    for _ in range(21):
        h = np.cos(h)
        total = total + np.outer(h, x)
    return total


UPDATES = {  # With the number of products that each should make.
    "outer": (lambda total, h, x: total + np.outer(h, x), 1),
    "turned and negated": (lambda total, h, x: -np.outer(h, x).T + total, 1),
    "two, and a plain term": (lambda total, h, x: total - np.outer(h, x) + h + np.outer(x, x), 2),
    "into a corner": (into_a_corner, 1),
    "in an inner loop": (in_an_inner_loop, 1),
    "decaying": (lambda total, h, x: total / 2 + np.outer(h, x), 0),
    "taken from the term": (lambda total, h, x: np.outer(h, x) - total, 0),
    "read": (lambda total, h, x: total + np.outer(h, np.sin(total[0])), 0),
}


def summed(update):
    def f(total, xs, steps):
        total, h = total.copy(), xs[0]
        for t in range(steps):
            h = np.sin(h[::-1] + xs[t])
            total = update(total, h, xs[t])
        return total, h

    return f


@pytest.mark.parametrize("name", UPDATES)
@pytest.mark.parametrize("steps", [24, 17])
def test_only_a_sum_that_nothing_reads_can_wait(name, steps):
    update, expected = UPDATES[name]
    f, args = summed(update), (numbers(SIDE, SIDE), numbers(steps, SIDE))
    results, products = deferred(lambda *args: f(*args, steps), *args)
    close(results, f(*args, steps))
    assert products == expected


@pytest.mark.parametrize("steps", [-3, 0, 1, 8, 9, 20])
def test_the_count_may_come_at_run_time(steps):
    f, xs = summed(UPDATES["outer"][0]), numbers(25, SIDE)
    xs[max(steps, 1) :] = np.nan
    results, products = deferred(f, start := numbers(SIDE, SIDE), xs, np.int64(steps))
    close(results, f(start, xs, steps))
    assert products == 1


def test_complex_factors_and_infinities_keep_their_meaning():
    f, xs = summed(UPDATES["outer"][0]), numbers(11, SIDE) * (0.3 + 0.1j)
    args = np.zeros((SIDE, SIDE), complex), xs
    close(deferred(lambda *args: f(*args, 11), *args)[0], f(*args, 11))

    f, xs = summed(lambda total, h, x: total + np.outer(h * (x > 0), 1 / x)), numbers(11, SIDE)
    xs[3, 4] = 0
    with np.errstate(all="ignore"):
        expected = f(np.zeros((SIDE, SIDE)), xs, 11)
    close(deferred(lambda *args: f(*args, 11), np.zeros((SIDE, SIDE)), xs)[0], expected)
    assert np.isnan(expected[0]).any() and np.isinf(expected[0]).any()


@pytest.mark.parametrize("batch", [(), (3,)])
def test_a_recurrent_layers_gradient_is_one_product(batch):
    w, xs = numbers(100, 100) / 8, numbers(150, *batch, 100)

    def states(w, xs):
        return ix.scan(lambda h, x: (np.tanh(h @ w + x), h), np.zeros(xs.shape[1:]), xs)

    hs = [np.zeros(xs.shape[1:])]
    for x in xs:
        hs.append(np.tanh(hs[-1] @ w + x))
    expected, slope = np.zeros_like(w), np.ones(xs.shape[1:])
    for before, after in zip(hs[-2::-1], hs[:0:-1], strict=True):
        slope = slope * (1 - after**2)
        expected += np.atleast_2d(before).T @ np.atleast_2d(slope)
        slope = slope @ w.T
    gradient = ix.grad(lambda w, xs: states(w, xs)[0].sum())
    results, products = deferred(gradient, w, xs, tuning=Tuning())
    close(results, (expected,))
    assert products == 1 + 2 * len(batch)
