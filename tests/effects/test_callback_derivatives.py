"""A derivative sees the same draws as its value, and repeats no effect."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import indicial as ix

X = np.array([0.5, -0.25, 0.75])


class Draws:
    def __init__(self):
        self.rng, self.count = np.random.default_rng(0), 0

    def __call__(self):
        self.count += 1
        return self.rng.random()

    def draw(self):
        return ix.callback(self, 0.0)


def _step(draw, y):
    return np.sin(y * draw()) + y * draw()


def _steps(draw, y, n):
    for _ in range(n):
        y = _step(draw, y)
    return y


def _rolled(draw, y, n):
    return ix.fori_loop(0, n, lambda i, y: _step(draw, y), y)


def _while(draw, y):
    state = ix.while_loop(lambda s: s[0] < 3, lambda s: (s[0] + 1, _step(draw, s[1])), (0, y))
    return state[1]


# Each takes three steps.
PROGRAMS = {
    "straight": lambda draw, x: _steps(draw, x, 3),
    "loop": lambda draw, x: _rolled(draw, x, 3),
    "while": _while,
    "nested": lambda draw, x: ix.fori_loop(0, 3, lambda i, y: _rolled(draw, y, i), x),
    "branch": lambda draw, x: ix.cond(x[0] > 0, lambda: _while(draw, x), lambda: x * draw()),
    "checkpoint": lambda draw, x: (
        ix.checkpoint(lambda y: np.sin(np.arcsin(_while(draw, y) / 9)))(x) * 9
    ),
    "checkpoints": lambda draw, x: ix.fori_loop(
        0, 3, lambda i, y: ix.checkpoint(lambda y: _step(draw, y))(y), x
    ),
    "jit": lambda draw, x: ix.jit(lambda y: _while(draw, y))(x),
    "vmap": lambda draw, x: ix.vmap(lambda y: _while(draw, y))(x[None])[0],
}


def _oracle(x):
    """The value, and the first two derivatives of each element, by central differences."""
    low, middle, high = (_steps(Draws(), x + h, 3) for h in (-1e-4, 0, 1e-4))
    return middle, (high - low) / 2e-4, (high - 2 * middle + low) / 1e-8


def _twice_pulled(f, x):
    pullback = ix.vjp(f, x)[1]
    return pullback(2 * np.ones(3))[0] - pullback(np.ones(3))[0]


TRANSFORMS = {
    "grad": (1, lambda f, x: ix.grad(lambda x: f(x).sum())(x)),
    "jvp": (1, lambda f, x: ix.jvp(f, (x,), (np.ones(3),))[1]),
    "pullbacks": (1, _twice_pulled),
    "jacfwd": (1, lambda f, x: ix.jacfwd(lambda x: (f(x), x), has_aux=True)(x)[0].sum(0)),
    "jacrev": (1, lambda f, x: ix.jacrev(f)(x).sum(0)),
    "hessian": (2, lambda f, x: ix.hessian(lambda x: f(x).sum())(x).sum(0)),
    "grad of grad": (2, lambda f, x: ix.grad(lambda x: ix.grad(lambda x: f(x).sum())(x).sum())(x)),
}
CASES = [(name, "grad") for name in PROGRAMS]
CASES += [(name, how) for name in ("while", "checkpoints") for how in list(TRANSFORMS)[1:]]
MODES = pytest.mark.parametrize("mode", [lambda f: f, ix.jit], ids=["eager", "jit"])


@pytest.mark.sweep
@MODES
@pytest.mark.parametrize(("name", "how"), CASES)
def test_a_derivative_sees_the_draws_of_its_value(name, how, mode):
    draws, (order, transform) = Draws(), TRANSFORMS[how]
    found = mode(lambda x: transform(lambda x: PROGRAMS[name](draws.draw, x), x))(X)
    assert_allclose(found, _oracle(X)[order], atol=1e-6)
    assert draws.count == 6


@MODES
def test_a_print_sees_values_and_floats_need_a_rule(mode):
    seen = []

    def f(x):
        ix.callback(seen.append, None, x)
        scale = ix.callback(np.abs, x, ix.stop_gradient(x))
        return x[ix.callback(np.argmax, 0, x)] * scale[1]

    assert_allclose(mode(ix.grad(f))(X), [0, 0, 0.25])
    assert_allclose(seen, [X])
    with pytest.raises(ix.TraceError, match="custom_jvp") as caught:
        mode(ix.grad(lambda x: ix.fori_loop(0, 2, lambda i, y: ix.callback(abs, y, y), x)))(1.0)
    assert __file__ in str(caught.value)


def _host_sine(log):
    def on_host(name, function, *args):
        return ix.callback(lambda *xs: (log.append(name), function(*xs))[1], args[0], *args)

    sine = ix.custom_vjp(lambda x: on_host("value", np.sin, x))
    sine.defvjp(
        lambda x: (on_host("forward", np.sin, x), x),
        lambda x, g: (on_host("backward", lambda x, g: g * np.cos(x), x, g),),
    )
    return sine


@pytest.mark.parametrize(
    "gradient",
    [ix.grad, lambda f: ix.jit(ix.grad(f)), lambda f: ix.grad(ix.jit(f))],
    ids=["eager", "jit of grad", "grad of jit"],
)
def test_each_part_of_a_reverse_rule_runs_once(gradient):
    sine = _host_sine(log := [])
    found = gradient(lambda x: ix.fori_loop(0, 2, lambda i, y: sine(y), x).sum())(X)
    assert_allclose(found, np.cos(np.sin(X)) * np.cos(X))
    assert log == ["forward"] * 2 + ["backward"] * 2


@MODES
def test_a_rule_that_alone_calls_back_runs_in_no_idle_lane(mode):
    seen, spy = [], ix.custom_vjp(lambda x: x)
    spy.defvjp(lambda x: (x, x), lambda x, g: (ix.callback(seen.append, None, x), (g,))[1])

    def f(x):
        return ix.sum(lambda i: ix.cond(x[i] > 0, lambda: spy(x[i]) ** 2, lambda: 0.0))

    assert_allclose(mode(ix.grad(f))(X), 2 * X * (X > 0))
    assert seen == [0.75, 0.5]


@MODES
def test_a_hessian_past_a_reverse_rule_draws_once(mode):
    draws, same = Draws(), ix.custom_vjp(lambda x: x)
    same.defvjp(lambda x: (same(x), None), lambda _, g: (g,))
    found = mode(ix.hessian(lambda x: same(x) ** 2 * draws.draw()))(1.0)
    assert draws.count == 1
    assert_allclose(found, 2 * Draws()())


@MODES
def test_a_forward_rule_may_call_back(mode):
    def thrice(f):
        return lambda x: ix.fori_loop(0, 3, lambda i, y: f(y), x)

    by_slope, by_tangent = (ix.custom_jvp(lambda x: ix.callback(np.sin, x, x)) for _ in range(2))
    by_slope.defjvps(lambda t, _, x: t * ix.callback(np.cos, x, x))
    by_tangent.defjvps(lambda t, _, x: ix.callback(lambda x, t: t * np.cos(x), x, x, t))
    slope = np.cos(np.sin(np.sin(0.5))) * np.cos(np.sin(0.5)) * np.cos(0.5)
    assert_allclose(mode(ix.grad(thrice(by_slope)))(0.5), slope)
    assert_allclose(mode(ix.jacfwd(thrice(by_tangent)))(0.5), slope)
    with pytest.raises(ix.TraceError, match="custom_vjp"):
        mode(ix.grad(thrice(by_tangent)))(0.5)


@MODES
def test_a_sum_of_draws_has_their_gradient(mode):
    draws = Draws()
    found = mode(ix.grad(lambda x: ix.sum(lambda i, j: x[i] * draws.draw(), (3, 200))))(X)
    assert_allclose(found, np.random.default_rng(0).random((3, 200)).sum(1))
    assert draws.count == 600


def test_a_rule_sees_true_lengths():
    sine = _host_sine(log := [])
    slope = ix.jit(ix.grad(lambda x: sine(x[x > 0]).sum()))
    for n in range(2, 8):
        x = np.cos(np.arange(n))
        assert_allclose(slope(x), np.cos(x) * (x > 0))
    assert log == ["forward", "backward"] * 6


def test_an_eager_derivative_that_outgrows_its_room_draws_once():
    draws = Draws()
    f = ix.jit(lambda x, n: x * draws.draw() * ix.sum(ix.ones(n)) * draws.draw())
    assert_allclose(
        ix.grad(f)(1.0, np.int64(1000)), 1000 * np.random.default_rng(0).random(2).prod()
    )
    assert draws.count == 2


@MODES
def test_a_rule_whose_loop_calls_back_and_has_tangents_serves_only_forward_mode(mode):
    seen, cube = [], ix.custom_jvp(lambda x: x**3)

    @cube.defjvp
    def _(primals, tangents):
        def step(i, pair):
            ix.callback(seen.append, None, i)
            return pair[0] * primals[0], pair[1] * primals[0] + pair[0] * tangents[0]

        return ix.fori_loop(0, 2, step, (*primals, *tangents))

    assert mode(lambda x: ix.jvp(cube, (x,), (1.0,)))(2.0) == (8, 12)
    assert seen == [0, 1]
    with pytest.raises(ix.TraceError, match="both values and tangents"):
        mode(ix.grad(cube))(2.0)
