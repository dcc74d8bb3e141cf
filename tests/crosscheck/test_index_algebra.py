"""Integer expressions and index maps, against brute force in Python's own integers."""

import itertools
import math
import operator
from collections import Counter

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from indicial.index import expr as ex
from indicial.index import maps

DATA = np.array([3, -2, 0, 5, -7])
OPERATIONS = {  # Each as a constructor, and in Python.
    "+": (operator.add, operator.add),
    "-": (operator.sub, operator.sub),
    "*": (operator.mul, operator.mul),
    "<": (ex.less, operator.lt),
    "==": (ex.equal, operator.eq),
    "min": (ex.minimum, min),
    "max": (ex.maximum, max),
}
WITH_CONSTANT = {
    "scale": (operator.mul, operator.mul),
    "//": (operator.floordiv, operator.floordiv),
    "%": (operator.mod, operator.mod),
    "wrap": (lambda e, n: ex.wrap(e, abs(n)), lambda v, n: v % abs(n) * (-abs(n) <= v < abs(n))),
    "within": (ex.within, lambda v, n: 0 <= v < n),
}
small = st.sampled_from([1, 2, 3, 4, 6, 8, 12, -1, -2, -3, -6])
huge = st.sampled_from([2, 3, 4, 2**31, 2**61, 2**62, 2**62 + 1, 2**63 - 1])
shapes = st.lists(st.integers(1, 5), min_size=3, max_size=3).map(tuple)


def trees(constants=small, operations=tuple(OPERATIONS), leaves=6):
    """Formulas in three axes."""
    return st.recursive(
        st.tuples(st.just("axis"), st.integers(0, 2)) | st.tuples(st.just("number"), constants),
        lambda inner: (
            st.tuples(st.sampled_from(["+", "-", *operations]), inner, inner)
            | st.tuples(st.sampled_from(["scale", "//", "%", *WITH_CONSTANT]), inner, constants)
            | st.tuples(st.just("read"), inner)
        ),
        max_leaves=leaves,
    )


def symbolic(tree, shape):
    kind, *parts = tree
    if kind in ("axis", "number"):
        return maps.axes(shape)[parts[0]] if kind == "axis" else ex.Expr(parts[0])
    first = symbolic(parts[0], shape)
    if kind == "read":
        return ex.as_expr(ex.Read(0, (first,), -7, 5))
    if kind in OPERATIONS:
        return OPERATIONS[kind][0](first, symbolic(parts[1], shape))
    return WITH_CONSTANT[kind][0](first, parts[1])


def brute(tree, at):
    """Every step wraps around as int64 does."""
    kind, *parts = tree
    if kind in ("axis", "number"):
        return at[parts[0]] if kind == "axis" else parts[0]
    first = brute(parts[0], at)
    if kind == "read":
        return int(DATA[min(max(first, 0), 4)])
    second = brute(parts[1], at) if kind in OPERATIONS else parts[1]
    return ((OPERATIONS | WITH_CONSTANT)[kind][1](first, second) + 2**63) % 2**64 - 2**63


def table(e, shape):
    grid = dict(enumerate(np.indices(shape, np.int64, sparse=True)))
    with np.errstate(over="ignore"):
        return np.broadcast_to(ex.evaluate(e, grid, [DATA, DATA]), shape)


def landings(map, target):
    """Where each point of the map lands, for those that do."""
    indices, guards = ([table(e, map.shape) for e in part] for part in (map.indices, map.guards))
    places = {at: tuple(int(i[at]) for i in indices) for at in np.ndindex(map.shape)}
    return {
        at: place
        for at, place in places.items()
        if all(g[at] for g in guards) and all(0 <= i < n for i, n in zip(place, target))
    }


@settings(max_examples=400)
@given(trees() | trees(huge), shapes)
def test_an_expression_keeps_its_values_and_bounds_them(tree, shape):
    e = symbolic(tree, shape)
    values = [brute(tree, at) for at in np.ndindex(shape)]
    assert table(e, shape).ravel().tolist() == values
    assert e.lo <= min(values) <= max(values) <= e.hi
    for axis in range(3):
        if (stride := e.stride(axis)) is not None and not e.overflows and shape[axis] > 1:
            assert (np.diff(table(e, shape), axis=axis) == stride).all()


@settings(max_examples=120)
@given(st.lists(trees(operations=(), leaves=3), min_size=1, max_size=2), shapes, shapes)
@example([("+", ("scale", ("axis", 0), 3), ("axis", 1))], (4, 3, 1), (5, 1, 1))
@example([("%", ("-", ("number", 2), ("axis", 0)), 4)], (4, 2, 1), (4, 1, 1))
def test_an_inverse_lists_each_point_that_lands_once(formulas, shape, sizes):
    target = sizes[: len(formulas)]
    forward = maps.IndexMap(shape, tuple(symbolic(tree, shape) for tree in formulas))
    pairs = landings(forward, target)
    listed = landings(maps.invert(forward, target), shape)
    assert Counter((point, at[: len(target)]) for at, point in listed.items()) == Counter(
        pairs.items()
    )
    if forward.is_injective(target):
        assert len(set(pairs.values())) == len(pairs)
    if forward.is_total(target):
        assert len(pairs) == math.prod(shape)


@settings(max_examples=80)
@given(st.lists(trees(leaves=3), min_size=6, max_size=6), shapes, shapes)
def test_composing_is_one_map_after_the_other(formulas, shape, middle):
    first = [symbolic(tree, shape) for tree in formulas[:3]]
    outer = maps.IndexMap(shape, (first[0], first[1] % middle[1], first[2] % middle[2]))
    *second, guard = (symbolic(tree, middle) for tree in formulas[3:])
    inner = maps.IndexMap(middle, tuple(second), (ex.less(-3, guard),))
    then = landings(inner, (9, 9))
    expected = {at: then[place] for at, place in landings(outer, middle).items() if place in then}
    assert landings(maps.compose(outer, inner, 1), (9, 9)) == expected


def test_reshapes_follow_numpy_and_undo_each_other():
    for a, b in itertools.product([(24,), (2, 12), (4, 3, 2), (6, 1, 4), (3, 8)], repeat=2):
        there, back = maps.reshaping(a, b), maps.reshaping(b, a)
        flat = [np.ravel_multi_index(place, a) for place in landings(there, a).values()]
        assert flat == list(range(24))
        assert maps.compose(back, there, 0).is_identity(a)
        assert there.is_injective(a)
        assert there.strided(a, maps.c_strides(a)) is not None


@given(st.lists(st.integers(2, 6), min_size=2, max_size=6), st.data())
def test_digits_join_again_however_they_were_split(shape, data):
    def split(flat, sizes):
        if len(sizes) == 1:
            return [flat]
        cut = data.draw(st.integers(1, len(sizes) - 1))
        low = math.prod(sizes[cut:])
        return split(flat // low, sizes[:cut]) + split(flat % low, sizes[cut:])

    flat = ex.variable(0, math.prod(shape))
    digits = tuple(split(flat, shape))
    assert digits == maps.unravel(flat, tuple(shape))
    for k in range(len(shape)):
        assert maps.ravel(digits[k:], tuple(shape[k:])) == flat % math.prod(shape[k:])


def test_a_window_at_an_unknown_start_is_injective():
    start = ex.as_expr(ex.Read(0, (), ex.INT_MIN, ex.INT_MAX))
    assert maps.IndexMap((4,), (maps.axes((4,))[0] * 2 + start,)).is_injective((9,))


def test_maps_that_know_different_ranges_have_different_digests():
    narrow, wide = (ex.as_expr(ex.Read(0, (), 0, hi)) for hi in (3, 99))
    assert repr(narrow) != repr(wide)
