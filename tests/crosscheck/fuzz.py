"""Holds generated programs to plain loops. `make fuzz` is the long run.

Each runs on every width of vector that this machine has.
Programs are counted by their text. With `--record`, a run that was stopped goes on where it was.
"""

import hashlib
import linecache
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
from hypothesis import HealthCheck, given, seed, settings

import indicial as ix
from crosscheck import cramped, plain_loops
from crosscheck.programs import cases
from crosscheck.ways import eager
from fuzzing import begin
from indicial.backends.cpu.runtime import host
from indicial.backends.pipeline import Options
from indicial.frontend.calling.native import OnHost
from indicial.frontend.calling.ranged_code import RangedOnHost
from indicial.frontend.calling.ranges import NumbersNeededError, Ranged
from indicial.frontend.calling.sizes import sizes_of
from indicial.frontend.calling.traced import Invocation
from indicial.frontend.tracing import trees
from indicial.ir.core import setting
from indicial.ir.tuning import Tuning
from processors import WIDTHS, compiling_for

BATCH = 100  # Draws for each seed.
FUSED = (Options(threads=1, check=True), Options(threads=3, parallel_work=0, check=True))
WAYS = [(options, Tuning()) for options in FUSED]
WAYS += [(replace(options, target=cramped.TARGET), cramped.TUNING) for options in FUSED]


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
            with np.errstate(all="ignore"):  # For the branches of `where` that aren't taken.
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


def digest(case):
    return hashlib.sha256(case.source.encode()).hexdigest()[:16]


def check_against_loops(case, way=None):
    """Half of all programs have every loop shared among threads, and half have tiny budgets."""
    options, tuning = way or WAYS[int(digest(case), 16) % len(WAYS)]
    with setting(tuning=tuning):
        interpret_and_compile(case, options)


def with_gradients(case):
    """What is true of a case, and a function that gives its values and their gradients."""
    truth, f = Truth(case), load(case, Indicial())

    def both(x, m, s, k, u):
        if truth.values is None:
            return f(x, m, s, k, u), None
        values, pullback = ix.vjp(lambda x, m, s: f(x, m, s, k, u), x, m, s)
        return values, pullback(tuple(truth.weights))

    return truth, both


def interpret_and_compile(case, options):
    truth, both = with_gradients(case)
    try:
        program = ix.trace(both, *truth.args)
    except IndexError:  # An index that is known can be found out of range this early.
        assert truth.values is None
        return
    truth.check(program.vectorize().simplify())
    traced = program._traced

    def compiled(*args):
        target = options.target and replace(options.target, vector_bytes=host().vector_bytes)
        on_host = OnHost(traced, replace(options, target=target))
        return traced.package(on_host.run(trees.flatten(args)[0]))

    for cpu in WIDTHS:
        with compiling_for(cpu):
            truth.check(compiled)


def check_for_a_range(case):
    """Traced with every axis of `x` and `m` open, at the program's sizes and at larger ones."""
    truth, f = Truth(case), load(case, Indicial())
    if truth.values is None:
        return

    def both(x, m, s, k, u, weights):
        values, pullback = ix.vjp(lambda x, m, s: f(x, m, s, k, u), x, m, s)
        return values, pullback(tuple(weights))

    invocation = Invocation.of(both, (*truth.args, truth.weights), {})
    leaves = invocation.leaves
    opened = [slot for slot, size in sizes_of(leaves).items() if slot.leaf < 2 and size > 1]
    try:
        ranged = Ranged(invocation, opened)
    except NumbersNeededError:
        return
    code = RangedOnHost(ranged, OnHost(ranged.traced, FUSED[int(digest(case), 16) % 2]))
    truth.check(lambda *args: code.call([*args, *truth.weights], ()))
    if "inferred" in case.source:  # Plain loops are told that size, so they can't follow it.
        return
    try:
        larger = Truth(case._replace(size=case.size + 1, shape=tuple(n + 1 for n in case.shape)))
    except ValueError:
        return
    weights = truth.weights if larger.values is None else larger.weights
    if ranged.admit([*larger.args, *weights]):
        larger.check(lambda *args: code.call([*args, *weights], ()))


def check_optimism(case):
    """Among zeros, infinities and NaNs, a program that may start again equals a careful one."""
    truth, both = with_gradients(case)
    if truth.values is None:
        return
    random = np.random.default_rng(int(digest(case), 16))
    truth.weights = [w * (random.random(w.shape) < 0.6) for w in truth.weights]
    options, tuning = WAYS[int(digest(case), 16) % len(WAYS)]
    target = options.target and replace(options.target, vector_bytes=host().vector_bytes)
    with setting(tuning=tuning):
        traced = ix.trace(both, *truth.args)._traced
        careful = OnHost(traced, replace(options, target=target, optimistic=False))
        for odd in ([0], [0, 1, -1], [0, np.inf], [0, -np.inf, np.nan]):
            args = [
                np.where(random.random(a.shape) < 0.2, random.choice(odd, a.shape), a).astype(
                    a.dtype
                )
                for a in truth.args[:2]
            ] + list(truth.args[2:])
            try:
                expected = careful.run(args)
            except IndexError:
                continue
            found = OnHost(traced, replace(options, target=target)).run(args)
            for a, b in zip(found, expected, strict=True):
                np.testing.assert_allclose(a, b, truth.tolerance, truth.tolerance)


def check_every_pipeline(case):
    truth, f = Truth(case), load(case, Indicial())
    truth.check(lambda *args: (eager(f)(*args), None))
    if truth.values is not None:
        ix.testing.crosscheck(f, *truth.args)


def run(check, count, first_seed, record):
    """Checks programs until `count` different ones have passed. A failure is shrunk, and raised."""
    lines = [line.split() for line in record.read_text().splitlines()] if record.exists() else []
    passed = {key: int(number) for name, number, key in lines if name == check.__name__}
    number = max([first_seed, *passed.values()])

    def note(case):
        passed[digest(case)] = number
        with record.open("a") as file:
            print(check.__name__, number, digest(case), file=file)

    while len(passed) < count:

        @seed(number)
        @settings(
            max_examples=BATCH,
            database=None,
            deadline=None,
            report_multiple_bugs=False,
            suppress_health_check=list(HealthCheck),
        )
        @given(cases())
        def batch(case):
            if digest(case) not in passed and len(passed) < count:
                check(case)
                note(case)

        batch()
        print(f"{check.__name__}: {len(passed)} programs, up to seed {number}", flush=True)
        number += 1


def main():
    options = begin(
        __doc__,
        10_000,
        ranged={"type": int, "default": 2000, "help": "how many for a range of sizes"},
        singular={"type": int, "default": 1000, "help": "how many among zeros and infinities"},
        crosschecked={"type": int, "default": 300, "help": "how many through every pipeline"},
        record={"type": Path, "default": os.devnull, "help": "a file of what has passed"},
    )
    print("Compiling for", ", ".join(WIDTHS), flush=True)
    run(check_against_loops, options.programs, options.seed, options.record)
    run(check_for_a_range, options.ranged, options.seed, options.record)
    run(check_optimism, options.singular, options.seed, options.record)
    run(check_every_pipeline, options.crosschecked, options.seed, options.record)


if __name__ == "__main__":
    main()
