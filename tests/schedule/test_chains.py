"""Chains of stencils share tiles, and give NumPy's values and the interpreter's slopes."""

import numpy as np
import pytest

import indicial as ix
from schedule.compiling import MACHINES, Built, close, numbers, on_each_machine

SMALL_TILES = {
    "chained_bytes": 64,
    "tiled_bytes": 64,
    "tile_bytes": 1024,
    "first_cache_bytes": 1024,
    "reread_bytes": 1 << 30,
    "halo_bytes": 32,
    "most_halo_rows": 20,
    "halos_in_tile": 1,
}


def runge_kutta(rate, u, steps):
    for _ in range(steps):
        a = rate(u)
        b = rate(u + a / 20)
        c = rate(u + b / 20)
        u = u + (a + 2 * b + 2 * c + rate(u + c / 10)) / 60
    return u


def lorenz(x):
    return (np.roll(x, -1, 0) - np.roll(x, 2, 0)) * np.roll(x, 1, 0) - x


@on_each_machine
@pytest.mark.parametrize(("shape", "steps"), [((300_007,), 12), ((1001, 300), 2)])
def test_the_stages_of_a_step_are_never_stored_whole(machine, shape, steps):
    u = numbers(*shape)
    built = Built(lambda u: runge_kutta(lorenz, u, steps), u, machine=machine)
    np.testing.assert_array_equal(built.run(), runge_kutta(lorenz, u, steps))
    assert built.scratch_bytes < 3 * u.nbytes  # Whole, they take five arrays or more.


def fluxes_in_place(u):
    u = u.copy()
    for _ in range(15):
        flux = np.tanh(u[1:] - u[:-1])
        limited = np.sin(flux[1:] * flux[:-1])
        u[2:-2] += (limited[2:] - limited[:-2]) / 10
    return u


def narrow_types(u):
    rises, level = np.sin(u) > 0, (u * 9).astype(np.int8) * 3
    return np.where(np.roll(rises, 1, 0) & np.roll(rises, -2, 0), np.roll(level, 8, 0) * level, u)


def read_backwards_too(u):
    first = np.sin(u) * u
    second = np.cos(first[1:] + first[:-1])
    return second[1:] * second[:-1] + first[::-1][2:]


def along_a_diagonal(u):
    stage, i = np.exp(u) * u, np.arange(len(u) - 1)
    return stage[i + 1, i % u.shape[1]] * stage[i, 0]


@on_each_machine
@pytest.mark.parametrize("f", [fluxes_in_place, narrow_types, read_backwards_too, along_a_diagonal])
def test_what_a_neighbouring_tile_writes_is_never_read(machine, f):
    u = numbers(211, 20)
    close(Built(f, u, machine=machine, thresholds=SMALL_TILES, parallel_work=0).run(), f(u))


def shifted(x, by, edge):
    if edge == "periodic":
        return np.roll(x, by, 0)
    if edge == "valid":
        return x[3 + by : len(x) - 3 + by]
    return np.pad(x, [(3, 3)] + [(0, 0)] * (x.ndim - 1))[3 + by : len(x) + 3 + by]


def stencils(seed):
    """A few stages, of which some are also returned, summed, or read again later."""
    random = np.random.default_rng(seed)
    kinds = [["periodic"], ["zero"], ["valid"], ["periodic", "zero"], ["periodic", "zero", "valid"]]
    edges = random.choice(kinds[seed % 5], random.integers(2, 5))
    stages = [(edge, *random.integers(-3, 4, 3).tolist(), random.integers(8)) for edge in edges]

    def step(x):
        others, before = [], x
        for edge, a, b, c, use in stages:
            new = np.sin(shifted(x, a, edge)) * shifted(x, b, edge)
            if use % 2 and before.shape == x.shape:
                new = new + shifted(before, c, edge)
            if use == 2:
                new = new - np.mean(new**2, axis=tuple(range(1, x.ndim)), keepdims=True)
            others += {4: [np.sum(new)], 5: [new.max()], 6: [new]}.get(use, [])
            before, x = x, new
        return x, others

    def f(x):
        if "valid" not in edges and seed % 2:
            for _ in range(5):
                x = (x + np.sin(step(x)[0])) / 2
        last, others = step(x)
        return last, *others

    rows = [(), (3,), (20,), (2, 17)][random.integers(4)]
    return f, random.uniform(-1, 1, (random.integers(110, 400), *rows))


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(30))
def test_generated_stencils(seed):
    (f, x), machine = stencils(seed), list(MACHINES)[seed % 3]
    total = lambda x: sum(np.sum(np.cos(value + 1)) for value in f(x))
    both = lambda x: (*f(x), ix.grad(total)(x)) if seed % 4 else f(x)
    options = {"machine": machine, "parallel_work": 0}
    built = Built(both, x, thresholds=SMALL_TILES, **options)
    results, expected = built.compiled.entry()(*built.arguments), f(x)
    close(results[: len(expected)], tuple(map(np.asarray, expected)))
    if seed % 4:
        close(results[-1], np.asarray(ix.trace(ix.grad(total), x).vectorize()(x)), 1e-9)
