"""What a native function accepts, how it fails, and the memory that it keeps."""

import contextlib
import gc
import math
import pickle
import resource
import signal
import sys
import weakref

import ml_dtypes
import numpy as np
import pytest

from cpu.handwritten import (
    F64,
    I64,
    INTEGER,
    UNTIL_STOPPED,
    WORKERS_UNTIL_STOPPED,
    copier,
    counter,
    failer,
    module,
    native,
    team,
    toucher,
)
from indicial.backends.cpu.runtime import (
    ArrayParameter,
    FloatParameter,
    Library,
    Result,
    StaticParameter,
)
from isolation import isolated, linux_only, resident_bytes

DTYPES = [np.dtype(code) for code in (*"?bhilBHILefd", ml_dtypes.bfloat16)]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_passes_through_and_no_other_does(dtype):
    x = np.arange(6).reshape(2, 3).astype(dtype)
    copy, copy_scalar = copier(dtype, (2, 3)), copier(dtype, ())
    for argument in (x, pickle.loads(pickle.dumps(x))):
        (y,) = copy(argument)
        np.testing.assert_array_equal(y, x, strict=True)
        assert y.flags.writeable and y.flags.owndata and y.flags.c_contiguous
    for argument in (x[1, 2], x[1, 2, ...]):
        (y,) = copy_scalar(argument)
        assert type(y) is dtype.type and y == x[1, 2]
    for other in [*DTYPES, np.dtype(f"V{dtype.itemsize}"), np.dtype("M8[s]"), np.dtype("O")]:
        if other is not dtype:
            assert copy(np.zeros((2, 3), other)) is NotImplemented
            assert copy_scalar(np.zeros((), other)[()]) is NotImplemented


def test_long_and_long_long_are_one_dtype():
    assert copier(I64, ())(np.longlong(5)) == (5,)
    assert copier(np.dtype(np.longlong), ())(np.int64(5)) == (5,)
    assert copier(I64, (1,))(np.ones(1, np.longlong))[0] == 1


@pytest.mark.parametrize(
    "arguments",
    [
        (),
        (np.zeros((2, 3)),) * 2,
        (np.zeros((3, 2)),),
        (np.zeros(2),),
        (np.zeros((2, 3, 1)),),
        (np.zeros((2, 3), order="F"),),
        (np.zeros((2, 6))[:, ::2],),
        (np.zeros((2, 3), F64.newbyteorder()),),
        (np.zeros(49, np.uint8)[1:].view(F64).reshape(2, 3),),
        (np.ma.zeros((2, 3)),),
        ([[0.0] * 3] * 2,),
        (np.float64(0),),
        (None,),
    ],
)
def test_unsuitable_arguments_are_declined(arguments):
    assert copier(F64, (2, 3))(*arguments) is NotImplemented


@pytest.mark.parametrize("shape", [(0,), (3, 0, 2), (1,), (1, 2) * 5])
def test_odd_shapes(shape):
    x = np.arange(float(math.prod(shape))).reshape(shape)
    x.flags.writeable = False
    np.testing.assert_array_equal(copier(F64, shape)(x)[0], x, strict=True)


def test_buffers_are_parameters_then_constants_then_results():
    body = "".join(f"call ptr @memcpy(ptr %b{n + 3}, ptr %b{n}, i64 8)\n" for n in range(3))
    parameters = [StaticParameter(1), FloatParameter(), StaticParameter(None), INTEGER]
    results = [Result(F64, ()), Result(I64, (1,)), Result(F64, ())]
    f = native(module(body, 6), parameters, results, [np.array([0.0, 4.5])[::-1]])
    assert type(f) is type(len)
    assert f(1, 2.5, None, np.int64(3)) == (2.5, [3], 4.5)
    assert f(1, np.float64(2.5), None, np.int64(3)) is NotImplemented
    assert f(1, 2, None, np.int64(3)) is NotImplemented
    assert f(1, 2.5, None, 3) is NotImplemented


@pytest.mark.parametrize(
    ("value", "same", "others"),
    [
        (10**30, int("1" + "0" * 30), [10**30 + 1, 1e30]),
        (1, 1, [True, 1.0, np.int64(1), "1"]),
        (True, True, [1, False, np.True_]),
        ("a b", "a c".replace("c", "b"), ["a", b"a b", np.str_("a b")]),
        (len, len, [abs, None]),
    ],
)
def test_static_arguments(value, same, others):
    f = native(module(""), [StaticParameter(value)])
    assert f(value) == f(same) == ()
    assert all(f(other) is NotImplemented for other in others)


def test_written_arguments_are_writable_and_apart():
    source = module("call ptr @memcpy(ptr %b1, ptr %b0, i64 16)", 2)
    read, written = ArrayParameter(F64, (2,)), ArrayParameter(F64, (2,), written=True)
    f = native(source, [read, written, read, ArrayParameter(F64, (0,))])
    x = np.arange(6.0)
    frozen = np.frombuffer(bytes(16))
    for arguments in [
        (x[:2], x[:2], x[4:]),
        (x[:2], x[1:3], x[4:]),
        (x[:2], x[3:5], x[4:]),
        (x[:2], frozen, x[4:]),
    ]:
        assert f(*arguments, x[:0]) is NotImplemented
    assert x.tolist() == [0, 1, 2, 3, 4, 5]
    assert f(x[:2], x[2:4], x[:2], x[3:][:0]) == ()
    assert x.tolist() == [0, 1, 0, 1, 4, 5]


def test_a_scalar_cannot_be_written():
    f = native(module(""), [ArrayParameter(F64, (), written=True)])
    assert f(np.float64(1)) is NotImplemented
    assert f(np.ones(())) == ()


def test_the_first_failure_is_raised_and_the_next_call_works():
    f = failer()
    with pytest.raises(IndexError) as caught:
        f(np.int64(-(2**63)))
    assert caught.value.args == (7, -(2**63))
    assert len(f(np.int64(0))) == 2


def test_an_error_in_fail_is_raised():
    with pytest.raises(ZeroDivisionError):
        failer(fail=lambda code, detail: 1 / 0)(np.int64(1))


@pytest.mark.parametrize(
    ("shape", "scratch_bytes"),
    [
        ((2**50,), 0),
        ((2**61 + 1,), 0),
        ((2**70,), 0),
        ((0, 2**62), 0),
        ((), 2**50),
        ((), 2**64),
    ],
)
def test_impossible_sizes(shape, scratch_bytes):
    f = native(module(""), [FloatParameter()], [Result(F64, shape)], scratch_bytes=scratch_bytes)
    assert f(None) is NotImplemented
    with pytest.raises(MemoryError):
        f(1.0)


@pytest.mark.parametrize("size", [2**50, -1])
def test_impossible_tapes(size):
    with pytest.raises(MemoryError, match=f"{size % 2**64:,} bytes"):
        toucher()(np.int64(0), np.int64(size))
    toucher()(np.int64(0), np.int64(0))


@isolated
def test_ctrl_c_stops_the_caller_and_the_workers():
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for options in ({"long_running": True}, {"long_running": False}):
        for endless in (
            native(module(UNTIL_STOPPED), scratch_bytes=64, **options),
            team(2, UNTIL_STOPPED, **options),
            team(2, WORKERS_UNTIL_STOPPED, **options),
        ):
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, 0.03)
                endless()
            team(2)()

    def handler(*_):  # Finds the pool taken.
        counts = np.zeros(6, I64)
        inner(counts)
        raise TimeoutError(counts.tolist())

    inner, endless = counter(5, 2, threads=2), team(2, UNTIL_STOPPED, long_running=True)
    signal.signal(signal.SIGALRM, handler)
    with pytest.raises(TimeoutError, match="2, 2, 2, 2, 2, 0"):
        signal.setitimer(signal.ITIMER_REAL, 0.03)
        endless()


def test_the_arena_is_aligned_and_reused():
    for size in (1, 63, 1000, 1 << 20):
        f = toucher(scratch_bytes=size)
        addresses = {f(np.int64(size), np.int64(size))[0] for _ in range(3)}
        assert len(addresses) == 1 and addresses.pop() % 64 == 0


def test_tapes_keep_their_contents_as_they_grow():
    body = "".join(
        f"""%small{n} = call ptr @ix_tape(ptr %frame, i64 {n}, i64 8)
        store i64 {n + 10}, ptr %small{n}\n"""
        for n in range(40)
    ) + "".join(
        f"""%large{n} = call ptr @ix_tape(ptr %frame, i64 {n}, i64 {8 << (n % 21)})
        %out{n} = getelementptr i64, ptr %b0, i64 {n}
        call ptr @memcpy(ptr %out{n}, ptr %large{n}, i64 8)\n"""
        for n in range(40)
    )
    (kept,) = native(module(body, 1), [], [Result(I64, (40,))], tapes=40)()
    assert kept.tolist() == list(range(10, 50))


def test_an_entry_owns_its_library_and_constants_until_dropped():
    loaded = Library(module("call ptr @memcpy(ptr %b1, ptr %b0, i64 8)", 2))
    constant, cycle = np.array(2.5), []
    f = native(loaded, [], [Result(F64, ())], [constant], fail=cycle.append)
    cycle.append(f)
    references = [weakref.ref(loaded), weakref.ref(constant)]
    del loaded, constant, cycle
    assert f() == (2.5,) and all(r() is not None for r in references)
    del f
    gc.collect()
    assert all(r() is None for r in references)


@linux_only
@isolated
def test_nothing_grows():
    f, details = failer(scratch_bytes=4096, tapes=2), [np.int64(0), np.int64(5), None]
    source = module("")

    def calls(count):
        for n in range(count):
            with contextlib.suppress(IndexError):
                f(details[n % 3])

    def loads(count):
        for _ in range(count):
            native(Library(source))()

    def references():
        return [sys.getrefcount(x) for x in (F64, NotImplemented, IndexError, *details[:2])]

    calls(1000), loads(100)
    before, counts = resident_bytes(), references()
    calls(100_000)
    assert references() == counts
    loads(400)
    assert resident_bytes() - before < 1 << 20

    size = np.int64(40 << 20)
    steady = toucher(scratch_bytes=int(size))
    steady(size, size)
    faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    steady(size, size)
    assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - faults < 20

    toucher(scratch_bytes=520 << 20)(size, size)  # Too large to keep.
    assert resident_bytes() - before < 20 << 20
