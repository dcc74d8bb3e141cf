"""Basic and advanced indexing, read and written, against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import indicial as ix
from cases import assert_like

shapes = hnp.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4)


@st.composite
def mixed_keys(draw, shape):
    """Integers, slices, index arrays, masks, None and `...`, in any order. Some don't fit."""
    block = draw(hnp.array_shapes(min_dims=1, max_dims=2, min_side=1, max_side=3))
    items, axis = [], 0
    while axis < len(shape):
        size = shape[axis]
        kind = draw(st.sampled_from(["array", "slice", "int", "array", "mask", "new", "rest"]))
        positions, taken = st.integers(-size, max(size - 1, 0)), 1
        if kind == "array":
            own = draw(hnp.broadcastable_shapes(block, min_dims=1, max_dims=2, max_side=3))
            items.append(draw(hnp.arrays(st.sampled_from(["i8", "i1"]), own, elements=positions)))
        elif kind == "mask":
            taken = draw(st.integers(1, len(shape) - axis))
            items.append(draw(hnp.arrays(bool, shape[axis : axis + taken])))
        elif kind == "new":
            items.append(draw(st.sampled_from([None, None, True, False])))
            taken = 0
        elif kind == "rest" and not any(item is ... for item in items):
            items.append(...)
            taken = draw(st.integers(0, len(shape) - axis))
        else:
            items.append(draw(st.integers(-size, size) if kind == "int" else st.slices(size)))
        axis += taken
    return tuple(items)


@st.composite
def indexed(draw):
    shape = draw(shapes)
    key = draw(mixed_keys(shape) | hnp.basic_indices(shape, allow_newaxis=True) | mixed_keys(shape))
    return np.arange(1.0, np.prod(shape) + 1).reshape(shape), key


def written(x, key, value):
    x = x.copy()
    x[key] = value
    return x


def doubled(x, key):
    x = x.copy()
    x[key] *= 2
    return x


def numbered(shape):
    return -np.arange(1.0, np.prod(shape) + 1).reshape(shape)


def is_refused(x, key):
    try:
        x[key]
    except IndexError:
        return True
    return False


@settings(max_examples=500)
@given(indexed())
def test_eager_indexing(example):
    x, key = example
    array = ix.asarray(x.copy())
    if is_refused(x, key):
        with pytest.raises(IndexError):
            array[key]
        return
    if not x.size and not x[key].size and is_refused(array, key):
        return  # NumPy skips the bounds check of an index array when the result is empty.
    value = numbered(x[key].shape)
    assert_like(array[key], x[key])
    assert_like(written(array, key, value), written(x, key, value))
    assert_like(doubled(array, key), doubled(x, key))
    if value.shape:  # What NumPy gives as a view writes through, and a copy doesn't.
        array[key][...] = x[key][...] = value
        assert_like(array, x)


@settings(max_examples=60)
@given(indexed().filter(lambda example: example[0].size and not is_refused(*example)))
def test_compiled_indexing_and_its_derivatives(example):
    x, key = example
    items = key if isinstance(key, tuple) else (key,)
    traced = {k: a for k, a in enumerate(items) if isinstance(a, np.ndarray) and a.dtype != bool}
    value, weights = numbered(x[key].shape), np.cos(x)

    def everything(x, value, traced):
        key = tuple(traced.get(k, item) for k, item in enumerate(items))
        of_read = ix.grad(lambda x: ix.sum(x[key] * value))(x)
        of_write = ix.grad(lambda x, v: ix.sum(written(x, key, v) * weights), (0, 1))(x, value)
        return x[key], written(x, key, value), doubled(x, key), of_read, of_write

    of_read, after = np.zeros_like(x), written(x, key, value)
    np.add.at(of_read.reshape(-1), x[key].astype(int).ravel() - 1, value.ravel())
    of_value = np.reshape([weights[after == v].sum() for v in value.ravel()], value.shape)
    expected = x[key], after, doubled(x, key), of_read, (weights * (after > 0), of_value)
    assert_like(ix.jit(everything)(x, value, traced), expected)
    assert_like(everything(ix.asarray(x), value, traced), expected)


@pytest.mark.parametrize("key", [1.0, "a", [0.5], (0, 0, 0), (..., ...), [True], 2**70, [0, 2]])
def test_a_bad_key_is_an_index_error(key):
    with pytest.raises(IndexError):
        ix.zeros((2, 3))[key]


VIEWS = [
    lambda xp, x: xp.reshape(x, (3, 2, 2)),
    lambda xp, x: xp.reshape(x.T, -1),
    lambda xp, x: xp.reshape(x[:, ::2], -1),
    lambda xp, x: xp.reshape(x, -1, copy=True),
    lambda xp, x: xp.flip(xp.transpose(x), 0)[1:],
    lambda xp, x: xp.squeeze(xp.moveaxis(xp.expand_dims(x, 0), 0, 1)),
    lambda xp, x: xp.unstack(x, axis=1)[2],
    lambda xp, x: xp.asarray(x),
    lambda xp, x: xp.astype(x, float, copy=False),
    lambda xp, x: xp.astype(x, float),
    lambda xp, x: xp.take(x, 1, axis=0),
    lambda xp, x: xp.roll(x, 0),
    lambda xp, x: xp.tile(x, 1),
    lambda xp, x: xp.pad(x, 0),
    lambda xp, x: xp.sum(x, ()),
    lambda xp, x: xp.concat([x]),
    lambda xp, x: xp.clip(x),
]


@pytest.mark.parametrize("run", [lambda f: f, ix.jit])
def test_a_result_writes_through_where_numpys_does(run):
    def after(x, xp=ix):
        copies = [xp.array(x) for _ in VIEWS]
        for view, copy in zip(VIEWS, copies, strict=True):
            view(xp, copy)[1] = -1
        return copies

    x = np.arange(12.0).reshape(3, 4)
    assert_like(run(after)(x), after(x, np))
