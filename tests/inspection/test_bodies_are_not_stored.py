"""A reduction's body is never stored whole, wherever it stands. `explain` tells without a run."""

import numpy as np
import pytest

import indicial as ix

X = np.ones(6000)
PAIRS_BYTES = X.size * X.nbytes


def forces(y, x):
    return ix.build(lambda i: ix.sum(lambda j: ix.sin(y[i] - x[j])))


def in_a_loop_that_reads_its_start(x):
    return ix.fori_loop(0, 3, lambda t, y: forces(y, x), x).sum()


def with_a_factor_that_a_loop_does_not_change(x):
    def step(t, y):
        return ix.build(lambda i: ix.sum(lambda j: y[j] * ix.sin(x[i] - x[j])))

    return ix.fori_loop(0, 3, step, x).sum()


def with_a_branch_that_all_pairs_take(x):
    return ix.sum(lambda i, j: ix.cond(x[0] > 0, lambda: x[i] / x[j], lambda: x[i] * x[j]))


def with_a_jitted_body(x):
    return ix.sum(lambda i, j: ix.jit(ix.sin)(x[i] * x[j]))


def normalised_by_its_own_total(x):
    total = ix.sum(lambda i, j: ix.exp(x[i] * x[j]))
    return ix.sum(lambda i, j: ix.sin(ix.exp(x[i] * x[j]) / total))


def extremes_both_ways(x):
    def farthest(gap):
        return ix.max(lambda i: ix.min(lambda j: gap(i, j)))

    return farthest(lambda i, j: ix.sin(x[i] - x[j])) + farthest(lambda j, i: ix.sin(x[i] - x[j]))


@pytest.mark.parametrize(
    "f",
    [
        in_a_loop_that_reads_its_start,
        with_a_factor_that_a_loop_does_not_change,
        with_a_branch_that_all_pairs_take,
        with_a_jitted_body,
        normalised_by_its_own_total,
        extremes_both_ways,
    ],
)
def test_all_pairs_take_little_memory_to_second_order(f):
    second = ix.grad(lambda x: ix.sum(ix.grad(f)(x) ** 2))
    for function in (f, ix.grad(f), second):
        assert ix.explain(function, X).peak_bytes < PAIRS_BYTES / 10
