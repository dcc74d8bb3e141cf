"""Holds generated programs to plain loops. For a long run, with `tests` on the path:

python -m crosscheck.fuzz --programs 10000 --crosschecked 300
"""

import argparse
import itertools
import linecache
import time

import numpy as np
from hypothesis import HealthCheck, given, seed, settings

import indicial as ix
from crosscheck import plain_loops
from crosscheck.programs import cases

BATCH = 250  # Programs for each seed.


class Indicial:
    """`ix`, and the few spellings that generated programs share with `plain_loops`."""

    def __getattr__(self, name):
        return getattr(ix, name)

    def cast(self, x, dtype):
        return ix.astype(ix.asarray(x), dtype, copy=True)

    def inferred(self, size):
        return None

    def get(self, a, index, fill):
        return ix.asarray(a).get(index, fill)

    def window(self, a, start, size):
        return a[start : start + size]

    def statement(self, target, operation, fn, shape):
        indices = ix.indices(" ".join("ijabcdefgh"[: len(shape)]), shape)
        key, value = fn(*indices) if len(shape) > 1 else fn(indices)
        if operation in ("maximum", "fold"):
            fold = ix.maximum if operation == "maximum" else lambda old, new: 0.5 * old + new
            target[key].accumulate(fold, value)
        else:
            exec(f"target[key] {operation} value", {"target": target, "key": key, "value": value})


def load(case, namespace):
    file = "<generated>"
    linecache.cache[file] = (0, None, case.source.splitlines(keepends=True), file)
    names = {"ix": namespace, "__name__": "generated"}
    exec(compile(case.source, file, "exec"), names)
    return names["f"]


class Truth:
    """By plain loops: the results, and the slope of a mix of them along one direction."""

    def __init__(self, case):
        self.args = x, m, s, k, u = case.arguments()
        random = np.random.default_rng(1)
        self.directions = [random.uniform(-1, 1, np.shape(v)) for v in (x, m, s)]
        x, m, s = (v + 1j * plain_loops.STEP * d for v, d in zip((x, m, s), self.directions))
        m = plain_loops.cast(m, case.dtype)
        try:
            results = load(case, plain_loops)(x, m, complex(s), k, u)
        except IndexError:
            self.values = None
            return
        self.values = [np.asarray(np.real(result)) for result in results]
        tangents = [np.imag(result) / plain_loops.STEP for result in results]
        self.weights = [random.uniform(-1, 1, v.shape).astype(v.dtype) for v in self.values]
        self.slope = sum(np.sum(w * t) for w, t in zip(self.weights, tangents))
        scale = max(np.max(np.abs(part), initial=1) for part in (*self.values, *tangents))
        self.tolerance = scale * (1e-10 if case.dtype == "f8" else 5e-5)
        self.count = sum(value.size for value in self.values)

    def check(self, run):
        """`run` returns the results, and the gradients of the mix if it has them."""
        try:
            values, gradients = run(*self.args)
        except IndexError:
            if self.values is None:
                return
            raise
        assert self.values is not None, "An index is out of range, but nothing was raised."
        for value, wanted in zip(values, self.values, strict=True):
            np.testing.assert_allclose(np.asarray(value), wanted, 0, self.tolerance, strict=True)
        if gradients:
            slope = sum(np.sum(g * d) for g, d in zip(gradients, self.directions))
            np.testing.assert_allclose(slope, self.slope, 0, 4 * self.tolerance * self.count**0.5)


def check_against_loops(case, *, differentiate=True, compiled=True):
    """Interprets the optimised program, and then runs it fused."""
    truth, f = Truth(case), load(case, Indicial())

    def both(x, m, s, k, u):
        if not differentiate or truth.values is None:
            return f(x, m, s, k, u), None
        values, pullback = ix.vjp(lambda x, m, s: f(x, m, s, k, u), x, m, s)
        return values, pullback(tuple(truth.weights))

    def program():
        return ix.trace(both, *truth.args).vectorize().simplify()

    if truth.values is not None:  # Otherwise tracing may raise too.
        program = lambda traced=program(): traced
    truth.check(lambda *args: program()(*args))
    if compiled:
        truth.check(lambda *args: program().compile()(*args))


def check_every_pipeline(case):
    truth, f = Truth(case), load(case, Indicial())
    truth.check(lambda *args: (f(*map(ix.asarray, args)), None))
    if truth.values is not None:
        ix.testing.crosscheck(f, *truth.args)


def run(check, count, seeds):
    """Checks `count` different programs. A failure is shrunk, and raised."""
    seen, start = set(), time.monotonic()
    while len(seen) < count:

        @seed(next(seeds))
        @settings(
            max_examples=BATCH,
            database=None,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        )
        @given(cases())
        def batch(case):
            if case not in seen and len(seen) < count:
                check(case)
                seen.add(case)

        batch()
        print(
            f"{check.__name__}: {len(seen)} programs in {time.monotonic() - start:.0f} s",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--programs", type=int, default=10_000, help="against plain loops")
    parser.add_argument("--crosschecked", type=int, default=300, help="through every pipeline")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    seeds = itertools.count(options.seed)
    run(check_against_loops, options.programs, seeds)
    run(check_every_pipeline, options.crosschecked, seeds)


if __name__ == "__main__":
    main()
