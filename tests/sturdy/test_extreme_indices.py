"""Indices that would land inside an array if they were truncated, wrapped or sign-extended."""

import numpy as np
import pytest

import indicial as ix
from isolation import isolated

X = np.arange(1.0, 301.0)
WILD = [2**32 + 1, -(2**32) + 1, 2**61 + 1, 2**63 - 1, -(2**63), 300, -301]


def read(x, at):
    return ix.sum(lambda i: x[at[i]] ** 2)


def read_in_a_loop(x, at):
    return ix.fori_loop(0, len(at), lambda t, total: total + x[at[t]] ** 2, 0.0)


def read_a_table(x, at):
    return ix.sum(ix.stack([x, x, x, x], axis=1)[at, 1] ** 2)


def read_a_window(x, at):
    return ix.sum(lambda i: x[at[i] : at[i] + 1][0] ** 2)


def write(x, at):
    i, counts = ix.indices("i"), ix.zeros(len(x))
    counts[at[i]] += 1
    return ix.sum(counts * x**2)


def both_ways(function):
    return (lambda *arrays: function(*map(ix.asarray, arrays))), ix.jit(function)


def among_valid(index, dtype=np.int64):
    at = np.arange(37).astype(dtype)
    at[20] = index
    return at


@isolated
def test_a_wild_index_raises_and_is_named():
    for function in (read, read_in_a_loop, read_a_table, read_a_window, write):
        for run in (*both_ways(function), ix.jit(ix.grad(function))):
            for index in WILD:
                named = None if function is read_a_window else f"Index {index} "
                with pytest.raises(IndexError, match=named):
                    run(X, among_valid(index))
            run(X, among_valid(299))


@isolated
def test_get_gather_and_scatter_drop_a_wild_index():
    def lenient(x, at):
        return (
            ix.build(lambda i: x.get(at[i], fill=-1.0)),
            ix.gather(x.reshape(75, 4), lambda i: at[i], len(at))[:, 0],
            ix.scatter(ix.ones((len(at), 4)), lambda i: at[i], len(x))[:, 0],
        )

    wild = [among_valid(index) for index in [*WILD, -1]]
    wild += [among_valid(index, np.uint64) for index in (2**63, 2**64 - 1)]
    for run in both_ways(lenient):
        for at in wild:
            filled, gathered, scattered = run(X, at)
            valid = np.arange(37) != 20
            np.testing.assert_array_equal(filled, np.where(valid, X[:37], -1))
            np.testing.assert_array_equal(gathered, np.where(valid, X[::4][:37], 0))
            np.testing.assert_array_equal(scattered, np.pad(valid, (0, 263)))


@isolated
def test_narrow_and_unsigned_indices_mean_their_values():
    for dtype in map(np.dtype, "bhiBHIL"):
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        for function in (read, write):
            for run in both_ways(ix.grad(function)):
                for index in (least, most, max(least, -1), min(most, 299)):
                    at = among_valid(index, dtype)
                    if -300 <= index < 300:
                        counts = np.bincount(at.astype(int) % 300, minlength=300)
                        np.testing.assert_array_equal(run(X, at), 2 * counts * X)
                    else:
                        with pytest.raises(IndexError):
                            run(X, at)


@isolated
def test_arithmetic_on_an_index_wraps_as_in_numpy_before_it_is_checked():
    for expression, at in [
        (lambda k: k * 8 + 1, np.array([2**61, 3, -(2**61)])),
        (lambda k: (k + 1) % 7, np.array([2**63 - 1, -(2**63), 5])),
        (lambda k: -k // 2**62, np.array([-(2**63), 2**63 - 1, 0])),
        (lambda k: k + 100, np.array([100, 127, -128], np.int8)),
        (lambda k: k - 1, np.array([0, 255, 7], np.uint8)),
    ]:
        for run in both_ways(lambda x, at: ix.build(lambda i: x[expression(at[i])])):
            np.testing.assert_array_equal(run(X, at), X[expression(at)])
