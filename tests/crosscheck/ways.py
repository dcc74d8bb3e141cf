"""What the tests of the core share."""

import re
from contextlib import contextmanager

import numpy as np
import pytest

import indicial as ix


def eager(f):
    """Runs `f` without `jit`, on `Array`s, so that NumPy doesn't do the work instead."""
    return lambda *args: f(*(ix.asarray(x) if isinstance(x, np.ndarray) else x for x in args))


both_ways = pytest.mark.parametrize("run", [eager, ix.jit], ids=["eager", "jit"])


def numbers(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(-1, 1, shape)


def close(actual, expected, tolerance=1e-11):
    """Compares arrays, or tuples of them, and their shapes."""
    if isinstance(expected, tuple):
        for a, b in zip(actual, expected, strict=True):
            close(a, b, tolerance)
        return
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(np.asarray(actual), expected, tolerance, tolerance, equal_nan=False)


def slopes(f, x, step=1e-6):
    """The gradient of a NumPy function, by central differences."""
    basis = step * np.eye(np.size(x)).reshape(-1, *np.shape(x))
    return np.reshape([(f(x + h) - f(x - h)) / (2 * step) for h in basis], np.shape(x))


@contextmanager
def explained(kind, cause, line, remedy):
    """Expects an error that gives its cause, quotes the user's `line`, and then has a remedy."""
    with pytest.raises(kind) as caught:
        yield
    error = caught.value
    message = str(error.__cause__ or error) if "File" not in str(error) else str(error)
    pattern = (
        rf'{cause}.*File "[^"]*crosscheck.\w+\.py", line \d+\n[^\n]*{re.escape(line)}.*{remedy}'
    )
    assert re.search(pattern, message, re.DOTALL), message
