"""Loops whose steps are taken together, interleaved, or made in one pass."""

import numpy as np
import pytest

import indicial as ix
from indicial.schedule.loops import For, Repeat
from schedule.compiling import Built, close, numbers, on_each_machine


def horner(c, t):
    return ix.fori_loop(0, len(c), lambda j, total: total * t + c[j], np.zeros(len(t)))


@pytest.mark.parametrize("steps", [16, 19])
def test_short_steps_share_a_pass_and_keep_their_digits(steps):
    c, t = numbers(steps), numbers(70)
    built = Built(horner, c, t)
    np.testing.assert_array_equal(built.run(), np.polyval(c, t))
    assert built.items(Repeat)[0].limit.constant == 4
    slopes = Built(ix.grad(lambda c, t: horner(c, t).sum(), (0, 1)), c, t)
    close(slopes.run(), (np.vander(t, steps).sum(0), np.polyval(np.polyder(c), t)))


@on_each_machine
@pytest.mark.parametrize("count", [40, 43])
def test_long_chains_are_interleaved(machine, count):
    def nearest(points, centres):
        return ((points[:, None] - centres) ** 2).sum(axis=2).min(axis=1)

    points, centres = numbers(700, 16), numbers(count, 16)
    close(Built(nearest, points, centres, machine=machine).run(), nearest(points, centres))


def test_a_stencil_that_is_taped_updates_its_field_in_the_same_pass():
    def diffuse(rates, u):
        def step(_, u):
            return u + rates * ix.build(lambda i: u.get(i - 1) - 2 * u[i] + u.get(i + 1))

        return ix.sum(ix.fori_loop(0, 5, step, u) ** 2)

    def plainly(rates, u):
        for _ in range(5):
            u = u + rates * np.diff(np.pad(u, 1), 2)
        return np.sum(u**2)

    rates, u, direction = numbers(3, 300) / 4
    built = Built(ix.grad(diffuse), rates, u)
    close(built.run() @ direction, plainly(rates + 1e-20j * direction, u).imag * 1e20)
    forward = built.items(Repeat)[0]
    assert forward.swaps
    assert sum(x.size for x in forward.body.items if isinstance(x, For)) == len(u)


def test_threads_merge_their_large_copies_together():
    places = np.random.default_rng(0).integers(0, 50_003, 400_000)
    counted = lambda x: ix.scatter(x, lambda k: ix.asarray(places)[k], 50_003)
    x = numbers(len(places))
    close(Built(counted, x, machine="avx512").run(), np.bincount(places, x, 50_003))
