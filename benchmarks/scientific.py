"""Times gradients through complex numbers, FFT and random keys, against the same programs in JAX.

    python benchmarks/scientific.py

Each program is written once, on a namespace. A time is the least of several compiled calls, with
each library's own arrays as arguments.
"""

import time
import timeit
from functools import partial
from types import SimpleNamespace

import jax
import numpy as np

import indicial as ix

jax.config.update("jax_enable_x64", True)
OURS = SimpleNamespace(top=ix, xp=np, loop=ix.fori_loop, array=np.asarray)
THEIRS = SimpleNamespace(top=jax, xp=jax.numpy, loop=jax.lax.fori_loop, array=jax.numpy.asarray)
PATHS, STEPS = 20_000, 100


def turbulence(lib, size=128, steps=20, dt=0.01, viscosity=1e-3):
    """20 pseudo-spectral steps on 128×128"""
    xp, fft = lib.xp, lib.xp.fft
    kx, ky = np.fft.fftfreq(size, 1 / size)[:, None], np.fft.rfftfreq(size, 1 / size)[None, :]
    squares = kx**2 + ky**2
    inverse = 1 / np.maximum(squares, 1)
    decay = np.exp(-viscosity * dt * squares) * (squares < (size / 3) ** 2)

    def step(_, spectrum):  # Of the vorticity of a flow on a torus.
        stream = spectrum * inverse
        u, v = fft.irfft2(1j * ky * stream), fft.irfft2(-1j * kx * stream)
        advection = u * fft.irfft2(1j * kx * spectrum) + v * fft.irfft2(1j * ky * spectrum)
        return decay * (spectrum - dt * fft.rfft2(advection))

    def misfit(vorticity, target):
        return xp.sum((fft.irfft2(lib.loop(0, steps, step, fft.rfft2(vorticity))) - target) ** 2)

    return misfit, *map(lib.array, np.random.default_rng(0).normal(size=(2, size, size)))


def pulse(lib, size=1024, steps=200):
    """200 split steps of a pulse on 1,024 points"""
    xp, times = lib.xp, np.linspace(-20, 20, size, endpoint=False)
    spread = np.exp(-0.005j * (2 * np.pi * np.fft.fftfreq(size, 40 / size)) ** 2)

    def step(_, u):  # Of the nonlinear Schrödinger equation.
        return xp.fft.ifft(spread * xp.fft.fft(u * xp.exp(0.01j * (u.real**2 + u.imag**2))))

    def sharpness(envelope):
        return xp.sum(xp.abs(lib.loop(0, steps, step, envelope + 0j)) ** 4)

    return sharpness, lib.array(1.5 / np.cosh(times))


def phase_retrieval(lib, size=500):
    """Phase retrieval on 500×500"""
    xp = lib.xp

    def misfit(phase, aperture, measured):
        field = xp.fft.fft2(aperture * xp.exp(1j * phase), norm="ortho")
        return xp.sum((xp.abs(field) ** 2 - measured) ** 2)

    return misfit, *map(lib.array, np.random.default_rng(0).random((3, size, size)))


def coating(lib, layers=40, wavelengths=5000):
    """Reflectance of 40 layers at 5,000 wavelengths"""
    xp = lib.xp

    def reflectance(thicknesses, indices, colours):
        def step(k, echo):  # By Rouard's method, from the substrate up.
            above, within = indices[layers - 1 - k], indices[layers - k]
            echo = echo * xp.exp(4j * np.pi * within * thicknesses[layers - 1 - k] / colours)
            fresnel = (above - within) / (above + within)
            return (fresnel + echo) / (1 + fresnel * echo)

        last = xp.full(wavelengths, (indices[-2] - indices[-1]) / (indices[-2] + indices[-1]))
        return xp.mean(xp.abs(lib.loop(0, layers, step, last)) ** 2)

    indices = np.r_[1, np.resize([2.3 + 0.01j, 1.45 + 0.001j], layers), 1.52]
    thicknesses = np.random.default_rng(0).uniform(50, 150, layers)
    return reflectance, *map(lib.array, (thicknesses, indices, np.linspace(400, 800, wavelengths)))


def _asian_call(lib, average_of):
    def price(market, key):
        spot, rate, volatility = market

        def step(key, shape, t, state):
            shock = lib.top.random.normal(lib.top.random.fold_in(key, t), shape)
            growth = (rate - volatility**2 / 2) / STEPS + volatility * STEPS**-0.5 * shock
            level = state[0] * lib.xp.exp(growth)
            return level, state[1] + level

        def payoff(key, shape=()):
            zeros = lib.xp.zeros(shape)
            _, total = lib.loop(0, STEPS, partial(step, key, shape), (spot + zeros, zeros))
            return lib.xp.exp(-rate) * lib.xp.maximum(total / STEPS - 100, 0)

        return average_of(payoff, key)

    return price, lib.array([100, 0.05, 0.2]), lib.top.random.key(0)


def greeks_by_path(lib):
    """Greeks of 20,000 paths of 100 steps, with a key for each path"""
    return _asian_call(lib, lambda f, key: lib.top.vmap(f)(lib.top.random.split(key, PATHS)).mean())


def greeks_by_step(lib):
    """The same, with a vector of draws for each step"""
    return _asian_call(lib, lambda f, key: f(key, (PATHS,)).mean())


PROGRAMS = turbulence, pulse, phase_retrieval, coating, greeks_by_path, greeks_by_step


def measure(program, lib, timer=time.perf_counter):
    f, *args = program(lib)
    gradient = lib.top.jit(lib.top.grad(f))
    call = lambda: np.asarray(gradient(*args))
    return call(), min(timeit.repeat(call, timer=timer, number=1, repeat=7))


def main():
    print("| Gradient of | Indicial, ms | JAX, ms | Ratio | Memory, MB |")
    print("| --- | ---: | ---: | ---: | ---: |")
    for program in PROGRAMS:
        (slopes, ours), (expected, theirs) = (measure(program, lib) for lib in (OURS, THEIRS))
        np.testing.assert_allclose(slopes, expected, atol=1e-9 * np.abs(expected).max())
        f, *args = program(OURS)
        memory = ix.explain(ix.grad(f), *args).peak_bytes / 1e6
        figures = f"{1e3 * ours:.1f} | {1e3 * theirs:.1f} | {theirs / ours:.2f} | {memory:.1f}"
        print(f"| {program.__doc__} | {figures} |")


if __name__ == "__main__":
    main()
