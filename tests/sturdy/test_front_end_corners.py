"""Spellings that are unusual but mean something plain in Python, and must mean it here too."""

import pickle

import numpy as np
import pytest

import indicial as ix
from crosscheck.ways import both_ways, close

X = np.array([1.0, -2.0, 3.0])
TABLE = np.arange(6.0).reshape(2, 3)


@both_ways
def test_statements_swap_two_arrays(run):
    def swap(a, b):
        i = ix.indices("i")
        a[i], b[i] = b[i], a[i]

    a, b = X.copy(), 10 * X
    run(swap)(a, b)
    close((a, b), (10 * X, X))


@both_ways
def test_an_updated_element_may_be_stored_elsewhere(run):
    def mirror(a):
        i = ix.indices("i", 3)
        element = a[i]
        element += 10
        a[2 - i] = element
        return a

    close(run(mirror)(X.copy()), X[::-1] + 10)


def test_equal_results_are_separate_arrays():
    for first, second in [
        ix.build(lambda i: (2 * X[i], 2 * X[i])),
        ix.fori_loop(0, 1, lambda _, pair: (2 * pair[0], 2 * pair[1]), (X, X)),
        ix.cond(True, lambda x: (2 * x, 2 * x), lambda x: (x, x), X),
    ]:
        first[0], second[1] = 7, 8
        close((first, second), ([7, -4, 6], [2, 8, 6]))


def test_gather_takes_a_list_of_indices_as_scatter_does():
    close(ix.gather(TABLE, lambda i: [i, i], 3), [0, 4, 0])


def test_the_remedy_for_two_sizes_works():
    a, b = np.ones((2, 3)), np.ones((4, 3))
    with pytest.raises(ix.ShapeError, match=r"pass shape=\(2, None\)"):
        ix.build(lambda i, j: a[i, j] + b[i, j])
    close(ix.build(lambda i, j: a[i, j] + b[i, j], shape=(2, None)), 2 * a)


def test_a_callable_object_indexes_the_arrays_that_it_names():
    class Doubled:
        def __call__(self, i):
            return 2 * X[i]

    close(ix.build(Doubled()), 2 * X)


def test_arguments_that_are_not_arrays_of_numbers_arrive_as_they_are():
    frame = pytest.importorskip("pandas").DataFrame({"weight": [1.0, 2.0]})
    given, seen = (frame, np.array(["a", "b"]), np.int64(1), {"history": []}), []

    def loss(x, *others):
        seen.extend(others)
        return x * others[0]["weight"].sum()

    assert ix.grad(loss)(2.0, *given) == 3
    assert [id(x) for x in seen] == [id(x) for x in given]


def test_a_python_zero_has_the_slope_zero():
    assert ix.value_and_grad(lambda x: x if x > 0 else 0)(-3.0) == (0, 0)


def test_argument_numbers_may_be_numpy_integers():
    assert ix.grad(lambda a, b: a * b, np.int64(1))(2.0, 3.0) == 2
    assert ix.jacrev(lambda a, b: a * b, np.arange(2))(2.0, 3.0) == (3, 2)


@both_ways
def test_a_ufunc_takes_a_custom_rule(run):
    steep = ix.custom_jvp(np.sin)
    steep.defjvp(lambda primals, tangents: (steep(*primals), 5 * tangents[0]))
    assert run(ix.grad(steep))(0.0) == 5


@both_ways
def test_a_python_int_stays_a_size_under_a_custom_rule(run):
    head = ix.custom_vjp(lambda x, n: x[:n])
    head.defvjp(lambda x, n: (x[:n], None), lambda _, g: (7 * ix.pad(g, (0, 1)), None))
    close(run(ix.grad(lambda x: head(x, 2).sum()))(X), [7, 7, 0])


@both_ways
def test_a_custom_vjp_puts_no_nan_in_the_elements_that_where_leaves_out(run):
    root = ix.custom_vjp(ix.sqrt)
    root.defvjp(lambda x: (root(x), root(x)), lambda y, g: (g / (2 * y),))
    x = np.array([0.0, -1.0, 4.0])
    close(run(ix.grad(lambda x: ix.where(x > 0, root(x), x).sum()))(x), [1, 1, 0.25])
    assert np.isnan(run(ix.grad(lambda x: root(x).sum()))(x)[1])


def cubes(x):
    return ix.sum(x**3)


@ix.vmap
def decorated(x):
    return 3 * x**2


@pytest.mark.parametrize(
    "slopes",
    [ix.grad(cubes), ix.jit(ix.jacfwd(ix.checkpoint(cubes))), ix.vmap(ix.grad(cubes)), decorated],
)
def test_plain_pickle_takes_transforms_of_importable_functions(slopes):
    close(pickle.loads(pickle.dumps(slopes))(X), 3 * X**2)


@ix.jit
def compiled(x):
    return 3 * x**2


def test_a_function_decorated_with_jit_is_pickled_by_name():
    assert pickle.loads(pickle.dumps(compiled)) is compiled


def test_jit_refuses_a_result_and_a_name_that_is_no_parameter():
    with pytest.raises(TypeError, match="must be a function"):
        ix.jit(cubes(X))
    with pytest.raises(ValueError, match="`scale`"):
        ix.jit(cubes, static_argnames="scale")


def test_a_transform_decorates_a_method():
    class Scale:
        factor = 2.0

        @ix.checkpoint
        def apply(self, x):
            return self.factor * x

    assert ix.grad(Scale().apply)(1.0) == 2


@pytest.mark.parametrize(
    ("mistake", "remedy"),
    [
        (lambda: ix.grad(cubes(X)), r"ix.grad\(f\)\(x\)"),
        (lambda: ix.grad(lambda x: x**2)(3), "3.0 and not 3"),
        (lambda: ix.cond(True, 1.0, 2.0), "ix.where"),
        (lambda: ix.build(3, lambda i: i), "lambda i"),
        (lambda: ix.vmap(cubes, "rows")(X), "int or None"),
        (lambda: ix.indices((2, 3)), "np.indices"),
        (lambda: ix.zeros(3).accumulate(X, ix.maximum), "two values"),
    ],
)
def test_a_mistake_gets_the_users_line_and_a_remedy(mistake, remedy):
    with pytest.raises(TypeError, match=rf"line \d+\n.*lambda: ix\..*\n.*{remedy}"):
        mistake()
