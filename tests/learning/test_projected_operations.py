"""`ix.op` under every transform, against closed forms."""

import pickle

import cloudpickle
import numpy as np
import pytest
from numpy.testing import assert_allclose

import indicial as ix

RNG = np.random.default_rng(0)
A, B, V = RNG.normal(size=(3, 4)), RNG.normal(size=(4, 2)), RNG.normal(size=(3, 4))

both_ways = pytest.mark.parametrize("run", [lambda f: f, ix.jit], ids=["eager", "jit"])


def sine_product(given):
    @ix.op("i k; k j => i j")
    def wave(out, a, b):
        out += np.sin(a) * b

    def backward(out, a, b):
        a.grad += out.grad * ix.cos(a) * b
        b.grad += ix.sin(a) * out.grad

    return wave.backward(backward) if given else wave


@both_ways
@pytest.mark.parametrize("given", [False, True], ids=["derived", "given"])
def test_under_every_transform(given, run):
    wave = sine_product(given)

    def results(a, stack, b):
        energy = lambda a: ix.sum(wave(a, b) ** 2) / 2
        return (
            ix.vmap(wave, (0, None))(stack, b),
            ix.build(lambda n: wave(stack[n], b)),
            ix.grad(lambda b: ix.sum(ix.vmap(wave, (0, None))(stack, b)))(b),
            ix.jvp(lambda a: wave(a, b), (a,), (V,))[1],
            ix.jvp(ix.grad(energy), (a,), (V,))[1],
            ix.grad(lambda a: ix.sum(ix.grad(energy)(a) * V))(a),
            ix.sum(ix.hessian(energy)(a) * V, axis=(2, 3)),
        )

    stack, tangent = np.stack([A, V]), (np.cos(A) * V) @ B
    second = np.cos(A) * (tangent @ B.T) - np.sin(A) * V * (np.sin(A) @ B @ B.T)
    of_b = np.sin(stack).sum(axis=(0, 1))[:, None] * np.ones(2)
    expected = [np.sin(stack) @ B] * 2 + [of_b, tangent] + [second] * 3
    for actual, wanted in zip(run(results)(A, stack, B), expected, strict=True):
        assert_allclose(actual, wanted, atol=1e-12)


@pytest.mark.parametrize("transform", [lambda f: f, lambda f: ix.grad(lambda *xs: f(*xs).sum())])
def test_it_is_the_same_program_as_index_notation(transform):
    def by_indices(a, b):
        (i, j, k), out = ix.indices("i j k"), ix.zeros((3, 2))
        out[i, j] += np.sin(a[i, k]) * b[k, j]
        return out

    def steps(f):
        program = ix.trace(transform(f), A, B).vectorize().simplify()
        return [line.partition("#")[0].rstrip() for line in str(program).splitlines()[1:]]

    assert steps(sine_product(given=False)) == steps(by_indices)


def test_inside_a_statement_it_keeps_to_its_own_indices():
    @ix.op("k; k =>")
    def dot(out, a, b):
        out += a * b

    i, result = ix.indices("i"), ix.zeros(3)
    result[i] += dot(ix.asarray(A)[i], ix.asarray(V)[i])
    assert_allclose(result, (A * V).sum(axis=1))


@both_ways
def test_each_statement_runs_over_the_slots_that_it_names(run):
    offset = np.array([0.5, 7.0])

    @ix.op("i k; k j => i j", init=1)
    def steps(out, a, b):
        out += offset[0]
        out[...] += b
        out *= 2
        out -= a
        out[...] = out * out

    expected = ((1.5 + B.sum(axis=0)) * 2 - A.sum(axis=1)[:, None]) ** 2
    assert_allclose(run(steps)(A, B), expected)


def multiply_add(out, a, b):
    out += a * b


def test_dtypes_and_spellings():
    @ix.op("i k => i", init=-np.inf)
    def largest(out, a):
        out.accumulate(ix.maximum, a)

    whole = np.array([[-7, -3], [4, 2]], np.int8)
    assert_allclose(np.asarray(largest(whole)), whole.max(axis=1), strict=True)
    scale = ix.op(".")(multiply_add)
    assert scale(A.astype(np.float32), 2.0).dtype == np.float32
    assert scale(whole, np.ones(2, np.float16)).dtype == np.float16
    assert float(scale(3.0, 2)) == 6
    assert scale(np.ones((0, 2)), np.ones(2)).shape == (0, 2)
    product = cloudpickle.loads(cloudpickle.dumps(ix.op("...k,kj")(multiply_add)))
    assert_allclose(product(A, B), A @ B)


@both_ways
@pytest.mark.parametrize("dtype", [np.float64, np.float16])
def test_a_backward_body_may_leave_out_an_operand(dtype, run):
    @ix.op(".")
    def scaled(out, a, b, n):
        out[...] = a * b * n

    @scaled.backward
    def _(out, a, b, n):
        b.grad += out.grad * a * n

    a, b, n = np.array([[1, 2], [3, 4]], dtype), np.array([5, 6], dtype), np.array([1, 2], np.int8)
    da, db = run(ix.grad(lambda *xs: ix.sum(scaled(*xs)), (0, 1)))(a, b, n)
    assert_allclose(da, 0 * a, strict=True)
    assert_allclose(db, a.sum(axis=0) * n, strict=True)


@both_ways
@pytest.mark.parametrize("rule", [lambda g: np.minimum(g, 0.25), lambda g: g + 1, lambda g: g * g])
def test_a_backward_body_that_is_not_linear_runs_as_written(rule, run):
    @ix.op(".")
    def identity(out, a):
        out[...] = a

    @identity.backward
    def _(out, a):
        a.grad += rule(out.grad)

    assert_allclose(run(ix.grad(lambda a: ix.sum(identity(a) * V)))(A), rule(V))
    with pytest.raises(ix.TraceError, match=r"`identity`.*Forward mode"):
        ix.jvp(identity, (A,), (V,))


@both_ways
def test_a_backward_body_puts_no_nan_into_a_branch_that_is_not_taken(run):
    @ix.op(".")
    def root(out, a):
        out[...] = ix.sqrt(a)

    @root.backward
    def _(out, a):
        a.grad += out.grad / (2 * out)

    slopes = run(ix.grad(lambda x: ix.sum(ix.where(x > 0, root(x), 0.0))))
    assert_allclose(slopes(np.array([-1.0, 0.0, 4.0])), [0, 0, 0.25])


def reads_a_gradient(out, a):
    out += a.grad


def rebinds(out, a):
    out = a  # noqa: F841


def writes_an_operand(out, a):
    a += out


def drops_an_index(out, a):
    out[...] = a


@pytest.mark.parametrize(
    ("body", "operands", "kind", "words"),
    [
        (reads_a_gradient, [A], ix.TraceError, "forward body"),
        (rebinds, [A], ix.TraceError, "never assigns"),
        (writes_an_operand, [A], ix.TraceError, "read-only"),
        (drops_an_index, [A], ix.ShapeError, "`k`"),
        (drops_an_index, [A[0]], ix.ShapeError, "i k => i"),
        (drops_an_index, [A, A], TypeError, "2 operands"),
    ],
)
def test_errors_name_the_operation(body, operands, kind, words):
    with pytest.raises(kind, match=f"(?s)`{body.__name__}`.*{words}"):
        ix.op("i k => i")(body)(*operands)


def test_a_bad_logic_is_refused_at_once():
    with pytest.raises(ix.ShapeError):
        ix.op("i k => i => k")


@ix.op("i k => i")
def row_sums(out, a):
    out += a


def test_an_operation_of_a_module_pickles_by_name():
    assert_allclose(pickle.loads(pickle.dumps(row_sums))(A), A.sum(axis=1))
