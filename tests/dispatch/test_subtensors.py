"""Layouts and sub-tensors against plain loops."""

import itertools
import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import indicial as ix


def points(shape):
    return list(itertools.product(*map(range, shape)))


def addresses(shape, strides, offset=0):
    return [offset + sum(i * s for i, s in zip(point, strides)) for point in points(shape)]


@st.composite
def layouts(draw):
    shape = draw(st.lists(st.integers(0, 4), max_size=4))
    step = draw(st.integers(-2, 2))
    even = [step * math.prod(shape[k + 1 :]) for k in range(len(shape))]
    strides = [draw(st.just(stride) | st.integers(-9, 9)) for stride in even]
    return tuple(shape), tuple(strides), draw(st.integers(0, 50))


@given(layouts())
def test_offsets_and_step(parts):
    shape, strides, offset = parts
    layout, expected = ix.Layout(*parts), addresses(*parts)
    assert layout.offsets().tolist() == expected
    assert layout.offsets("F").tolist() == addresses(shape[::-1], strides[::-1], offset)
    gaps = set(np.diff(expected).tolist()) or {1}
    assert layout.step == (gaps.pop() if len(gaps) == 1 else None)


@given(layouts(), st.data())
def test_sub_layouts_tile_the_layout(parts, data):
    rank = len(parts[0])
    axes = data.draw(st.permutations(range(rank)))[: data.draw(st.integers(0, rank))]
    sub, starts = ix.Layout(*parts).along(tuple(k - rank for k in axes))
    table = np.reshape(addresses(*parts), parts[0])
    expected = np.moveaxis(table, sorted(axes), range(-len(axes), 0))
    assert (sub.shape, sub.offset) == (expected.shape[rank - len(axes) :], 0)
    assert_array_equal(np.add.outer(starts, sub.offsets()).ravel(), expected.ravel())


@pytest.mark.parametrize("hold", [np.asarray, ix.asarray])
def test_an_array_is_measured_from_its_lowest_address(hold):
    whole = np.arange(60).reshape(3, 4, 5)
    for view in (whole.T, whole[::-1, 1:, ::-2], np.broadcast_to(whole[1, :, 2], (2, 4))):
        assert_array_equal(ix.Layout.of(hold(view)).offsets(), view.ravel() - view.min())


def test_a_layout_is_a_value():
    layout = ix.Layout([2, np.int32(3)], np.array([3, 1]))
    assert {layout, ix.Layout((2, 3), (3, 1), 0), pickle.loads(pickle.dumps(layout))} == {layout}
    assert layout != ix.Layout((2, 3), (3, 1), 1)
    with pytest.raises(AttributeError):
        layout.offset = 1


@pytest.mark.parametrize("axes", [0, -1, (2, 0), (), None])
def test_views_write_through_and_map_along_agrees(axes):
    x = np.random.default_rng(0).normal(size=(2, 3, 2))
    spanned = sorted(
        np.lib.array_utils.normalize_axis_tuple((0, 1, 2) if axes is None else axes, 3)
    )

    def scale(x):
        for k, view in enumerate(ix.along(x, axes)):
            view[...] = view * (k + 1)
        return x

    expected = x.copy()
    moved = np.moveaxis(expected, spanned, range(-len(spanned), 0))
    outer = moved.shape[: 3 - len(spanned)]
    squares = np.reshape([np.sum(moved[point] ** 2) for point in points(outer)], outer)
    for k, point in enumerate(points(outer)):
        moved[point] *= k + 1
    assert_allclose(scale(x.copy()), expected)
    assert_allclose(ix.jit(scale)(x.copy()), expected)

    def mapped(x):
        return ix.map_along(lambda sub: ix.sum(sub**2), x, axes)

    assert_allclose(np.asarray(mapped(x)), squares, strict=True)
    assert_allclose(ix.grad(lambda x: ix.sum(mapped(x)))(x), 2 * x)


def test_the_sequence_takes_slices_and_traced_positions():
    x = np.arange(24.0).reshape(2, 3, 4)
    assert [view.tolist() for view in ix.along(x, 1)[-2:]] == x[1].T[2:].tolist()
    pick = ix.jit(lambda x, k: ix.along(x, 1)[k])
    assert_array_equal(pick(x, np.int64(-3)), x[1, :, 1])
    with pytest.raises(IndexError, match="no sub-tensor 8"):
        pick(x, np.int64(8))


def test_map_along_gives_a_copy_and_takes_pytrees():
    x, weights = np.arange(6.0).reshape(2, 3), np.array([1.0, 2.0])

    def f(column):
        column[0] = 7.0
        return {"column": column, "dot": ix.sum(lambda i: weights[i] * column[i])}

    result = ix.map_along(f, x, 0)
    assert result["column"].tolist() == [[7, 3], [7, 4], [7, 5]]
    assert result["dot"].tolist() == [13, 15, 17]
    assert_array_equal(x.ravel(), np.arange(6))


@given(st.lists(st.tuples(st.integers(1, 5), st.integers(0, 5)), max_size=4), st.integers(0, 999))
def test_outer_indices(pairs, index):
    outer = [size for size, _ in pairs]
    periods = {k: min(size, period) for k, (size, period) in enumerate(pairs) if period}
    inner = list(periods.values())
    index %= math.prod(inner)
    expected = [
        flat
        for flat, point in enumerate(points(outer))
        if tuple(point[k] % n for k, n in periods.items()) == points(inner)[index]
    ]
    excluded = [k for k in range(len(outer)) if k not in periods]
    assert ix.outer_indices(outer, inner, index, excluded).tolist() == expected


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda: ix.Layout((2, 3), (1,)), ix.ShapeError, "differ in length"),
        (lambda: ix.Layout((-1,), (1,)), ix.ShapeError, "0 or more"),
        (lambda: ix.Layout((2.5,), (1,)), TypeError, "integers"),
        (lambda: ix.Layout((5,), (2**62,)), OverflowError, "64 bits"),
        (lambda: ix.Layout((2,), (1,)).offsets("K"), ValueError, "order"),
        (lambda: ix.Layout((2,), (1,)).along(1), ValueError, "axis 1"),
        (lambda: ix.Layout.of(np.zeros(3, "u1,f8")["f1"]), ValueError, "whole elements"),
        (lambda: ix.along(np.zeros((2, 2)), (0, -2)), ValueError, "repeats"),
        (lambda: ix.along(np.zeros((2, 2)), 0)[2], IndexError, "no sub-tensor 2"),
        (lambda: ix.outer_indices((2, 3), (3,), 3), IndexError, "out of bounds"),
        (lambda: ix.outer_indices((2, 3), (4,), 0), ix.ShapeError, "doesn't fit"),
        (lambda: ix.outer_indices((3,), (2, 3), 0), ix.ShapeError, "doesn't fit"),
        (lambda: ix.outer_indices((2, 3), (3,), 0, (0, 1)), ix.ShapeError, "doesn't fit"),
    ],
)
def test_bad_input(call, kind, words):
    with pytest.raises(kind, match=words):
        call()
