"""Dtypes: NumPy 2's promotion, weak numbers and indices, half types and integer corner cases."""

import itertools
import operator

import numpy as np
import pytest

import indicial as ix
from cases import assert_like

INTEGERS = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
DTYPES = [np.dtype(bool), *INTEGERS, *map(np.dtype, ("f2", "f4", "f8"))]
HALVES = [ix.float16, ix.bfloat16]
BINARY = "add subtract divide floor_divide pow maximum hypot less bitwise_and left_shift logaddexp"


def outcome(function, *args):
    try:
        with np.errstate(all="ignore"):
            return function(*args)
    except (TypeError, OverflowError, ValueError) as problem:
        return next(k for k in (TypeError, OverflowError, ValueError) if isinstance(problem, k))


def assert_same_outcome(name, *args):
    ours, theirs = (outcome(getattr(xp, name), *args) for xp in (ix, np))
    if isinstance(ours, type) or isinstance(theirs, type):
        assert ours is theirs, (name, args)
    else:
        assert ours.dtype == theirs.dtype, (name, args)
        assert_like(ours, theirs)


@pytest.mark.parametrize("name", BINARY.split())
def test_every_pair_of_dtypes_and_numbers(name):
    arrays = [np.array([0, 1, 3], dtype) for dtype in DTYPES]
    for a, b in itertools.product([*arrays, True, 2, -1, 300, 1.5, np.float32(2)], arrays):
        assert_same_outcome(name, a, b)
        assert_same_outcome(name, b, a)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_one_operand_of_every_dtype(dtype):
    names = "sqrt abs sign floor round square negative signbit sum prod mean var cumsum max sort"
    for name in names.split():
        assert_same_outcome(name, np.array([3, 0, 1], dtype))


@pytest.mark.parametrize(
    ("other", "expected"),
    [(ix.int8, ix.bfloat16), (ix.bool, ix.bfloat16), (ix.float16, ix.float32), (int, float)],
)
def test_bfloat16_promotes_as_float16_does(other, expected):
    x, y = ix.ones(2, ix.bfloat16), ix.ones(2, other)
    assert (x + y).dtype == ix.concat([x, y]).dtype == ix.result_type(x, other) == expected
    assert (x * 2.5).dtype == (x**2**70).dtype == ix.asarray([x[0], x[1]]).dtype == ix.bfloat16


def test_a_python_float_is_weak_until_it_is_an_array():
    x = np.ones(2, np.float32)
    weak, strong = ix.jit(lambda x, s: (x * (s + 1), x * ix.asarray(s)))(x, 0.1)
    assert (weak.dtype, strong.dtype) == (np.float32, np.float64)
    assert (x * ix.asarray(0.1)).dtype == np.float64


@pytest.mark.parametrize("run", [lambda f: f, ix.jit])
def test_an_index_promotes_as_a_python_int(run):
    def shifted(x, size):
        return ix.build(lambda i: x + i, size)

    for x in (np.int8(100), np.float32(0.5), np.True_, np.uint64(7)):
        assert_like(run(shifted)(x, 20), np.array([x + i for i in range(20)]))
    with pytest.raises(OverflowError, match="128"):
        run(shifted)(np.int8(0), 129)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_compiled_integers_overflow_and_divide_by_zero_as_numpy(dtype):
    limits = np.iinfo(dtype)
    a = np.array([limits.min, limits.max, 0, 1, 7, -1 if limits.min else 2], dtype)
    operations = [operator.add, operator.mul, operator.floordiv, operator.mod, operator.lshift]

    def table(a):
        return [-a, abs(a), a < -1, *(f(a[:, None], a) for f in operations)]

    assert_like(ix.jit(table)(a), outcome(table, a))


def test_signed_and_unsigned_compare_exactly():
    a, b = np.array([2**63 - 1, -1, 2**53 + 1]), np.array([2**63, 2**64 - 1, 2**53], np.uint64)
    assert ix.jit(lambda a, b: a < b)(a, b).tolist() == [True, True, False]


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("run", [lambda f: f, ix.jit])
def test_half_types_accumulate_in_float32(run, dtype):
    def totals(x):
        slope = ix.grad(lambda s: ix.sum(s * x))(x[0])
        return ix.sum(x), x @ x, ix.cumsum(x)[-1], ix.sum(lambda i: x[i]), slope, ix.mean(x) * 4096

    assert_like(run(totals)(ix.ones(4096, dtype)), (np.asarray(4096, dtype),) * 6, 1e-9)


@pytest.mark.parametrize("dtype", HALVES)
def test_nextafter_steps_from_every_half(dtype):
    x = np.arange(2**16, dtype=np.uint16).view(dtype)
    for target in np.array([np.inf, -np.inf, 1], dtype):
        with np.errstate(all="ignore"):
            expected = np.nextafter(x, target).astype(np.float32)
            np.testing.assert_array_equal(np.float32(ix.nextafter(x, target)), expected)


def test_long_sums_are_accurate_and_subnormals_are_kept():
    x = np.full(3_000_000, 0.1, np.float32)
    assert ix.jit(ix.sum)(x) == pytest.approx(x.sum(dtype=float), rel=2e-6)
    assert ix.jit(lambda x: x * 0.5)(np.array([1e-323])) == 5e-324


def test_questions_about_dtypes():
    assert ix.finfo(ix.ones(1, ix.float32)).eps == 2.0**-23
    assert (ix.finfo(ix.bfloat16).eps, ix.iinfo(ix.int8).min) == (2.0**-7, -128)
    assert ix.isdtype(ix.bfloat16, ("bool", "real floating"))
    assert not ix.isdtype(ix.bool, "numeric")
    assert ix.result_type(ix.int8, ix.ones(1, ix.uint8), 1) == ix.int16
    assert all(ix.can_cast(a, b) == np.can_cast(a, b) for a in DTYPES for b in DTYPES)
    info = ix.__array_namespace_info__()
    assert list(info.dtypes(kind="real floating")) == ["float32", "float64"]
