"""Matrix products and convolutions, at sizes that leave every kind of edge."""

import numpy as np
import pytest

import indicial as ix
from indicial.primitives.reduction import contract
from indicial.schedule.loops import Call, For, Load
from schedule.compiling import Built, close, numbers, on_each_machine


@on_each_machine
@pytest.mark.parametrize(
    ("spec", "left", "right"),
    [
        ("ik,kj->ij", (6, 6), (6, 6)),
        ("ik,kj->ij", (37, 1100), (1100, 41)),
        ("ki,kj->ij", (5003, 7), (5003, 9)),
        ("ik,jk->ij", (301, 19), (70, 19)),
        ("ki,kj->ji", (700, 9), (700, 130)),
        ("bik,bkj->ibj", (3, 50, 10), (3, 10, 10)),
        ("ikb,kjb->ijb", (7, 9, 35), (9, 8, 35)),
        ("ikb,kjb->ijb", (25, 26, 33), (26, 27, 33)),
        ("iakl,lkbj->iajb", (5, 3, 4, 7), (7, 4, 2, 9)),
    ],
)
def test_a_product_equals_numpys(machine, spec, left, right):
    a, b = numbers(*left), numbers(*right, seed=1)
    close(
        Built(lambda a, b: ix.einsum(spec, a, b), a, b, machine=machine).run(),
        np.einsum(spec, a, b),
    )


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(35))
def test_a_tensors_axes_may_lie_in_any_order(seed):
    rng = np.random.default_rng(seed)
    sizes = dict(zip("ijklmnb", [*rng.choice([3, 4, 5], 6), rng.choice([1, 3])]))
    left, right, result = ("".join(rng.permutation([*x])) for x in ("bijmn", "bklmn", "bijkl"))
    a, b = (numbers(*map(sizes.get, x)) for x in (left, right))

    def twice(a, b):
        product = np.einsum(f"{left},{right}->{result}", a, b)
        return product, np.einsum(f"{result},{right}->{left}", np.sin(product), b) + a

    built = Built(twice, a, b, thresholds={"reordering_uses": 6, "shared_terms": 6})
    close(built.run(), twice(a, b))


def test_a_scattered_factor_is_gathered_once_for_the_shared_loop():
    x = numbers(8, 8, 8, 8)
    built = Built(lambda x: np.einsum("ijab,kjcb->ikac", x, x), x)
    close(built.run(), np.einsum("ijab,kjcb->ikac", x, x))
    assert built.items(Call)


@pytest.mark.parametrize("qubits", [(0, 1), (7, 3), (9, 4)])
def test_the_many_axes_of_a_state_are_merged(qubits):
    gate, state, weights = numbers(2, 2, 2, 2), numbers(*[2] * 10), numbers(*[2] * 10, seed=1)

    def applied(gate, state):
        return np.moveaxis(np.tensordot(gate, state, ((2, 3), qubits)), (0, 1), qubits)

    slope = ix.grad(lambda gate, state: (applied(gate, state) * weights).sum(), 1)
    built = Built(lambda *args: (applied(*args), slope(*args)), gate, state)
    close(built.run(), (applied(gate, state), applied(gate.transpose(2, 3, 0, 1), weights)))
    products = [node for node in built.compiled.region.walk() if node.primitive is contract]
    assert products and all(len(node.outputs[0].shape) <= 5 for node in products)


SMALL_CACHES = {
    "large_side": 20,
    "shared_terms": 16,
    "cached_bytes": 0,
    "panel_bytes": 2048,
    "row_block_bytes": 4096,
    "large_grouped_bytes": 4096,
}


@on_each_machine
def test_large_products_pack_both_factors_in_either_order(machine):
    a, b = numbers(2, 53, 77), numbers(2, 77, 101)
    turned = [np.ascontiguousarray(x.mT) for x in (a, b)]

    def both(a, b, a_turned, b_turned):
        return a @ b, a_turned.mT @ b_turned.mT

    built = Built(both, a, b, *turned, machine=machine, thresholds=SMALL_CACHES)
    close(built.run(), (a @ b, a @ b))


@on_each_machine
def test_a_few_rows_stream_through_a_wide_factor(machine):
    a, b = numbers(2, 11, 77), numbers(2, 77, 301)
    built = Built(
        np.matmul, a, b, machine=machine, thresholds={"streamed_bytes": 0, "streamed_panels": 2}
    )
    close(built.run(), a @ b)


@on_each_machine
def test_a_symmetric_product_is_half_computed_and_half_copied(machine):
    a = numbers(2, 45, 77)

    def squares(a):
        centred = a[0] - a[0].mean(axis=0)
        return a @ a.mT, centred.T @ centred, a[0] @ a[1].T, a[0, :, 1:] @ a[0, :, :-1].T

    thresholds = SMALL_CACHES | {"tiled_bytes": 0, "fewest_tile_rows": 1}
    built = Built(squares, a, machine=machine, thresholds=thresholds)
    close(built.run(), squares(a))
    mirrored = {load.buffer for load in built.items(Load)}
    results = built.compiled.schedule.main.results
    assert [result in mirrored for result in results] == [True, True, False, False]


def test_a_symmetric_product_that_is_only_reduced_is_never_stored_whole():
    a = numbers(4000, 200)
    assert Built(lambda a: ix.exp(a @ a.T).sum(axis=1), a).scratch_bytes < 8 * 4000**2 / 4


def test_layers_share_their_code():
    def layers(x, *weights):
        for w in weights:
            x = ix.tanh(x @ w)
        return x

    def functions(depth):
        x, weights = numbers(48, 64), [numbers(64, 64, seed=k) for k in range(depth)]
        built = Built(layers, x, *weights)
        close(built.run(), np.asarray(layers(x, *weights)))
        return built.compiled.source.count("define ")

    assert functions(6) == functions(3)


@on_each_machine
def test_a_masked_infinity_stays_out_of_a_products_gradient(machine):
    x, w = numbers(40, 20), numbers(20, 30)
    x[7, 3], x[33, 0] = np.inf, np.nan
    kept = np.isfinite(x).all(axis=1)[:, None]
    slope = ix.grad(lambda w, x: ix.sum(ix.where(kept, ix.sin(x @ w), 0)))
    rows = x[kept[:, 0]]
    close(Built(slope, w, x, machine=machine).run(), rows.T @ np.cos(rows @ w))


@on_each_machine
@pytest.mark.parametrize("d", [10, 24])
def test_tiles_pass_through_products_forward_and_back(machine, d):
    x, q = numbers(2003, d), numbers(30, d, d) / 3

    def energy(q, x):
        return ix.sum(lambda i: ix.logsumexp(lambda k: -ix.sum((q[k] @ x[i]) ** 2)))

    y = np.einsum("krc,ic->ikr", q, x)
    weights = np.exp(-(y**2).sum(axis=2))
    weights /= weights.sum(axis=1, keepdims=True)
    built = Built(ix.grad(energy), q, x, machine=machine)
    close(built.run(), np.einsum("ikr,ic->krc", -2 * weights[..., None] * y, x))
    assert built.scratch_bytes < y.nbytes


@on_each_machine
def test_a_convolution_with_channels_first(machine):
    x, w = numbers(3, 8, 9, 11), numbers(16, 8, 3, 3)
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), axis=(2, 3))
    y = np.einsum("ncijpq,ocpq->noij", windows, w)

    def both(w, x):
        return ix.nn.conv2d(x, w), ix.grad(lambda w: ix.sum(ix.sin(ix.nn.conv2d(x, w))))(w)

    expected = y, np.einsum("ncijpq,noij->ocpq", windows, np.cos(y))
    close(Built(both, w, x, machine=machine).run(), expected)


TRIANGULAR = {
    "left": lambda a, b: np.tril(a) @ b,
    "right": lambda a, b: b.T @ np.triu(a, 3),
    "turned": lambda a, b: np.tril(a, -2).T @ b,
    "a band": lambda a, b: np.triu(np.tril(a, 9), -20) @ b,
    "result": lambda a, b: np.triu(b @ b[::-1].T, -1),
    "both": lambda a, b: np.tril(np.tril(a) @ np.tril(a.T)),
}


@pytest.mark.parametrize("name", TRIANGULAR)
@pytest.mark.parametrize("size", [29, 203])
def test_a_product_with_a_triangle_keeps_the_nans_of_its_zeros(name, size):
    f, a, b = TRIANGULAR[name], numbers(size, size), numbers(size, size - 6)
    runs = {"panel_bytes": 4096, "cached_bytes": 4096}
    entry = Built(f, a, b, thresholds=runs).compiled.entry()
    close(first := entry(a, b)[0], f(a, b))
    odd, infinite = a.copy(), b.copy()
    odd[2, 17] = odd[17, 2] = infinite[15, 1] = np.inf
    with np.errstate(invalid="ignore"):
        close(entry(odd, infinite)[0], f(odd, infinite))
    np.testing.assert_array_equal(entry(a, b)[0], first)


@on_each_machine
def test_the_slopes_of_a_triangular_product(machine):
    a, b, weights = numbers(70, 70), numbers(70, 50), numbers(70, 50, seed=1)
    slopes = ix.grad(lambda a, b: np.sum(weights * (np.tril(a) @ b)), (0, 1))
    expected = np.tril(weights @ b.T), np.tril(a).T @ weights
    close(Built(slopes, a, b, machine=machine).run(), expected)


def test_a_difference_that_one_product_stores_is_not_kept_for_the_next():
    x, centres, maps = numbers(400, 32), numbers(40, 32), numbers(40, 32, 32)

    def f(maps, x, centres):
        scores = np.sum(np.einsum("krc,ikc->ikr", maps, x[:, None] - centres) ** 2, 2)
        return np.sum(np.log(np.sum(scores, 1)))

    gaps = x[:, None] - centres
    images = np.einsum("krc,ikc->ikr", maps, gaps)
    weights = 2 / np.sum(images**2, (1, 2))
    built = Built(ix.grad(f), maps, x, centres)
    close(built.run(), np.einsum("i,ikr,ikc->krc", weights, images, gaps))
    held = [b for loop in built.items(For) for b in loop.body.locals if b.shape[1:] == (40, 32)]
    assert len(held) == 1  # The images alone.
