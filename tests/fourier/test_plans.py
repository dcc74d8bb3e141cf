"""Long lines, which are transformed by a plan, against NumPy's sums in extended precision."""

import gc

import numpy as np
import pytest

import indicial as ix
from indicial.backends.cpu.routines import fourier_tables

RANDOM = np.random.default_rng(0)
# Each radix, two passes, a rest for the library, and large primes alone and as factors.
LENGTHS = 128, 130, 135, 175, 211, 422, 633, 1001, 2 * 1001, 4096, 3**7, 2 * 1009, 40_000


def tables_of(f, *args):
    return {x for x in ix.explain(f, *args).source.split() if fourier_tables.PREFIX in x}


@pytest.mark.sweep
@pytest.mark.parametrize("n", LENGTHS)
@pytest.mark.parametrize("dtype", ["complex128", "complex64"])
def test_every_kind_is_as_accurate_as_the_library(n, dtype):
    def every(z):
        half = z[..., : n // 2 + 1]
        real = np.fft.rfft(z.real, norm="forward"), np.fft.irfft(half, n, norm="ortho")
        return np.fft.fft(z), np.fft.ifft(z), np.fft.fft(z * 2, norm="ortho"), *real

    z = RANDOM.normal(size=(1 + (n > 1000), n, 2)).view(complex)[..., 0].astype(dtype)
    found = ix.jit(every)(z)
    for ours, exact, plain in zip(found, every(z.astype(np.clongdouble)), every(z), strict=True):
        assert (ours.dtype, ours.shape) == (plain.dtype, plain.shape)
        assert np.linalg.norm(ours - exact) < 4 * np.finfo(dtype).eps * np.linalg.norm(exact)
    assert not found[3].imag[:, [0, -1] if n % 2 == 0 else 0].any()


@pytest.mark.parametrize("n", [256, 211])
def test_the_imaginary_parts_of_a_spectrum_s_own_mirror_images_are_ignored(n):
    clean = np.fft.rfft(x := RANDOM.normal(size=n))
    clean.imag[[0, -1] if n % 2 == 0 else 0] = np.nan
    np.testing.assert_allclose(ix.jit(lambda z: np.fft.irfft(z, n))(clean), x, atol=1e-14)


def test_split_steps_have_their_gradient():
    spread = np.exp(-0.01j * np.fft.fftfreq(512, 1 / 32) ** 2)

    def peak(x):
        u = x + 0j
        for _ in range(6):
            u = np.fft.ifft(spread * np.fft.fft(u * np.exp(0.1j * np.abs(u) ** 2)))
        return np.sum(np.abs(u) ** 4)

    x, v = RANDOM.normal(size=(2, 512))
    slope = (peak(x + 1e-6 * v) - peak(x - 1e-6 * v)) / 2e-6
    np.testing.assert_allclose(ix.jit(ix.grad(peak))(x) @ v, slope, 1e-6)


def test_only_a_few_lines_are_planned():
    assert tables_of(np.fft.fft, np.ones((2, 1024), complex))
    assert not tables_of(np.fft.fft, np.ones((64, 1024), complex))


def test_programs_share_tables_which_last_as_long_as_they_do():
    def own():
        gc.collect()
        return {name: id(x) for name, x in fourier_tables._made.items() if ".1444." in name}

    z = RANDOM.normal(size=1444) + 0j
    forward, backward = ix.jit(lambda z: np.fft.fft(z)), ix.jit(lambda z: np.fft.ifft(z))
    spectrum, first = forward(z), own()
    backward(z)
    assert first and own() == first
    del forward
    assert own() == first
    np.testing.assert_allclose(backward(spectrum), z, atol=1e-13)
    del backward
    assert not own()
