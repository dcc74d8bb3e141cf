"""Selection against sorting in plain Python."""

import tracemalloc

import ml_dtypes
import numpy as np
import pytest

import indicial as ix

DTYPES = ["?", "i1", "u1", "i2", "u4", "i8", "u8", "f2", ml_dtypes.bfloat16, "f4", "f8"]
both_ways = pytest.mark.parametrize("run", [lambda f: f, ix.jit], ids=["eager", "compiled"])


def sample(dtype):
    """Columns with many ties, and the dtype's extremes."""
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        pool = [limits.min, limits.max, limits.max - 1, 0, 5]
    else:
        pool = [False, True] if dtype.kind == "b" else [-np.inf, -0.0, 0.0, 1.5, np.inf, np.nan]
    x = np.random.default_rng(0).choice(np.array(pool, dtype), (70, 3))
    return np.where((x != x) & (np.arange(3) > 0), x.dtype.type(0), x)


def best_first(column):
    keys = [(True, 0) if v != v else (False, v) for v in column.tolist()]
    return sorted(range(len(keys)), key=keys.__getitem__, reverse=True)


def assert_picks(result, x, indices):
    values, positions = map(np.asarray, result)
    np.testing.assert_array_equal(positions, indices, strict=True)
    expected = x[indices, np.arange(3)]
    assert values.dtype == x.dtype
    np.testing.assert_array_equal(
        *(v.astype("f8") if v.itemsize == 2 else v for v in (values, expected))
    )


@both_ways
def test_every_dtype(run):
    def select(arrays):
        return [
            (ix.top_k(x, 30, 0), ix.max_and_argmax(x, 0), ix.min_and_argmin(x, 0)) for x in arrays
        ]

    arrays = [sample(dtype) for dtype in DTYPES]
    for x, (top, largest, smallest) in zip(arrays, run(select)(arrays), strict=True):
        plain = x.astype("f8") if x.itemsize == 2 else x
        assert_picks(top, x, np.array([best_first(column)[:30] for column in plain.T]).T)
        assert_picks(largest, x, plain.argmax(0))
        assert_picks(smallest, x, plain.argmin(0))


@both_ways
@pytest.mark.parametrize("descending", [False, True])
def test_sorting_every_dtype(run, descending):
    arrays = [sample(dtype) for dtype in DTYPES]
    results = run(lambda arrays: [ix.sort(x, 0, descending=descending) for x in arrays])(arrays)
    for x, got in zip(arrays, map(np.asarray, results), strict=True):
        plain = x.astype("f8") if x.itemsize == 2 else x
        order = np.array([best_first(c) for c in plain.T]).T
        expected = np.take_along_axis(x, order if descending else plain.argsort(0, "stable"), 0)
        is_number = expected == expected
        assert got.dtype == x.dtype and np.array_equal(got == got, is_number)
        assert got[is_number].tobytes() == expected[is_number].tobytes()


def test_a_row_is_sorted_once_for_its_values_and_its_slopes():
    f = ix.value_and_grad(lambda x: np.sort(x) @ np.arange(4.0))
    x = np.array([3.0, 9.0, 1.0, 3.0])
    value, slopes = ix.jit(f)(x)
    assert value == 36 and slopes.tolist() == [1, 3, 0, 2]
    assert ix.explain(f, x).loops.count("sort(") == 1


@both_ways
def test_values_are_differentiable(run):
    def f(x):
        extremes = 10 * ix.max_and_argmax(x).values + 100 * ix.min_and_argmin(x).values
        return (ix.top_k(x, 2).values * np.array([1.0, 2.0])).sum() + extremes

    x = np.array([[3.0, 9.0, 1.0, 4.0], [8.0, 0.0, 7.0, 7.0]])
    assert run(ix.vmap(ix.grad(f)))(x).tolist() == [[0, 11, 100, 2], [11, 100, 2, 0]]


def test_long_rows_are_neither_copied_nor_sorted_without_jit():
    x = np.random.default_rng(1).random((100, 20_000), np.float32)
    assert ix.top_k(x, 5).indices.tolist() == (-x).argsort(kind="stable")[:, :5].tolist()
    assert ix.max_and_argmax(x).indices.tolist() == x.argmax(1).tolist()
    tracemalloc.start()
    try:
        ix.top_k(x, 5), ix.max_and_argmax(x)
        assert tracemalloc.get_traced_memory()[1] < x.nbytes / 8
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("k", [1, 5, 30, 69])
def test_short_rows_are_not_sorted_either(k, monkeypatch):
    x, lengths = sample("f8"), []
    for name in ("sort", "argsort"):

        def recording(rows, *args, sort=getattr(np, name), **options):  # noqa: B008
            lengths.append(rows.shape[-1])
            return sort(rows, *args, **options)

        monkeypatch.setattr(np, name, recording)
    assert_picks(ix.top_k(x, k, 0), x, np.array([best_first(column)[:k] for column in x.T]).T)
    assert set(lengths) == {k}


def test_over_several_axes_the_position_is_flat():
    x = np.random.default_rng(2).random((2, 3, 4))
    assert ix.max_and_argmax(x, None) == (x.max(), x.argmax())
    assert ix.min_and_argmin(x, (2, 1)).indices.tolist() == x.reshape(2, 12).argmin(1).tolist()


def test_limits():
    assert ix.top_k(np.ones((2, 3)), 0).values.shape == (2, 0)
    assert ix.top_k(np.ones((0, 3)), 2).indices.shape == (0, 2)
    for k in (-1, 4):
        with pytest.raises(ValueError, match="from 0 to 3"):
            ix.top_k(np.ones(3), k)
    with pytest.raises(TypeError):
        ix.top_k(np.ones(3), 1.5)
    with pytest.raises(np.exceptions.AxisError):
        ix.top_k(np.ones(3), 1, axis=1)
    with pytest.raises(ValueError, match="empty"):
        ix.max_and_argmax(np.ones((2, 0)))
