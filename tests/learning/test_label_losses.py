"""What the acceptance tests of the losses leave out: derivatives, bad labels and other shapes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import indicial as ix
from indicial import nn

both_ways = pytest.mark.parametrize("run", [lambda f: f, ix.jit], ids=["eager", "jit"])
LOGITS = 3 * np.random.default_rng(0).normal(size=(4, 3))
LABELS = np.array([2, -1, 0, 1])
TARGETS, KEPT = LABELS[:, None] == np.arange(3), LABELS[:, None] >= 0


@both_ways
@pytest.mark.parametrize("label_dtype", [np.int64, np.uint8, np.uint64])
def test_cross_entropy_is_the_mean_over_unmasked_rows(label_dtype, run):
    logits = np.where(KEPT, LOGITS, np.nan)  # What is masked must not leak.
    value, slopes = run(ix.value_and_grad(nn.cross_entropy))(logits, LABELS.astype(label_dtype))
    assert_allclose(value, -special.log_softmax(LOGITS, 1)[TARGETS].mean())
    assert_allclose(slopes, KEPT * (special.softmax(LOGITS, 1) - TARGETS) / 3)


def test_cross_entropy_in_other_layouts():
    each = -(special.log_softmax(LOGITS, 1) * TARGETS).sum(axis=1)
    assert_allclose(nn.cross_entropy(LOGITS.T[None], LABELS[None], reduction="none"), [each])
    assert_allclose(nn.cross_entropy(LOGITS, LABELS, reduction="sum"), each.sum())
    assert_allclose(nn.cross_entropy(LOGITS[0], 2), each[0])
    assert float(nn.cross_entropy(LOGITS, np.full(4, nn.MASKED_LABEL))) == 0
    assert float(nn.cross_entropy(np.array([[-np.inf, 1e4]]), [1])) == 0


@both_ways
def test_losses_are_differentiable(run):
    def slopes(y, labels, scale):
        squared = lambda y: ix.sum(nn.loss_and_deltas(y, abs(labels), "sum_squared")[0])
        entropy = lambda y, k: ix.sum(nn.loss_and_deltas(y, labels, "cross_entropy", 3, scale)[k])
        return ix.grad(squared)(y), ix.grad(entropy)(y, 0), ix.grad(entropy)(y, 1)

    y = special.softmax(LOGITS, 1)
    squared, of_loss, of_deltas = run(slopes)(y, LABELS, 2.0)
    assert_allclose(squared, y - np.eye(3)[abs(LABELS)])
    assert_allclose(of_loss, -1 / y * TARGETS)
    assert_allclose(of_deltas, KEPT * np.full(3, 1.5))


def sum_squared_deltas(y, labels):
    return nn.loss_and_deltas(y, labels, "sum_squared")[1]


@both_ways
@pytest.mark.parametrize(
    "function", [sum_squared_deltas, nn.num_correct, ix.grad(nn.cross_entropy)]
)
def test_a_label_out_of_range(function, run):
    function = run(function)
    for labels in (np.array([0, 1, 2, 3]), np.array([0, -2, 0, 0]), np.full(4, 2**64 - 2)):
        with pytest.raises(IndexError, match="3 classes"):
            function(LOGITS, labels)


@both_ways
def test_sum_squared_refuses_a_masked_label_when_compiled_too(run):
    with pytest.raises(ValueError, match="masked"):
        run(sum_squared_deltas)(LOGITS, LABELS)


def test_bad_arguments():
    with pytest.raises(TypeError, match="integer"):
        nn.cross_entropy(LOGITS, LABELS.astype(float))
    with pytest.raises(ix.ShapeError):
        nn.num_correct(LOGITS, LABELS[:1])
    with pytest.raises(ValueError, match="hinge"):
        nn.loss_and_deltas(LOGITS, LABELS, "hinge")
