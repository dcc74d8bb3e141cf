"""Activations and layers against plain loops, and their gradients against finite differences."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import indicial as ix
from indicial import nn

both_ways = pytest.mark.parametrize("run", [lambda f: f, ix.jit], ids=["eager", "jit"])


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def agree(run, ours, theirs, *args):
    """The values, and the slope of a weighted sum along one direction for each argument."""
    expected = theirs(*args)
    weights = np.cos(np.arange(np.size(expected))).reshape(np.shape(expected))

    def both(*args):
        value, pullback = ix.vjp(ours, *args)
        return value, pullback(weights)

    value, grads = run(both)(*args)
    assert_allclose(value, expected, atol=1e-12, strict=True)
    for k, grad in enumerate(grads):
        step = 1e-6 * np.sin(np.arange(grad.size) + 1).reshape(grad.shape)
        up, down = (theirs(*args[:k], args[k] + s, *args[k + 1 :]) for s in (step, -step))
        assert_allclose(np.sum(grad * step), np.sum((up - down) * weights) / 2, 1e-5, 1e-12)


def taps(x, kernel, stride, padding, dilation, fill):
    """Yields each output position, and the pixels that its window covers."""
    x = np.pad(x, [(0, 0), (0, 0), *padding], constant_values=fill)
    spans = [(k - 1) * d + 1 for k, d in zip(kernel, dilation)]
    for i, top in enumerate(range(0, x.shape[2] - spans[0] + 1, stride[0])):
        for j, left in enumerate(range(0, x.shape[3] - spans[1] + 1, stride[1])):
            window = x[:, :, top : top + spans[0], left : left + spans[1]]
            yield (i, j), window[:, :, :: dilation[0], :: dilation[1]]


def assembled(pixels):
    result = np.zeros((*pixels[0, 0].shape, *np.add(max(pixels), 1)))
    for (i, j), values in pixels.items():
        result[:, :, i, j] = values
    return result


@both_ways
@pytest.mark.parametrize(
    ("stride", "padding", "margins", "dilation", "groups"),
    [
        ((1, 1), 0, [(0, 0), (0, 0)], (1, 1), 1),
        ((2, 3), (2, 1), [(2, 2), (1, 1)], (2, 1), 2),
        ((1, 1), "same", [(1, 1), (1, 2)], (1, 3), 4),
    ],
)
def test_conv2d(stride, padding, margins, dilation, groups, run):
    def by_loops(x, w, b):
        pixels = {}
        for at, window in taps(x, w.shape[2:], stride, margins, dilation, 0):
            parts = np.split(window, groups, axis=1)
            sums = [(parts[f * groups // len(w)] * w[f]).sum((1, 2, 3)) for f in range(len(w))]
            pixels[at] = np.transpose(sums) + b
        return assembled(pixels)

    ours = lambda x, w, b: nn.conv2d(x, w, b, stride, padding, dilation, groups)
    agree(run, ours, by_loops, normal(2, 4, 7, 8), normal(8, 4 // groups, 3, 2), normal(8))


@both_ways
@pytest.mark.parametrize(
    ("options", "stride", "margins", "dilation"),
    [
        ({}, (3, 2), [(0, 0), (0, 0)], (1, 1)),
        ({"stride": (1, 2), "padding": 1, "dilation": 2}, (1, 2), [(1, 1), (1, 1)], (2, 2)),
        ({"ceil_mode": True}, (3, 2), [(0, 2), (0, 0)], (1, 1)),
    ],
)
def test_max_pool2d(options, stride, margins, dilation, run):
    def by_loops(x):
        found = taps(x, (3, 2), stride, margins, dilation, -np.inf)
        return assembled({at: window.max(axis=(2, 3)) for at, window in found})

    agree(run, lambda x: nn.max_pool2d(x, (3, 2), **options), by_loops, normal(2, 3, 7, 8) - 5)


def test_one_image_and_other_dtypes():
    x, w = normal(2, 5, 5), normal(3, 2, 2, 2)
    expected = np.asarray(nn.conv2d(x[None], w))[0]
    assert_allclose(nn.conv2d(x, w), expected)
    half = np.asarray(nn.conv2d(x.astype(np.float16), w.astype(np.float16)))
    assert_allclose(half, expected.astype(np.float16), atol=1e-2, strict=True)
    whole = np.array([[[-5, -4], [-3, -2]]], np.int8)
    assert_allclose(np.asarray(nn.max_pool2d(whole, 2, padding=1)), whole, strict=True)


def normalised(x, weight, bias):
    rows = [(row - row.mean()) / math.sqrt(row.var() + 1e-5) for row in x]
    return np.array(rows) * weight + bias


def gelu_by_tanh(x):
    return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


X = 3 * normal(3, 4, 5)
FORMULAS = {
    "relu": (nn.relu, lambda x: np.maximum(x, 0), X),
    "sigmoid": (nn.sigmoid, special.expit, X),
    "gelu": (nn.gelu, lambda x: x * special.ndtr(x), X),
    "gelu by tanh": (lambda x: nn.gelu(x, approximate="tanh"), gelu_by_tanh, X),
    "softmax": (lambda x: nn.softmax(x + 1000, dim=1), lambda x: special.softmax(x, 1), X),
    "log_softmax": (nn.log_softmax, lambda x: special.log_softmax(x, -1), X),
    "linear": (nn.linear, lambda x, w, b: x @ w.T + b, X, normal(2, 5), normal(2)),
    "layer_norm": (lambda x, w, b: nn.layer_norm(x, (4, 5), w, b), normalised, X, X[0], X[1]),
}


@both_ways
@pytest.mark.parametrize("name", FORMULAS)
def test_formulas(name, run):
    agree(run, *FORMULAS[name])


@both_ways
def test_activations_at_zero_and_in_the_tails(run):
    def slopes(x):
        first = ix.grad(nn.sigmoid)
        return nn.sigmoid(x), first(x), ix.grad(first)(x), ix.grad(nn.relu)(x), nn.gelu(x)

    x = np.array([-np.inf, -800, -40, 0, 40, 800, np.inf])
    value, first, second, step, gelu = run(ix.vmap(slopes))(x)
    up, down = special.expit(x), special.expit(-x)
    assert_allclose([value, first, second], [up, up * down, up * down * (down - up)], rtol=1e-12)
    assert_allclose(step, x > 0)
    assert_allclose(gelu, np.maximum(x, 0))
    assert np.isnan(np.asarray(run(nn.relu)(np.nan)))


@pytest.mark.parametrize("function", [nn.relu, nn.sigmoid, nn.gelu, nn.softmax, nn.log_softmax])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_activations_keep_the_dtype(function, dtype):
    x = X.astype(dtype)
    expected = np.asarray(function(x.astype(float))).astype(dtype)
    assert_allclose(np.asarray(function(x)), expected, rtol=1e-3, atol=1e-6, strict=True)


IMAGES, FILTERS = np.ones((1, 4, 5, 5)), np.ones((6, 4, 3, 3))


@pytest.mark.parametrize(
    ("mistake", "kind"),
    [
        (lambda: nn.conv2d(IMAGES, FILTERS, groups=2), ix.ShapeError),
        (lambda: nn.conv2d(IMAGES, FILTERS, np.ones(1)), ix.ShapeError),
        (lambda: nn.conv2d(IMAGES, FILTERS, dilation=3), ix.ShapeError),
        (lambda: nn.conv2d(IMAGES[0, 0], FILTERS), ix.ShapeError),
        (lambda: nn.conv2d(IMAGES, FILTERS, stride=0), ValueError),
        (lambda: nn.conv2d(IMAGES, FILTERS, stride=1.5), TypeError),
        (lambda: nn.conv2d(IMAGES, FILTERS, stride=2, padding="same"), ValueError),
        (lambda: nn.max_pool2d(IMAGES, 2, padding=2), ValueError),
        (lambda: nn.layer_norm(IMAGES, 4), ix.ShapeError),
        (lambda: nn.linear(IMAGES, np.ones((5, 2))), ix.ShapeError),
        (lambda: nn.gelu(IMAGES, approximate="fast"), ValueError),
    ],
)
def test_bad_arguments(mistake, kind):
    with pytest.raises(kind, match="test_layers"):
        mistake()
