"""Long lines and smooth batches, which have plans, against NumPy in extended precision."""

import gc
from functools import partial

import numpy as np
import pytest

import indicial as ix
from indicial.backends.cpu.routines import fourier_tables, pocketfft

RANDOM = np.random.default_rng(0)
# Each radix, two passes, a rest for the library, and large primes alone and as factors.
LENGTHS = 128, 130, 135, 175, 211, 422, 633, 1001, 2 * 1001, 4096, 3**7, 2 * 1009, 40_000


def check_every_kind(shape, axis, dtype):
    n = shape[axis]

    def every(z):
        fft, half = partial(np.fft.fft, axis=axis), np.take(z, np.arange(n // 2 + 1), axis)
        real = np.fft.rfft(z.real, None, axis, "forward"), np.fft.irfft(half, n, axis, "ortho")
        return fft(z), np.fft.ifft(z, axis=axis), fft(z * 2, norm="ortho"), *real

    z = RANDOM.normal(size=(*shape, 2)).view(complex)[..., 0].astype(dtype)
    found = ix.jit(every)(z)
    for ours, exact, plain in zip(found, every(z.astype(np.clongdouble)), every(z), strict=True):
        assert (ours.dtype, ours.shape) == (plain.dtype, plain.shape)
        assert np.linalg.norm(ours - exact) < 4 * np.finfo(dtype).eps * np.linalg.norm(exact)
    assert not np.take(found[3].imag, [0, -1] if n % 2 == 0 else 0, axis).any()


@pytest.mark.sweep
@pytest.mark.parametrize("n", LENGTHS)
@pytest.mark.parametrize("dtype", ["complex128", "complex64"])
def test_every_kind_is_as_accurate_as_the_library(n, dtype):
    check_every_kind((1 + (n > 1000), n), 1, dtype)


@pytest.mark.sweep
@pytest.mark.parametrize("n", [120, 2, 3, 4, 5, 6, 14, 50, 77, 81, 512, 8192])
@pytest.mark.parametrize(("before", "after"), [(19, 1), (3, 1), (2, 11), (9, 2)])
@pytest.mark.parametrize("dtype", ["complex128", "complex64"])
def test_so_is_a_batch_along_any_axis(n, before, after, dtype):
    check_every_kind((before, n, after), 1, dtype)


def test_a_line_s_nan_stays_in_its_own_lane():
    x = RANDOM.normal(size=(11, 60))
    x[4, 7] = np.nan
    found = ix.jit(lambda x: np.fft.irfft(2 * np.fft.rfft(x)))(x)
    x[4] = np.nan
    np.testing.assert_allclose(found, 2 * x, atol=1e-14)


@pytest.mark.parametrize(("lines", "n"), [(1, 256), (1, 211), (5, 12)])
def test_the_imaginary_parts_of_a_spectrum_s_own_mirror_images_are_ignored(lines, n):
    clean = np.fft.rfft(x := RANDOM.normal(size=(lines, n)))
    clean.imag[:, [0, -1] if n % 2 == 0 else 0] = np.nan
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


def test_a_batch_is_left_to_the_library_unless_its_length_is_smooth():
    def sources(*shape):
        text = ix.explain(np.fft.fft, np.ones(shape, complex)).source
        return fourier_tables.PREFIX in text, pocketfft.PREFIX in text

    assert sources(64, 1024) == sources(1024) == (True, False)
    assert sources(64, 1022) == (False, True)
    assert sources(2, 1022) == (True, True)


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
