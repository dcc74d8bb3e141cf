"""Times the gradients of a few programs from different fields, against the same source in JAX.

    INDICIAL_CACHE=0 python benchmarks/fields.py

A first call is timed once, and a later one is the least of seven.
"""

import timeit
from functools import partial

import jax
import jax.scipy.linalg
import numpy as np
import scipy.linalg
import transformer
from scientific import OURS, THEIRS

RNG = np.random.default_rng(0)
SENSORS, READINGS = RNG.normal(size=(6, 12)), RNG.normal(size=(1000, 6))
DESIGN, TARGETS = RNG.normal(size=(500, 8)), RNG.normal(size=500)
FIELD = RNG.normal(size=(1000, 1000))
CURVES = np.cos(np.outer(np.arange(7), np.linspace(0, 1, 2000)))


def attention(lib):
    """A two-block causal transformer"""
    return partial(transformer.loss, lib.xp), *transformer.inputs()


def kalman_filter(lib):
    """1,000 steps of a Kalman filter with 12 states"""
    xp, solve = lib.xp, lib.xp.linalg.solve

    def surprise(dynamics, readings):
        def step(t, state):
            mean, covariance, total = state
            mean, covariance = dynamics @ mean, dynamics @ covariance @ dynamics.T + xp.eye(12) / 10
            spread = SENSORS @ covariance @ SENSORS.T + xp.eye(6)
            miss, gain = readings[t] - SENSORS @ mean, solve(spread, SENSORS @ covariance).T
            total += miss @ solve(spread, miss) + xp.linalg.slogdet(spread)[1]
            return mean + gain @ miss, covariance - gain @ SENSORS @ covariance, total

        return lib.loop(0, len(readings), step, (xp.zeros(12), xp.eye(12), 0.0))[2]

    return surprise, 0.9 * np.eye(12), READINGS


def robust_regression(lib):
    """30 steps of `lstsq` on 500×8"""
    xp = lib.xp

    def size_of_fit(x):
        def step(_, state):
            weights = state[0]
            fit = xp.linalg.lstsq(x * weights[:, None], TARGETS * weights)[0]
            return 1 / xp.sqrt(1 + (TARGETS - x @ fit) ** 2), fit

        return xp.sum(lib.loop(0, 30, step, (xp.ones(len(x)), xp.zeros(8)))[1] ** 2)

    return size_of_fit, DESIGN


def gaussian_process(lib):
    """A Gaussian process on 1,000 points"""
    xp, linalg = lib.xp, (scipy if lib is OURS else jax.scipy).linalg

    def misfit(theta, places):
        kernel = theta[0] * xp.exp(-((places[:, None] - places) ** 2) / theta[1])
        factor, y = linalg.cho_factor(kernel + theta[2] * xp.eye(len(places))), xp.sin(places)
        return y @ linalg.cho_solve(factor, y) / 2 + xp.log(xp.diag(factor[0])).sum()

    return misfit, np.array([1, 0.5, 0.1]), np.linspace(0, 9, 1000)


def look_ups(lib):
    """100 steps of seven calls of `interp` on 2,000 points"""
    xp = lib.xp

    def total(curves, knots):
        def step(_, x):
            return 0.9 * x + sum(xp.interp(x + k / 100, knots, curves[k]) for k in range(7)) / 100

        return xp.sum(lib.loop(0, 100, step, 0.9 * knots))

    return total, CURVES, np.linspace(0, 1, 2000)


def phase_field(lib):
    """10 Runge-Kutta steps of a periodic 1,000×1,000 stencil"""
    xp = lib.xp

    def rate(u):
        return sum(xp.roll(u, by, axis) for by in (1, -1) for axis in (0, 1)) - 3 * u - u**3

    def step(_, u):
        a = rate(u)
        b = rate(u + a / 200)
        c = rate(u + b / 200)
        return u + (a + 2 * b + 2 * c + rate(u + c / 100)) / 600

    return lambda u: xp.sum(lib.loop(0, 10, step, u) ** 2), FIELD


def _draws(*shapes, dtype=np.float32):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, dtype) for shape in shapes]


def batch_norm(lib):
    """Batch normalisation of 64×32×28×28"""
    xp, axes = lib.xp, (0, 2, 3)

    def activity(x, gain):
        y = (x - x.mean(axes, keepdims=True)) / xp.sqrt(x.var(axes, keepdims=True) + 1e-5)
        return xp.sum(xp.maximum(y * gain[:, None, None], 0) ** 3)

    return activity, *_draws((64, 32, 28, 28), 32)


def fourier_layer(lib):
    """A Fourier neural operator's layer on 8×32×64×64"""
    xp, fft = lib.xp, lib.xp.fft

    def activity(weights, x):
        re, im, local = weights
        modes = xp.einsum("bixy,ioxy->boxy", fft.rfft2(x)[..., :12, :12], re + 1j * im)
        return xp.tanh(
            (fft.irfft2(modes, (64, 64)) + xp.einsum("bixy,io->boxy", x, local)) / 9
        ).sum()

    return activity, _draws(*[(32, 32, 12, 12)] * 2, (32, 32)), *_draws((8, 32, 64, 64))


def recurrent_layer(lib):
    """1,000 steps of a recurrent layer of width 256"""
    xp = lib.xp

    def last_state(weights, xs):
        step = lambda t, h: xp.tanh(weights @ h / 12 + xs[t])
        return lib.loop(0, len(xs), step, xs[0]).sum()

    return last_state, *_draws((256, 256), (1000, 256), dtype=np.float64)


def circuit(lib):
    """28 rotations of a state of 14 qubits"""
    xp, qubits = lib.xp, 14

    def energy(angles):
        state = xp.zeros((2,) * qubits, complex) + np.eye(1, 2**qubits).reshape((2,) * qubits)
        for k in range(len(angles)):
            cos, sin = xp.cos(angles[k]), -1j * xp.sin(angles[k])
            turned = xp.tensordot(xp.array([[cos, sin], [sin, cos]]), state, (1, k % qubits))
            state = xp.moveaxis(turned, 0, k % qubits)
        return xp.abs(state.ravel()) ** 2 @ np.linspace(0, 1, 2**qubits) ** 2

    return energy, *_draws(28, dtype=np.float64)


PROGRAMS = (
    *(attention, kalman_filter, robust_regression, gaussian_process, look_ups, phase_field),
    *(batch_norm, fourier_layer, recurrent_layer, circuit),
)


def measure(program, lib):
    """The gradient, and the seconds of its first call and of a later one."""
    f, *args = program(lib)
    gradient, args = lib.top.jit(lib.top.grad(f)), jax.tree.map(lib.array, args)
    call = lambda: [np.asarray(leaf) for leaf in jax.tree.leaves(gradient(*args))]
    first = timeit.timeit(call, number=1)
    return call(), first, min(timeit.repeat(call, number=1, repeat=7))


def main():
    print("| Gradient of | Indicial | JAX | Ratio | First call: Indicial | JAX | Ratio |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | ---: |")
    for program in PROGRAMS:
        (slopes, *ours), (expected, *theirs) = (measure(program, lib) for lib in (OURS, THEIRS))
        for got, wanted in zip(slopes, expected, strict=True):
            np.testing.assert_allclose(got, wanted, atol=1e-4 * np.abs(wanted).max())
        pairs = reversed([*zip(ours, theirs, strict=True)])
        cells = (f"{1e3 * a:.1f} | {1e3 * b:.1f} | {b / a:.2f}" for a, b in pairs)
        print(f"| {program.__doc__} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
