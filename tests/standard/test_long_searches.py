"""Searches of tables that are long enough for the bisection to be a loop."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import indicial as ix


def table_and_queries(size):
    random = np.random.default_rng(size)
    table = np.sort(np.r_[random.integers(-size, size, size - 2), np.inf, np.nan])
    return table, np.r_[table, table + 0.5, -np.inf].reshape(-1, 1) + np.array([0, -1])


def places(table, x):
    return (
        np.searchsorted(table, x),
        np.searchsorted(table, x, "right"),
        table.searchsorted(x[3, 1]),
    )


@pytest.mark.parametrize("size", [31, 32, 1000])
def test_places_among_ties_and_nans(size):
    args = table_and_queries(size)
    for found, expected in zip(ix.jit(places)(*args), places(*args), strict=True):
        assert_array_equal(found, expected)


def test_one_function_searches_tables_of_many_lengths():
    f = ix.jit(places)
    for size in (40, 41, 47, 63, 64, 65, 300, 5000, 33):
        args = table_and_queries(size)
        for found, expected in zip(f(*args), places(*args), strict=True):
            assert_array_equal(found, expected)


@pytest.mark.parametrize("dtype", ["f4", "i8", "c16"])
@pytest.mark.parametrize("count", [2**13, 10_001])
def test_many_points_that_lie_close_or_far_apart(dtype, count):
    random, f = np.random.default_rng(0), ix.jit(places)
    table, x = (random.integers(-400, 400, n).astype(dtype) for n in (1000, (count, 2)))
    if dtype != "i8":
        table[:3], x[::7001, 0] = (np.nan, np.inf, np.nan), np.nan
    table.sort()
    ascending = np.sort(x, None).reshape(x.shape)
    for sought in (x, ascending, ascending[::-1], ascending + 1000, ascending * 0):
        for found, expected in zip(f(table, sought), places(table, sought), strict=True):
            assert_array_equal(found, expected)


def test_the_slopes_of_an_interpolation():
    knots, x = np.linspace(0, 1, 200) ** 2, np.linspace(0.013, 0.99, 77)
    values = np.sin(5 * knots)
    slopes = ix.jit(ix.grad(lambda x, v: np.sum(np.interp(x, knots, v)), (0, 1)))(x, values)
    assert_allclose(slopes[0], (np.diff(values) / np.diff(knots))[np.searchsorted(knots, x) - 1])
    assert_allclose(slopes[1], [np.interp(x, knots, unit).sum() for unit in np.eye(200)])
