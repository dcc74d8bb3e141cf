"""`cond` and the loops: their values, their derivatives to third order, and their errors."""

import itertools

import numpy as np
import pytest

import indicial as ix
from crosscheck.ways import both_ways, close, explained, numbers, slopes


@both_ways
@pytest.mark.parametrize("reverse", [False, True])
def test_scan_carries_and_stacks_pytrees(run, reverse):
    def step(carry, item):
        total = carry["total"] * 0.5 + item[0] * item[1]
        return {"total": total, "count": carry["count"] + 1}, (total, None)

    def f(a, b):
        last, (totals, _) = ix.scan(step, {"total": np.zeros(2), "count": 0}, (a, b), None, reverse)
        return last["count"], totals, ix.scan(lambda c, _: (2 * c, c), 1, None, 4, reverse)[1]

    a, b, order = numbers(5, 2), numbers(5), slice(None, None, -1 if reverse else 1)
    totals = itertools.accumulate((a * b[:, None])[order], lambda c, term: c * 0.5 + term)
    close(run(f)(a, b), (5, np.array(list(totals))[order], np.array([1, 2, 4, 8])[order]))


@both_ways
def test_a_weak_carry_takes_the_bodys_dtype(run):
    def f(x):
        total = ix.fori_loop(0, 3, lambda t, c: c + x[t], 0)
        return total, ix.while_loop(lambda c: c < 3, lambda c: c + 0.5 * x[0], 0.0)

    assert [(x.dtype, float(x)) for x in run(f)(np.ones(3, np.float32))] == [(np.float32, 3)] * 2


def collatz(n):
    def step(state):
        n, count = state
        return ix.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), count + 1

    return ix.while_loop(lambda state: state[0] != 1, step, (n, 0))[1]


@both_ways
def test_a_loop_in_a_branch_that_is_not_taken_does_not_run(run):
    def steps(n):  # From 0 it would never end, whether or not that depends on the index.
        return ix.cond(
            n > 0, lambda: collatz(n), lambda: ix.cond(n < 0, lambda: collatz(0), lambda: -1)
        )

    f = run(lambda n: (ix.vmap(steps)(n), ix.build(lambda i: steps(n[i]))))
    close(f(np.array([6, 0, 27, 1])), ([8, -1, 111, 0],) * 2)


@both_ways
def test_a_branch_that_is_not_taken_leaves_derivatives_finite(run):
    def f(x):
        return ix.sum(lambda i: ix.cond(x[i] > 0, lambda v: ix.log(v) / v, lambda v: v**3, x[i]))

    x = np.array([0.0, -1.0, 1.0])
    all_three = run(lambda x: (ix.grad(f)(x), ix.jacfwd(f)(x), ix.hessian(f)(x)))(x)
    close(all_three, ([0, 3, 1], [0, 3, 1], np.diag([0, -6, -3])))


def nested_power(x, n):
    """x to the power 0 + 1 + … + (n − 1), by loops whose trip counts aren't known."""

    def outer(state):
        t, y = state
        return t + 1, ix.fori_loop(0, t, lambda _, z: z * x, y)

    return ix.while_loop(lambda state: state[0] < n, outer, (0, 1.0))[1]


def forward(f):
    return lambda x, n: ix.jvp(lambda x: f(x, n), (x,), (1.0,))[1]


@pytest.mark.parametrize("modes", list(itertools.product("fr", repeat=3)), ids="".join)
def test_nested_loops_differentiate_to_third_order(modes):
    f = nested_power
    for mode in modes:
        f = forward(f) if mode == "f" else ix.grad(f)
    args = 1.1, np.int64(4)
    run = ix.jit(f) if modes[0] == modes[2] == "r" else ix.trace(f, *args).simplify()
    close(run(*args), 6 * 5 * 4 * 1.1**3)


@both_ways
def test_lanes_with_different_trip_counts_differentiate_either_way_round(run):
    def f(x, n):
        inside = ix.vmap(ix.grad(nested_power))(x, n)
        return inside, ix.grad(lambda x: ix.sum(lambda i: nested_power(x[i], n[i])))(x)

    x, n = np.array([1.1, 0.9, -1.2, 2.0]), np.array([4, 0, 5, 2])
    power = n * (n - 1) // 2
    close(run(f)(x, n), (power * x ** (power - 1),) * 2)


def edit_table(x, cond, fori_loop, table):
    def row(i, table):
        def cell(j, table):
            def grow(table):
                table[i, j] = np.tanh(table[i - 1, j] * x[j] + table[i, j - 1] * x[i])
                return table

            return cond(x[j] > -0.5, grow, lambda table: table, table)

        return fori_loop(1, i + 2, cell, table)

    return np.sum(fori_loop(1, 4, row, table + x[0]) ** 2)


@both_ways
def test_a_table_filled_in_place_has_the_gradient_of_the_python_loops(run):
    def python_cond(test, if_true, if_false, table):
        return (if_true if test else if_false)(table)

    def python_loop(lower, upper, body, carry):
        for t in range(lower, upper):
            carry = body(t, carry)
        return carry

    x, table = np.array([0.3, 0.8, -0.7, 0.4, -0.2]), numbers(4, 5)
    expected = slopes(lambda x: edit_table(x, python_cond, python_loop, table), x)
    close(run(ix.grad(edit_table))(x, ix.cond, ix.fori_loop, table), expected, 1e-7)


@both_ways
def test_control_flow_mistakes_are_explained(run):
    x = numbers(3)
    with explained(ix.ShapeError, r"\(3,\).*\(2,\)", "c[1:]", "same in every step"):
        run(lambda x: ix.fori_loop(0, 2, lambda t, c: c[1:], x))(x)
    with explained(ix.ShapeError, "structure", "(c, c)", "same in every step"):
        run(lambda x: ix.while_loop(lambda c: False, lambda c: (c, c), x))(x)
    with explained(ix.ShapeError, "float32.*float64", "ix.scan", "dtypes"):
        run(lambda x: ix.scan(lambda c, v: (c + v, None), np.float32(0), x))(x)
    with explained(ix.ShapeError, "true branch", "ix.cond", "from both"):
        run(lambda x: ix.cond(x[0] > 0, lambda: x, lambda: x[0]))(x)
    with explained(ix.ShapeError, "predicate", "x > 0", "ix.where"):
        run(lambda x: ix.cond(x > 0, lambda: 1, lambda: 2))(x)
    with explained(ix.ShapeError, "no one length", "ix.scan", "leading size"):
        run(lambda x: ix.scan(lambda c, v: (c, v), 0, (x, x[1:])))(x)
    with explained(ix.ShapeError, "pair", "ix.scan", "None"):
        run(lambda x: ix.scan(lambda c, v: c + v, 0.0, x))(x)
    with explained(TypeError, "bound", "x[0]", "integer"):
        run(lambda x: ix.fori_loop(0, x[0], lambda t, c: c, x))(x)
