"""Shows that loops which index arrays, and their gradients, take time linear in their steps.

    python benchmarks/loops.py

A time is the least of many compiled calls. The last column is the gradient's over the function's.
"""

import argparse
import timeit
from functools import partial
from itertools import product

import numpy as np

import indicial as ix

INNER_STEPS = 50


def read(update, x, order):
    return ix.fori_loop(0, len(order), lambda t, s: update(s, x[order[t]]), 0.0)


def nested_read(update, x, order):
    def outer(block, s):
        step = lambda t, s: update(s, x[order[block * INNER_STEPS + t]])
        return ix.fori_loop(0, INNER_STEPS, step, s)

    return ix.fori_loop(0, len(order) // INNER_STEPS, outer, 0.0)


def write(update, x, order):
    def step(t, y):
        y[t + 1] = update(y[t], x[order[t]])
        return y

    return ix.sum(ix.fori_loop(0, len(order), step, ix.zeros(len(order) + 1)))


def while_write(update, x, order):
    """It would stop early if `y` grew too large, so the compiler can't know its trip count."""

    def running(state):
        t, y = state
        return (t < len(order)) & (y[t] < 1e12)

    def step(state):
        t, y = state
        y[t + 1] = update(y[t], x[order[t]])
        return t + 1, y

    return ix.sum(ix.while_loop(running, step, (0, ix.zeros(len(order) + 1)))[1])


LOOPS = read, nested_read, write, while_write
# The cheapest step whose gradient needs a tape shows the overheads most.
UPDATES = {"s * x + 1": lambda s, x: s * x + 1, "sin(s) + x": lambda s, x: ix.sin(s) + x}


def seconds(f, *args):
    compiled = ix.jit(f)
    compiled(*args)
    timer = timeit.Timer(lambda: compiled(*args))
    return min(timer.repeat(repeat=max(5, min(200, int(0.3 / timer.timeit(1)))), number=1))


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--steps", type=int, nargs="+", default=[5_000, 500_000])
    sizes = parser.parse_args(arguments).steps
    if any(steps < 1 or steps % INNER_STEPS for steps in sizes):
        parser.error(f"--steps must be positive multiples of {INNER_STEPS}")

    print("| Step | Loop | Steps | Function, ms | ns a step | Gradient, ms | ns a step | Ratio |")
    print("| --- | --- | ---: | ---: | ---: | ---: | ---: | ---: |")
    for update, loop, steps in product(UPDATES, LOOPS, sizes):
        f, rng = partial(loop, UPDATES[update]), np.random.default_rng(0)
        args = rng.normal(1, 1e-3, steps), rng.permutation(steps)
        value, slope = seconds(f, *args), seconds(ix.grad(f), *args)
        times = " | ".join(f"{t * 1e3:.3f} | {t * 1e9 / steps:.1f}" for t in (value, slope))
        print(f"| `{update}` | {loop.__name__} | {steps:,} | {times} | {slope / value:.1f} |")


if __name__ == "__main__":
    main()
