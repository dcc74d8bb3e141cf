"""What generated programs mean, as plain Python loops. It shares no code with the compiler.

Floats are complex here. The real part is the value, and a tiny imaginary part carries the
derivative along one direction, exactly (the complex step).
"""

import functools
import operator

import numpy as np
from numpy import concatenate as concat  # noqa: F401
from numpy import cos, exp, log, sin, sqrt, tanh  # noqa: F401

STEP = 2.0**-40


def cast(x, dtype):
    return np.array(x, {"f4": np.complex64, "f8": np.complex128}.get(dtype, dtype), order="C")[()]


def inferred(size):
    return size


def where(test, a, b):
    return np.where(test, a, b)[()]


def abs(x):
    return np.multiply(x, np.sign(np.real(x)))


def maximum(a, b):
    tie = (a + b) / 2 if np.iscomplexobj(a + b) else a
    return where(np.real(a) > np.real(b), a, where(np.real(a) == np.real(b), tie, b))


def minimum(a, b):
    return -maximum(-a, -b)


def _points(shape):
    return [tuple(map(int, at)) for at in np.ndindex(shape)]


def build(fn, shape):
    rows = np.array([fn(*at) for at in _points(shape)])
    return rows.reshape(np.empty(shape).shape + rows.shape[1:])


def _terms(fn, shape):
    return [np.asarray(fn(*at))[()] for at in _points(shape)]


def sum(fn, shape):
    return functools.reduce(operator.add, _terms(fn, shape), 0)


def prod(fn, shape):
    return functools.reduce(operator.mul, _terms(fn, shape), 1)


def max(fn, shape):
    terms = np.array(_terms(fn, shape))
    winners = terms[terms.real == terms.real.max()]
    return (
        winners.real[0] + 1j * winners.imag.mean() if np.iscomplexobj(terms) else winners[0]
    ).astype(terms.dtype)


def min(fn, shape):
    return -max(lambda *at: -fn(*at), shape)


def logsumexp(fn, shape):
    return np.log(np.sum(np.exp(_terms(fn, shape))))


def argmax(fn, shape):
    return np.argmax(np.real(_terms(fn, shape)))


def any(fn, shape):
    return np.any(_terms(fn, shape))


def _inside(index, shape):
    index = index if isinstance(index, tuple) else (index,)
    return all(0 <= i < n for i, n in zip(index, shape))


def get(a, index, fill=0):
    rest = a.shape[len(index) if isinstance(index, tuple) else 1 :]
    return a[index] if _inside(index, a.shape) else np.full(rest, fill, a.dtype)[()]


def gather(a, fn, shape):
    return build(lambda *at: get(a, fn(*at)), shape)


def scatter(a, fn, shape):
    count = fn.__code__.co_argcount
    out = np.zeros(shape + a.shape[count:], a.dtype)
    for at in _points(a.shape[:count]):
        if _inside(fn(*at), shape):
            out[fn(*at)] += a[at]
    return out


def window(a, start, size):
    if not 0 <= start <= len(a) - size:
        raise IndexError(start)
    return a[start : start + size]


def statement(target, operation, fn, shape):
    """`target[key] <operation> value`, for each `key, value = fn(*indices)`, all read first."""
    combine = {
        "=": lambda _, new: new,
        "+=": operator.add,
        "-=": operator.sub,
        "*=": operator.mul,
        "maximum": maximum,
        "fold": lambda old, new: 0.5 * old + new,
    }[operation]
    for key, value in [fn(*at) for at in _points(shape)]:
        target[key] = combine(target[key], value)


def _own(x):
    return tuple(map(_own, x)) if isinstance(x, tuple) else x.copy() if np.ndim(x) else x


def cond(test, if_true, if_false, *operands):
    return (if_true if test else if_false)(*_own(operands))


def fori_loop(lower, upper, body, carry):
    carry = _own(carry)
    for t in range(lower, upper):
        carry = _own(body(t, carry))
    return carry


def while_loop(test, body, carry):
    carry = _own(carry)
    while test(carry):
        carry = _own(body(carry))
    return carry


def scan(step, carry, xs, reverse):
    ys = [None] * len(xs)
    for t in reversed(range(len(xs))) if reverse else range(len(xs)):
        carry, ys[t] = step(carry, xs[t])
    return carry, np.array(ys)


def vmap(fn):
    return lambda xs: np.array([fn(x) for x in xs])


def jit(fn):
    return fn


checkpoint = jit
