"""NumPy's and SciPy's transforms on traced arrays, against the same on plain ones."""

import itertools
import pickle
from functools import partial

import numpy as np
import pytest
import scipy.fft
import scipy.signal
from numpy.testing import assert_allclose, assert_array_equal

import indicial as ix
from indicial.backends.cpu.routines import pocketfft
from indicial.primitives.fourier import Lines, _of_rank

NORMS = ("backward", "ortho", "forward")
RANDOM = np.random.default_rng(0)


def signal(shape, dtype=float):
    parts = RANDOM.normal(size=(2, *shape))
    return (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else 9 * parts[0]).astype(dtype)


def assert_same(ours, theirs):
    ours, eps = np.asarray(ours), np.finfo(theirs.dtype).eps
    assert_allclose(ours, theirs, 0, 30 * eps * np.abs(theirs).max(initial=1), strict=True)


def lines(module):
    names = "fft", "ifft", "rfft", "irfft", "hfft", "ihfft"
    for name, n, norm in itertools.product(names, (1, 6, 7), NORMS):
        dtype = float if name in ("rfft", "ihfft") else complex
        yield partial(getattr(module, name), n=n, axis=0, norm=norm), signal((5, 2), dtype)


def grids(module, names):
    options = {}, {"s": (3, 6), "axes": (2, 0)}, {"s": (-1, 5), "axes": (0, -1), "norm": "ortho"}
    for name, given in itertools.product(names.split(), options):
        dtype = float if name.startswith(("r", "ih", "d")) else complex
        yield partial(getattr(module, name), **given), signal((3, 2, 4), dtype)


def cosines():
    names, ways = ("dct", "idct", "dst", "idst"), [*itertools.product(NORMS, [None])]
    ways += [("ortho", False), (None, True)]
    for name, kind, (norm, orthogonalize) in itertools.product(names, (1, 2, 3, 4), ways):
        options = {"type": kind, "norm": norm, "orthogonalize": orthogonalize}
        yield partial(getattr(scipy.fft, name), **options), signal((RANDOM.integers(2, 7),))
    for name, kind in itertools.product(names, (2, 3, 4)):
        yield partial(getattr(scipy.fft, name), type=kind, norm="ortho"), signal((1,))


FAMILIES = {
    "lines": [*lines(np.fft)],
    "grids": [*grids(np.fft, "fftn ifft2 rfftn irfftn fft2 irfft2")],
    "scipy's grids": [*grids(scipy.fft, "ifftn rfft2 hfftn ihfft2 dctn idctn dstn idstn")],
    "cosines": [*cosines()],
}


@pytest.mark.parametrize("family", FAMILIES)
def test_values_and_adjoints(family):
    """A transform is linear, so its value is its derivative, and ⟨f(x), y⟩ = ⟨x, f*(y)⟩."""
    for f, x in FAMILIES[family]:
        expected = f(x)
        value, pull = ix.vjp(f, x)
        assert_same(value, expected)
        y = signal(expected.shape, expected.dtype)
        assert_allclose(np.vdot(pull(y)[0], x).real, np.vdot(y, expected).real, 1e-11, err_msg=f)


def test_compiled_code_at_every_kind_of_length_and_axis():
    calls = [
        (partial(np.fft.fft, axis=1), signal((3, 97, 37), complex)),
        (partial(np.fft.ifft, axis=1, norm="ortho"), signal((70, 90, 3), np.complex64)),
        (partial(np.fft.rfft, axis=0), signal((211, 131), np.float32)),
        (partial(np.fft.rfft, n=1), signal((3,))),
        (partial(np.fft.irfft, n=255), signal((131, 128), complex)),
        (partial(np.fft.irfft, axis=0), signal((2, 5), np.complex64)),
        (np.fft.rfftn, signal((6, 5, 4))),
        (np.fft.irfft2, signal((0, 3, 3), complex)),
        (np.fft.fft, signal((2, 10_007), np.int16)),
        (partial(scipy.fft.hfft, n=5, overwrite_x=False, workers=-1), signal((4,), np.complex64)),
        (partial(scipy.fft.dctn, type=3), signal((3, 4), np.float32)),
        (scipy.fft.fftshift, signal((3, 4))),
        (partial(np.fft.ifftshift, axes=0), signal((3, 4))),
        (lambda d: np.fft.fftfreq(5, d) + ix.fft.rfftfreq(8, d=d), np.float64(0.1)),
        (lambda x: scipy.signal.fftconvolve(x, x[:3], "same"), signal((7,))),
    ]
    every, threads = lambda xs: [f(x) for (f, _), x in zip(calls, xs)], ix.get_num_threads()
    ix.set_num_threads(3)
    try:
        found = ix.jit(every)([x for _, x in calls])
    finally:
        ix.set_num_threads(threads)
    for ours, (f, x) in zip(found, calls, strict=True):
        assert_same(ours, np.asarray(f(x)))


def test_resampling_a_signal_is_not_taken_for_a_random_draw():
    slopes = ix.jit(ix.grad(lambda x: scipy.signal.resample(x, 10)[3]))(np.ones(7))
    assert_same(slopes, scipy.signal.resample(np.eye(7), 10)[3])


def test_batches_of_changing_size_share_a_compilation():
    f = ix.jit(lambda x: abs(np.fft.rfft2(x)).sum(axis=0))
    for count in range(30, 38):
        x = signal((count, 40, 6))
        assert_same(f(x), abs(np.fft.rfft2(x)).sum(axis=0))
    assert f.compilations <= 4


def test_a_loop_of_transforms_under_vmap_has_its_gradient():
    decay = np.exp(-np.arange(4.0))

    def energy(u):
        for _ in range(5):
            u = np.fft.irfft(decay * np.fft.rfft(np.sin(u)), 7)
        return np.sum(u * u)

    x, v = signal((2, 3, 7))
    slopes = [(energy(a + 1e-6 * b) - energy(a - 1e-6 * b)) / 2e-6 for a, b in zip(x, v)]
    assert_allclose(np.vecdot(ix.jit(ix.vmap(ix.grad(energy)))(x), v), slopes, 1e-6)


def test_the_namespace_takes_concrete_arrays():
    x = signal((4, 5), np.float32)
    assert isinstance(ix.fft.fft(x), ix.Array)
    assert_same(ix.fft.irfftn(ix.fft.rfftn(x), s=x.shape), x)
    assert_same(ix.fft.fft(x.astype(np.float16)), scipy.fft.fft(x.astype(np.float16)))
    assert_same(ix.fft.idstn(x, 1), scipy.fft.idstn(x, 1))
    assert_array_equal(ix.fft.fftfreq(6, d=0.5), np.fft.fftfreq(6, 0.5))
    assert ix.fft.rfftfreq(5, dtype=ix.float32).dtype == np.float32


def test_tiles_are_shared_among_threads():
    threads = ix.get_num_threads()
    ix.set_num_threads(2)
    try:
        listing = ix.explain(np.fft.fft2, np.zeros((128, 128), complex)).loops
    finally:
        ix.set_num_threads(threads)
    assert listing.count("2 threads") == listing.count("fourier(") == 2


def test_a_pickle_finds_the_same_primitive():
    assert pickle.loads(pickle.dumps(_of_rank(Lines, 2))) is _of_rank(Lines, 2)


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft_n_even", "rfft_n_odd", "irfft"])
def test_numpy_still_has_the_private_loops_that_compiled_code_calls(name):
    """If not, `backends/cpu/routines/pocketfft.py` must learn where they have gone."""
    single, double = (pocketfft.inner_loop(name, np.dtype(dtype))[0] for dtype in "fd")
    assert single != double


def test_a_missing_loop_is_a_clear_error():
    with pytest.raises(RuntimeError, match=r"_pocketfft_umath\.moved"):
        pocketfft.inner_loop("moved", np.dtype(float))


MISUSES = [
    (lambda x: np.fft.fft(x, 0), ValueError, "0 points"),
    (lambda x: np.fft.fft(x, -1), ValueError, "-1 points"),
    (lambda x: np.fft.irfft(x[:1]), ValueError, "0 points"),
    (lambda x: np.fft.fft(x, 2.0), TypeError, "integer"),
    (lambda x: np.fft.fft(x, axis=1), ValueError, "out of bounds"),
    (lambda x: np.fft.fft(x, norm="unit"), ValueError, "'ortho'"),
    (lambda x: np.fft.rfft(x * 1j), TypeError, "real signal"),
    (lambda x: np.fft.fft(x[x > 0]), ix.TraceError, "run time"),
    (lambda x: scipy.fft.fftn(x, (2, 3), (0,)), ix.ShapeError, "one size for each"),
    (lambda x: scipy.fft.rfftn(x, axes=()), ValueError, "no axes"),
    (lambda x: scipy.fft.fft(x, plan=1), ix.TraceError, r"scipy\.fft\.fft. doesn't support"),
    (lambda x: scipy.fft.dct(x, 5), ValueError, "type=5"),
    (lambda x: scipy.fft.dct(x[:1], 1), ValueError, "at least 2"),
    (lambda x: ix.fft.fftfreq(4, dtype=int), ValueError, "real float"),
]


@pytest.mark.parametrize(("misuse", "kind", "words"), MISUSES, ids=[row[2] for row in MISUSES])
def test_misuse_is_an_error_with_the_line(misuse, kind, words):
    with pytest.raises(kind, match=words) as raised:
        ix.jit(misuse)(np.ones(4))
    assert __file__ in str(raised.value)
