"""Generated chains of reshapes, transposes, slices and contractions, against NumPy."""

import math
from dataclasses import asdict

import numpy as np
import pytest

import indicial as ix
from crosscheck import cramped
from schedule.compiling import MACHINES, Built, close, numbers

TINY = {name: x for name, x in asdict(cramped.TARGET).items() if not name.startswith("vector_")}


def factored(rng, size):
    shape = []
    while size > 1:
        shape.append(int(rng.choice([n for n in range(2, 25) if size % n == 0] or [size])))
        size //= shape[-1]
    return tuple(shape) or (1,)


def linear_step(rng, shape):
    axis, order = int(rng.integers(len(shape))), tuple(map(int, rng.permutation(len(shape))))
    new, before = factored(rng, math.prod(shape)), (slice(None),) * axis
    summed = order[: rng.integers(1, 3)]
    factor = numbers(*(shape[k] for k in summed), *rng.integers(2, 5, len(summed)))
    steps = [
        lambda x: x.reshape(new),
        lambda x: x.transpose(order),
        lambda x: x.transpose(order).reshape(new),
        lambda x: x.reshape(new) + x.transpose(order).reshape(new),
        lambda x: x[(*before, slice(shape[axis] // 4, None))],
        lambda x: np.flip(x, axis) - np.roll(x, 3),
        lambda x: np.repeat(x, 2, axis),
        lambda x: np.tile(x, 2),
        lambda x: x - x.mean(summed, keepdims=True),
        lambda x: np.tensordot(x, factor, (summed, range(len(summed)))),
    ]
    return steps[rng.integers(len(steps))]


def check(seed):
    rng, steps = np.random.default_rng(seed), []
    y = x = numbers(*factored(rng, int(rng.choice([360, 1024, 1536, 2304, 4096]))))
    for _ in range(rng.integers(1, 5)):
        steps.append(linear_step(rng, y.shape))
        y = steps[-1](y)

    def linear(x):
        for step in steps:
            x = step(x)
        return x

    def both(x):
        return np.sin(linear(x)), ix.grad(lambda x: np.sin(linear(x)).sum())(x)

    machine, thresholds = rng.choice([*MACHINES]), TINY if rng.random() < 0.6 else {}
    value, slopes = Built(both, x, machine=machine, thresholds=thresholds).run()
    close(value, np.sin(y))
    direction = numbers(*x.shape, seed=1)
    close(np.vdot(slopes, direction), np.vdot(np.cos(y), linear(direction)), 1e-9)


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(70))
def test_values_and_gradients(seed):
    check(seed)
