"""Tensors, broadcasting by kind and `einsum`, against NumPy on the stored axes."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import indicial as ix


def tensor(spec, *shape):
    return ix.Tensor(np.random.default_rng(shape).normal(size=shape), spec)


def raw(x):
    return np.asarray(x.data)


def test_data_is_stored_as_batch_outputs_inputs():
    t = tensor("b | i, _ -> ij", 2, 3, 4, 5)
    assert (t.batch_shape, t.output_shape, t.input_shape) == ((2,), (3,), (4, 5))
    assert (t.labels, t.spec) == (("b", "ij", "i", None), "b | i _ -> ij")
    assert t.T.spec == "b | ij -> i _"
    assert pickle.loads(pickle.dumps(t)).spec == t.spec


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (lambda a, b: a - b, np.subtract),
        (lambda a, b: 2 / a + abs(b) ** 0.5, lambda a, b: 2 / a + abs(b) ** 0.5),
        (lambda a, b: a > b, np.greater),
        (np.arctan2, np.arctan2),
        (ix.maximum, np.maximum),
        (lambda a, b: ix.where(a > 0, ix.exp(b), 1.0), lambda a, b: np.where(a > 0, np.exp(b), 1)),
        (lambda a, b: np.where(a > 0, b, 0), lambda a, b: np.where(a > 0, b, 0)),
        (lambda a, b: ix.clip(a, None, b), np.minimum),
        (lambda a, b: ix.clip(a, max=b), np.minimum),
        (lambda a, b: ix.nn.relu(input=a * b), lambda a, b: np.maximum(a * b, 0)),
    ],
)
def test_pointwise_functions_broadcast_within_each_kind(ours, theirs):
    a, b = tensor("t b | _", 2, 3, 1), tensor("_ | i -> p o", 3, 4, 5, 6)
    result = ours(a, b)
    assert result.spec == "t b | i -> p o"
    assert_allclose(raw(result), theirs(raw(a)[..., None, None], raw(b)), strict=True)


@pytest.mark.parametrize("plain", [np.asarray, ix.asarray])
def test_a_plain_array_is_all_outputs_on_either_side(plain):
    t, v = tensor("b | i -> o", 3, 3, 3), np.arange(3.0)
    for result in (t * plain(v), plain(v) * t, np.multiply(plain(v), t)):
        assert_allclose(raw(result), raw(t) * v[:, None])
    assert_allclose(raw(ix.clip(t, min=plain(v))), np.maximum(raw(t), v[:, None]))
    assert_allclose(raw(t @ plain(v)), raw(t) @ v)


def test_python_numbers_are_weak():
    t = tensor("b | o", 2, 3).astype(np.float32)
    assert (t * 2.5).dtype == ix.jit(lambda t, s: t * s)(t, 2.5).dtype == np.float32


def test_transforms_add_and_remove_leading_batch_axes():
    w, x = tensor("i -> o", 4, 3), tensor("b | i", 5, 3)
    mapped = ix.vmap(lambda row: w @ row)(x)
    assert mapped.spec == "_ | o"
    assert_allclose(raw(mapped), raw(x) @ raw(w).T)
    built = ix.build(lambda k: (w @ x) * k, 2)
    assert built.spec == "_ b | o"
    assert_allclose(raw(built)[1], raw(mapped))


@pytest.mark.parametrize(
    ("axis", "inside", "outside"),
    [
        (1, "b | i -> p", "b _ | i -> p"),
        (2, "b | i -> o", "b | i -> o _"),
        (-1, "b | o p", "b | o p _"),
    ],
)
def test_vmap_over_any_axis_leaves_the_others_their_labels(axis, inside, outside):
    def double(parts):
        assert parts["x"].spec == inside
        return parts["x"] * 2, "text"

    x = tensor("b | i -> o p", 2, 2, 2, 2)
    doubled, _ = ix.vmap(double, axis, axis)({"x": x})
    assert doubled.spec == outside
    assert_allclose(raw(doubled), 2 * raw(x))


def test_einsum_passes_labels_and_places_results():
    a, b = tensor("n | row col", 2, 3, 3), tensor("_", 3)
    assert ix.einsum("...|i j; j => ...|j->i", a, b).spec == "n | col -> row"
    assert ix.einsum("bij,j->ib", a, b).spec == "row n"
    assert_allclose(raw(ix.einsum("...ij,j", a, b)), raw(a) @ raw(b))
    v = raw(b)
    assert isinstance(ix.einsum("i => i", v), ix.Array)
    assert_allclose(ix.einsum("i => i i", v), np.diag(v))
    assert_allclose(ix.einsum("i => 2 i", v), [0 * v, 0 * v, v])
    assert_allclose(ix.einsum("_ i i => i", raw(a)), np.einsum("bii->i", raw(a)))
    assert_allclose(ix.einsum("i; i; i =>", v, v, v), np.sum(v**3))


@pytest.mark.parametrize(
    ("spec", "marks"),
    [
        ("i j; i k => k; j", "             ^"),
        ("i j; j+k => k", "      ^"),
        ("i ...; j k => k", "  ^^^"),
        ("a|b|c; j k => k", "   ^"),
        ("i j; j k => zz", "            ^^"),
        ("i j; i k => k", "^    ^"),  # Sizes 2 and 3.
        ("i j; k j => k", "  ^    ^"),  # Labels b and c.
        ("i 3; j k => k", "  ^"),
        ("i; j k => k", "^"),
        ("b|i j; j k => k", "^"),
        ("i j; j k -> k", "   ^"),
        ("ij,ik->k", "^  ^"),
        ("ij,jk->kk", "        ^"),
        ("...j,jk->k", "^^^"),
    ],
)
def test_an_error_points_into_the_spec(spec, marks):
    with pytest.raises(ix.ShapeError) as caught:
        ix.einsum(spec, tensor("_ b", 2, 3), tensor("_ c", 3, 3))
    assert f"    {spec}\n    {marks}\n" in str(caught.value)
    assert __file__ in str(caught.value)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: tensor("ij", 2, 3),
        lambda: tensor("... j", 2, 3),
        lambda: tensor("i -> j | b", 2, 3, 4),
        lambda: tensor("b | _", 2, 3) + tensor("_ | _", 3, 3),
        lambda: tensor("_ -> _", 2, 3) @ tensor("_", 1),
        lambda: tensor("_ -> _", 2, 3) @ tensor("_ _", 1, 3),
        lambda: ix.einsum("i; j => i", np.ones(2)),
    ],
)
def test_axes_that_do_not_fit(mistake):
    with pytest.raises(ix.ShapeError):
        mistake()


@pytest.mark.parametrize("function", [np.asarray, np.sum, ix.sum, np.add.reduce])
def test_kinds_are_never_dropped_silently(function):
    with pytest.raises(TypeError, match=r"\.data"):
        function(tensor("b | o", 2, 3))
