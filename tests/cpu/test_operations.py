"""The exact elementwise operations and the casts give NumPy's bits at every lane count."""

from fractions import Fraction

import llvmlite.binding as llvm
import ml_dtypes
import numpy as np
import pytest

import indicial as ix
from cpu.elementwise_harness import (
    all_combinations,
    assert_same_bits,
    edge_values,
    evaluate,
    parse_and_inline,
    random_bits,
    write_loop,
)
from indicial.backends.cpu.assembly import Module
from indicial.backends.cpu.operations import SUPPORTED

INTEGERS = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = [np.dtype("float32"), np.dtype("float64")]
HALVES = [np.dtype("float16"), np.dtype(ml_dtypes.bfloat16)]
COMPUTED = [np.dtype(bool), *INTEGERS, *FLOATS]
EXACT_UFUNCS = [
    *(np.add, np.subtract, np.multiply, np.divide, np.negative, np.absolute, np.sign, np.sqrt),
    *(np.maximum, np.minimum, np.floor_divide, np.remainder, np.fmod, np.copysign, np.nextafter),
    *(np.floor, np.ceil, np.trunc, np.rint, np.signbit, np.isnan, np.isinf, np.isfinite),
    *(np.equal, np.not_equal, np.less, np.less_equal, np.left_shift, np.right_shift),
    *(np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert),
]


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


def hard_operands(dtype, count):
    rng = np.random.default_rng(0)
    return [
        np.concatenate([edges, random_bits(rng, dtype, 500), rng.normal(0, 40, 500).astype(dtype)])
        for edges in all_combinations(edge_values(dtype), count)
    ]


def has_loop(ufunc, dtype):
    return any(types.startswith(dtype.char * ufunc.nin + "->") for types in ufunc.types)


@pytest.mark.parametrize("ufunc", EXACT_UFUNCS, ids=lambda ufunc: ufunc.__name__)
def test_operation_matches_numpy(ufunc):
    for dtype in COMPUTED:
        if not has_loop(ufunc, dtype) or (dtype.kind == "b" and ufunc is np.negative):
            continue
        operands = hard_operands(dtype, ufunc.nin)
        if ufunc in (np.maximum, np.minimum) and dtype.kind == "f":
            operands = [a + 0 for a in operands]  # Which of 0.0 and -0.0 wins is unspecified.
        expected = ufunc(*operands)
        assert_same_bits(evaluate(ufunc.__name__, operands, expected.dtype), expected)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integer_power_wraps_and_truncates(dtype):
    base, exponent = hard_operands(dtype, 2)
    reciprocal = np.where(abs(base) == 1, base ** (exponent & 1), 0)
    expected = np.where(exponent < 0, reciprocal, base ** np.maximum(exponent, 0))
    assert_same_bits(evaluate("power", [base, exponent], dtype), expected)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_exponents_are_found_and_applied_exactly(dtype):
    (x,), reach = hard_operands(dtype, 1), 3 * np.finfo(dtype).maxexp
    found = np.where(np.isfinite(x) & (x != 0), np.frexp(x)[1] - 1, 0)
    assert_same_bits(evaluate("exponent", [x], dtype), found.astype(dtype))
    x = np.tile(x, 20)
    powers = np.random.default_rng(0).integers(-reach, reach, len(x))
    assert_same_bits(evaluate("ldexp", [x, powers.astype(dtype)], dtype), np.ldexp(x, powers))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_zero_absorbs_infinity_and_nan(dtype):
    a, b = hard_operands(dtype, 2)
    assert_same_bits(evaluate("mul0", [a, b], dtype), np.where((a == 0) | (b == 0), 0, a * b))
    assert_same_bits(evaluate("div0", [a, b], dtype), np.where((a == 0) | np.isinf(b), 0, a / b))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_fma_is_fused_in_every_lane_or_in_none(dtype):
    a, b = np.random.default_rng(0).uniform(1, 2, (2, 200)).astype(dtype)
    actual = evaluate("fma", [a, b, -(a * b)], dtype, (1, 2, 3, 4, 7, 14, 16, 32))
    rounding_errors = [
        float(Fraction(float(p)) * Fraction(float(q)) - Fraction(float(p * q)))
        for p, q in zip(a, b, strict=True)
    ]
    assert not actual.any() or actual.tolist() == rounding_errors


@pytest.mark.parametrize("dtype", COMPUTED + HALVES, ids=str)
def test_where_copies_bits(dtype):
    rng = np.random.default_rng(0)
    operands = [random_bits(rng, kind, 100) for kind in (bool, dtype, dtype)]
    assert_same_bits(evaluate("where", operands, dtype), np.where(*operands))


@pytest.mark.parametrize("source", COMPUTED + HALVES, ids=str)
def test_cast_matches_numpy(source):
    is_half = source in HALVES
    x = np.arange(2**16, dtype=np.uint16).view(source) if is_half else hard_operands(source, 1)[0]
    for target in COMPUTED + HALVES:
        defined = np.ones(x.size, bool)
        if source in FLOATS + HALVES and target in INTEGERS:
            whole, info = np.trunc(x.astype(np.float64)), np.iinfo(target)
            defined = (whole >= info.min) & (whole < float(info.max + 1))
        # ml_dtypes has no cast from bfloat16 to float16 in some versions.
        expected = (x.astype(np.float32) if is_half else x).astype(target)
        assert_same_bits(evaluate("cast", [x], target, (1, 7))[defined], expected[defined])


def test_float_to_integer_out_of_range_is_as_on_x86():
    x = np.array([np.nan, np.inf, -1e30, 300.7, -1.5])
    assert evaluate("cast", [x], np.int32).tolist() == [-(2**31)] * 3 + [300, -1]
    assert evaluate("cast", [x], np.uint8).tolist() == [0, 0, 0, 44, 255]


@pytest.mark.parametrize("source", FLOATS, ids=str)
@pytest.mark.parametrize("half", HALVES, ids=str)
def test_every_tie_between_halves_rounds_once(source, half):
    below = np.arange(np.array(np.inf, half).view(np.uint16), dtype=np.uint16)
    values = below.view(half).astype(source)
    gaps = np.diff(values)
    ties = values + np.append(gaps, gaps[-1]) / 2
    x = np.concatenate([np.nextafter(ties, 0), ties, np.nextafter(ties, np.inf)])
    expected = np.concatenate([below, below + below % 2, below + 1])
    assert_same_bits(evaluate("cast", [x], half), expected.view(half))
    assert_same_bits(evaluate("cast", [-x], half), (expected | 0x8000).view(half))


@pytest.mark.parametrize(("dtype", "exponent"), [("int32", 30), ("int64", 62), ("uint64", 63)])
def test_large_integers_round_once_to_bfloat16(dtype, exponent):
    tie = 2**exponent + 2 ** (exponent - 8)
    for sign in (1,) if dtype == "uint64" else (1, -1):
        x = np.array([sign * (tie + step) for step in (-1, 0, 1)], dtype)
        actual = evaluate("cast", [x], ml_dtypes.bfloat16).astype(np.float64)
        assert (actual / (sign * 2.0**exponent)).tolist() == [1, 1, 1 + 2**-7]


def test_an_operation_that_the_dtype_lacks_is_named():
    with pytest.raises(NotImplementedError, match=r"`exp` for int32"):
        evaluate("exp", [np.zeros(1, np.int32)], np.int32)


@pytest.mark.parametrize(
    ("triple", "cpu"), [("aarch64-linux-gnu", "neoverse-n1"), ("x86_64-linux-gnu", "znver4")]
)
def test_other_targets_need_no_compiler_runtime(triple, cpu):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    try:
        machine = llvm.Target.from_triple(triple).create_target_machine(cpu=cpu, opt=2)
    except RuntimeError:
        pytest.skip(f"this build of LLVM has no {triple}")
    module = Module()
    for dtype in FLOATS:
        for op in ["exp", "log", "tanh", "sin", "erf", "power", "remainder", "nextafter"]:
            assert op in SUPPORTED
            dtypes = [dtype] * (1 if op == "erf" else getattr(np, op).nin)
            write_loop(module, f"{op}_{dtype}", op, dtypes, dtype, 14)
        for half in HALVES:
            write_loop(module, f"{dtype}_to_{half}", "cast", [dtype], half, 14)
            write_loop(module, f"{half}_to_{dtype}", "cast", [half], dtype, 14)
    assembly = machine.emit_assembly(parse_and_inline(module, machine))
    assert "__trunc" not in assembly
    assert "__extend" not in assembly


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_remainders_are_exact_beside_every_multiple(dtype):
    rng, info, count = np.random.default_rng(0), np.finfo(dtype), 200_000
    with np.errstate(all="ignore"):
        powers = rng.integers(info.minexp - info.nmant, info.maxexp, count)
        b = np.ldexp(rng.uniform(-2, 2, count), powers).astype(dtype)
        multiples = np.floor(2 ** np.sort(rng.uniform(-1, 29, count)))  # A vector's are alike.
        a = (b * (multiples + (rng.random(count) < 0.3) * rng.random(count))).astype(dtype)
        a = np.nextafter(a, a * rng.choice([0, 1, 2], count).astype(dtype))

        def all_three(a, b):
            return np.fmod(a, b), -a % b, a // b

        for ours, numpys in zip(ix.jit(all_three)(a, b), all_three(a, b), strict=True):
            np.testing.assert_array_equal(ours, numpys, strict=True)
            assert (np.signbit(ours) == np.signbit(numpys))[~np.isnan(numpys)].all()
