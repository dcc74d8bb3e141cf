"""Every primitive, through every pipeline. A new one fails the last test until it has a case."""

import importlib
import pkgutil

import numpy as np
import pytest
import scipy.linalg
from scipy import sparse, special

import indicial as ix
from crosscheck.ways import numbers
from indicial import primitives
from indicial.frontend.arrays.array import wrap
from indicial.frontend.arrays.conversion import value_of
from indicial.ir.core import Primitive
from indicial.primitives.elementwise import ELEMENTWISE, Formula
from indicial.primitives.special.native import Native

BITWISE = ["bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift", "invert"]
IN_OTHER_CASES = ["cast", "where", "integer_power", "differentiated_as", "held_once"]
IN_OTHER_CASES += ["real", "imag", "conjugate", "complex"]
# These become other primitives or calls of SciPy, and tests/accuracy or tests/with_scipy has them.
FORMULAS = [name for name, x in ELEMENTWISE.items() if isinstance(x, Formula | Native)]
REAL = sorted(set(ELEMENTWISE) - {*BITWISE, *IN_OTHER_CASES, *FORMULAS})
GROUPS = 4  # Several share a program, since compiling is what takes the time.


def elementwise(names, sample):
    """Applies each primitive to operands of its own, so that a failure names it."""

    def f(operands):
        return {name: wrap(ELEMENTWISE[name](*map(value_of, operands[name]))) for name in names}

    return f, {
        name: [sample(name, k) for k, _ in enumerate(ELEMENTWISE[name].slopes)] for name in names
    }


def real_operand(name, position):
    """Of either sign where the domain allows it."""
    x = 0.9 * numbers(3, seed=position)
    if name in ("sqrt", "log", "log2", "log10", "arccosh") or (name, position) == ("power", 0):
        return np.abs(x) + 1.1
    return x if name in ("arcsin", "arccos", "arctanh", "log1p") else 3 * x


def integer_operand(name, position):
    return np.array([[7, -5, 0], [2, 3, 1]][position], np.int32)


def indexing(x, picks):
    bins = ix.scatter(ix.build(lambda i: x[picks[i]] ** 3), lambda i: i // 2, 2)
    best = ix.asarray(x, copy=True)
    i = ix.indices("i")
    best[picks[i]].accumulate(ix.maximum, x[i - 1])
    best[0] = bins[1]
    return ix.where(best > 0, best, x.astype(np.float32)), bins


def sparse_rows(x):
    entries = np.outer(x, x[::-1]).ravel()
    starts = np.minimum(np.arange(45) ** 2, len(entries))  # Its last rows are empty.
    return sparse.csr_array((entries, np.arange(len(entries)) % 37, starts), (44, 40)) @ x


def reductions(a):
    return (
        a @ ix.sin(a),
        a.prod(axis=0),
        a.max(axis=1),
        a.min(),
        (a > 0).any(axis=0),
        ix.logsumexp(a),
    )


def control(x):
    def step(state):
        y = state[1]
        return state[0] + 1, ix.cond(y[0] > 0, ix.sin, lambda y: y * x, y)

    _, y = ix.while_loop(lambda state: state[0] < 2 + (state[1][1] > 0), step, (0, x))
    return ix.scan(lambda carry, item: (ix.checkpoint(ix.cos)(carry * item),) * 2, 1.0, y)


def gradient_of_nested_loops(x):
    """The inner loop's length is unknown, so the outer one records tapes on a tape."""

    def step(state):
        count, y = state
        y[count] *= y[0] + 1
        return count + 1, y

    def inner(y):
        return ix.while_loop(lambda state: state[0] < 1 + (state[1][0] > 1), step, (0, y))[1]

    def outer(t, y):  # A tape is written in its place, or from a branch is copied there.
        return ix.cond(t > 0, inner, lambda y: y, inner(y))

    return ix.grad(lambda x: ix.fori_loop(0, 2, outer, x).sum())(x)


@ix.custom_vjp
def cube(x):
    return x**3


cube.defvjp(lambda x: (x**3, x), lambda x, slope: (3 * x**2 * slope,))


def ranking(x):
    return ix.sort(x) * x, ix.argsort(-x), ix.top_k(x, 2), ix.cumsum(x * x)


def partitions(x):
    """NumPy has another order on each side of a rank."""
    return np.sum(np.partition(x, 5)[:5] ** 3), np.argpartition(x, [2, 11])[11]


def systems(a, b):
    lower = ix.linalg.cholesky(a @ a.T)
    banded = scipy.linalg.solve_banded((1, 0), a, b)
    return ix.linalg.solve(a, b), ix.linalg.solve_triangular(lower, b, lower=True), banded


def determinants(a):
    return ix.linalg.det(a), ix.linalg.slogdet(a), ix.linalg.norm(a, axis=0)


def derivatives_of_routines(a):
    """Some routines are met only in derivatives, which are too long to differentiate again."""
    slopes = ix.grad(lambda a: ix.linalg.det(a) + ix.linalg.eigvalsh(a)[0])
    fixed = ix.stop_gradient(a)
    return [a * x for x in ix.jvp(slopes, (fixed,), (fixed.T,))]


def change_of_root(a):
    fixed = ix.stop_gradient(a)
    return a * ix.jvp(scipy.linalg.sqrtm, (fixed,), (fixed.T,))[1]


def factorisations(a):
    """Squares, since the signs of the vectors are a convention."""
    parts = *ix.linalg.eigh(a + a.T), *ix.linalg.qr(a), *ix.linalg.svd(a)
    return [part**2 for part in parts]


SQUARE = numbers(2, 2) + np.diag([2.0, 3.0])
WAVE = np.array([0.3 - 0.8j, -0.5 + 0.4j])
CASES = {
    **{f"real{k}": elementwise(REAL[k::GROUPS], real_operand) for k in range(GROUPS)},
    "integer": elementwise([*BITWISE, "floor_divide", "remainder", "power"], integer_operand),
    "formula": (lambda x: ix.nn.sigmoid(x) * special.entr(x * x), numbers(3)),
    "complex": (lambda z, x: ix.exp(z.conj() * x) * z.real / (1j + z.imag), WAVE, numbers(2)),
    "indexing": (indexing, numbers(4), np.array([2, 0, 2, -1])),
    "reductions": (reductions, numbers(6, 6)),
    "control": (control, numbers(2)),
    "tapes": (gradient_of_nested_loops, np.array([0.9, 0.4])),
    "custom": (lambda x: ix.sin(cube(x)), numbers(3)),
    "singular": (ix.value_and_grad(lambda x: ix.sum(ix.cos(abs(x)))), numbers(3)),
    "distance": (ix.grad(lambda x: ix.sum(ix.maximum(x * x - x @ x[::-1], 0) ** 0.5)), numbers(3)),
    "overflow": (
        lambda x, n: x * ix.fori_loop(0, n, lambda t, k: 3 * k, 1),
        numbers(2),
        np.int64(3),
    ),
    "callback": (lambda x: x[ix.callback(np.argmax, 0, x)] * x, numbers(3)),
    "ranking": (ranking, numbers(4)),
    "partitions": (partitions, numbers(18)),
    "fourier": (lambda a: np.fft.irfft(np.fft.rfft2(a) ** 2, 4, norm="ortho"), numbers(2, 3)),
    "sparse rows": (sparse_rows, numbers(40)),
    "a root": (lambda a: ix.root(lambda x: x**3 + x - a, np.zeros(2)), numbers(2)),
    "systems": (systems, SQUARE, numbers(2)),
    "determinants": (determinants, SQUARE),
    "schur": (change_of_root, SQUARE),
    "eig": (ix.linalg.eigvals, SQUARE),
    "factorisations": (factorisations, SQUARE),
    "derivatives of routines": (derivatives_of_routines, numbers(4, 4)),
}


@pytest.mark.sweep
@pytest.mark.parametrize("name", CASES)
def test_every_pipeline_agrees(name):
    assert len(ix.testing.crosscheck(*CASES[name]).variants) >= 20


def test_the_cases_hold_every_primitive():
    found = pkgutil.walk_packages(primitives.__path__, f"{primitives.__name__}.")
    modules = (importlib.import_module(module.name) for module in found)
    missing = {x for m in modules for x in vars(m).values() if isinstance(x, Primitive)}
    assert len(missing) > 80
    for f, *args in CASES.values():
        program = ix.trace(f, *args)
        for form in (program, program.vectorize().simplify()):
            missing -= form._traced.region.primitives
    large = ix.trace(ix.grad(lambda a: ix.linalg.cholesky(a).sum()), np.eye(128))  # Too slow here.
    missing -= large._traced.region.primitives
    # It stands for the tangent of a `custom_vjp`, and so lives only while that is transposed.
    assert {primitive.name for primitive in missing} - {*FORMULAS} == {"pullback"}
