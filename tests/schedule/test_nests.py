"""What the scheduler makes of sums, masks and stencils, and that the answers hold."""

import numpy as np
import pytest

import indicial as ix
from indicial.schedule.loops import Check, For, Let, Load, Store, When
from schedule.compiling import Built, close, numbers, on_each_machine


@on_each_machine
def test_a_triangular_sum_skips_the_other_half(machine):
    x = numbers(403, 3)

    def energy(x):
        return ix.sum(lambda i, j: ix.where(i < j, 1 / ix.linalg.norm(x[i] - x[j]), 0))

    gaps = x[:, None] - x
    cubes = (np.sum(gaps**2, axis=2) + np.eye(len(x))) ** 1.5
    built = Built(ix.grad(energy), x, machine=machine)
    close(built.run(), -np.sum(gaps / cubes[..., None], axis=1))
    assert built.items(When) and all(loop.takes_turns for loop in built.threaded if loop.shared)
    assert built.scratch_bytes < 20 * x.nbytes


@on_each_machine
def test_the_reverse_of_a_minimum_is_sparse_and_shares_ties(machine):
    points, centres = numbers(301, 5), numbers(203, 5)
    centres[100:110] = centres[:10]

    def cost(centres, points):
        return ix.sum(lambda i: ix.min(lambda j: ix.sum((points[i] - centres[j]) ** 2)))

    gaps = centres - points[:, None]
    distances = np.sum(gaps**2, axis=2)
    wins = distances == distances.min(axis=1, keepdims=True)
    shares = wins / wins.sum(axis=1, keepdims=True)
    built = Built(ix.grad(cost), centres, points, machine=machine)
    close(built.run(), np.einsum("ij,ijk->jk", 2 * shares, gaps))
    assert built.items(When)


@on_each_machine
def test_a_sum_of_masked_terms_is_skipped_where_all_of_them_vanish(machine):
    x, keys = numbers(200, 64), numbers(200, 64, seed=1)

    def at_both_ends(x, keys):
        return ix.sum(ix.where(keys > 0.98, ix.exp(x), 0) - ix.where(keys < -0.98, ix.sin(x), 0))

    built = Built(at_both_ends, x, keys, machine=machine)
    close(built.run(), np.exp(x[keys > 0.98]).sum() - np.sin(x[keys < -0.98]).sum())
    assert built.items(When)


def test_the_tangent_of_a_minimum_is_summed_only_for_its_winners():
    points, centres, along = numbers(101, 7), numbers(203, 7), numbers(203, 7, seed=1)
    centres[100:110] = centres[:10]

    def tangent(centres, along, points):
        nearest = lambda c: ((points[:, None] - c) ** 2).sum(axis=2).min(axis=1)
        return ix.jvp(nearest, (centres,), (along,))[1]

    gaps = centres - points[:, None]
    distances = np.sum(gaps**2, axis=2)
    wins = distances == distances.min(axis=1, keepdims=True)
    built = Built(tangent, centres, along, points)
    close(built.run(), np.einsum("ij,ijk,jk->i", wins, 2 * gaps, along) / wins.sum(axis=1))
    assert built.items(When)


def test_the_second_derivative_of_a_minimum_is_sparse_too():
    points, centres = numbers(301, 16), numbers(203, 16)

    def curvature(centres, points):
        slope = ix.grad(lambda c: ((points[:, None] - c) ** 2).sum(axis=2).min(axis=1).sum())
        return ix.jvp(slope, (centres,), (ix.ones_like(centres),))[1]

    nearest = ((points[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)
    built = Built(curvature, centres, points, optimistic=False)
    close(built.run(), np.outer(np.bincount(nearest, minlength=len(centres)), np.full(16, 2.0)))
    products = {x for x in built.items(Let) if x.op == "mul0"}
    skipped = products.intersection(x for when in built.items(When) for x in when.body.walk())
    assert len(skipped) >= 0.8 * len(products) > 0


def test_a_masked_infinity_is_not_skipped_in_a_plain_product():
    x = numbers(64)
    x[-1] = np.inf
    total = lambda x: ix.sum(lambda i: ix.where(i < 8, ix.exp(x[i]), 0) * ix.sinh(x[i]))
    assert np.isnan(Built(total, x).run())


@on_each_machine
def test_winners_are_found_among_values_that_are_not_stored(machine):
    a, b = numbers(900, 7), numbers(700, 7, seed=1)

    def highest(a, b):
        return ix.max(lambda i, j: ix.sum(lambda k: ix.sin(a[i, k] * b[j, k]) * b[j, 0] ** k))

    scales = b[:, :1] ** np.arange(7)
    i, j = np.unravel_index(np.sum(np.sin(a[:, None] * b) * scales, axis=2).argmax(), (900, 700))
    expected = np.zeros_like(a)
    expected[i] = np.cos(a[i] * b[j]) * b[j] * scales[j]
    built = Built(ix.grad(highest), a, b, machine=machine)
    close(built.run(), expected)
    assert built.scratch_bytes < 900 * 700


@on_each_machine
def test_the_interior_of_a_wide_stencil_has_no_bounds_tests(machine):
    x, w = numbers(3001), numbers(90)
    built = Built(np.convolve, x, w, machine=machine)
    close(built.run(), np.convolve(x, w))
    interior = max(built.items(For), key=lambda loop: loop.size)
    assert not any(item.guards for item in interior.body.walk() if isinstance(item, Load))


def test_small_nests_follow_their_neighbours_onto_threads():
    def sweeps(u):
        for _ in range(2):
            u = ix.exp(-ix.roll(u, 1)) + ix.roll(u, -1)
        return u, ix.roll(u, 2) * u

    u = numbers(4000)
    expected = u
    for _ in range(2):
        expected = np.exp(-np.roll(expected, 1)) + np.roll(expected, -1)
    built = Built(sweeps, u)
    close(built.run(), (expected, np.roll(expected, 2) * expected))
    assert all(loop.tasks == 2 for loop in built.items(For) if loop.size > 3000)
    assert not Built(sweeps, u[:100]).threaded


@on_each_machine
@pytest.mark.parametrize("width", [2, 3, 7, 13])
def test_each_lane_reads_and_writes_a_row_of_its_own(machine, width):
    table, picks = numbers(9, width), np.random.default_rng(0).integers(-9, 9, 203)

    def rows(table, picks):
        return ix.build(lambda i: ix.exp(table[picks[i]] * ix.sin(ix.sum(table[picks[i]]))))

    def both(table, picks):
        return rows(table, picks), ix.grad(lambda t: ix.sum(rows(t, picks)))(table)

    x, slope = table[picks], np.zeros_like(table)
    total = x.sum(axis=1, keepdims=True)
    y = np.exp(x * np.sin(total))
    np.add.at(slope, picks, y * np.sin(total) + np.cos(total) * (x * y).sum(axis=1, keepdims=True))
    close(Built(both, table, picks, machine=machine).run(), (y, slope))


def test_the_gradient_of_a_product_over_pairs_stores_no_pairs():
    x = numbers(2500)
    built = Built(ix.grad(lambda x: ix.prod(lambda i, j: 1 + 1e-4 * x[i] * x[j])), x)
    factors = 1 + 1e-4 * np.outer(x, x)
    close(built.run(), 2e-4 * factors.prod() * (x / factors).sum(axis=1), 1e-9)
    assert built.scratch_bytes < factors.nbytes / 6


def test_a_large_intermediate_is_kept_in_the_result():
    x = numbers(400_000)
    built = Built(ix.nn.softmax, x)
    close(built.run(), np.exp(x) / np.exp(x).sum())
    assert built.scratch_bytes < 1000


def test_a_clipped_index_needs_no_check_unless_its_sum_may_overflow():
    x, at = numbers(50), np.array([-(2**63), -3, 0, 48, 49, 77, 2**63 - 1])
    built = Built(lambda x, at: x[np.clip(at, 0, 48) + 1], x, at)
    close(built.run(), x[np.clip(at, 0, 48) + 1])
    assert not built.items(Check) and not any(load.guards for load in built.items(Load))
    with pytest.raises(IndexError):
        Built(lambda x, at: x[np.minimum(np.maximum(at, 0) + 1, 49)], x, at).run()


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x * x + 1,
        lambda x: (x - x.mean((0, 2, 3), keepdims=True)) ** 2,
        lambda x: 2 * x[1:-1, 1:-1, 1:-1].ravel(),
        lambda x: 2 * x.transpose(0, 2, 1, 3).reshape(6, -1),
        lambda x: np.kron(x[0, 0], x[1, 1]),
        lambda x: np.tile(x, 2),
    ],
)
def test_vectors_step_evenly_however_axes_are_merged(f):
    built = Built(f, x := numbers(6, 5, 12, 20))
    close(built.run(), f(x))
    vectors = [loop for loop in built.items(For) if loop.lanes > 1]
    strides = {
        item.buffer.address(item.indices).stride(loop.name)
        for loop in vectors
        for item in loop.body.walk()
        if isinstance(item, Load | Store)
    }
    assert 1 in strides and strides <= {0, 1}


@on_each_machine
@pytest.mark.parametrize(
    ("f", "shape"),
    [
        (lambda x: x + x.T, (48, 48)),
        (lambda x: np.sum(x * np.sin(x.T)), (40, 40)),
        (lambda x: x.transpose(0, 2, 3, 1).reshape(-1, 24) * 2, (5, 24, 5, 7)),
    ],
)
def test_a_large_array_is_crossed_a_line_at_a_time(machine, f, shape):
    x = numbers(*shape)
    small, large = (
        Built(f, x, machine=machine, thresholds={"cached_bytes": limit, "first_cache_bytes": 512})
        for limit in (x.nbytes, x.nbytes - 1)
    )
    close(large.run(), np.asarray(f(x)))
    assert [loop.size for loop in large.items(For)] != [loop.size for loop in small.items(For)]
    assert any(8 * loop.size in shape for loop in large.items(For))
