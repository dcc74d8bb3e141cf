"""The native runtime, driven by small modules written by hand."""

import ctypes
import gc
import math
import os
import pickle
import stat
import subprocess
import sys
import textwrap
import weakref
from functools import cache
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from indicial.backends import cache as disk_cache
from indicial.backends.cpu.runtime import (
    ArrayParameter,
    FloatParameter,
    Library,
    Result,
    StaticParameter,
    compile_object,
    compiler,
    entry,
    get_num_threads,
    host,
    set_num_threads,
    threads,
)
from indicial.backends.cpu.runtime.library import runtime_source

F64, I64 = np.dtype("float64"), np.dtype("int64")
INTEGER = ArrayParameter(I64, ())
DTYPES = [np.dtype(code) for code in (*"?bhilBHILefd", ml_dtypes.bfloat16)]

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

DECLARATIONS = """
declare void @ix_parallel(ptr, ptr, i64)
declare void @ix_fail(ptr, i64, i64)
declare void @ix_poll(ptr)
declare ptr @ix_tape(ptr, i64, i64)
declare ptr @memcpy(ptr, ptr, i64)
declare ptr @memset(ptr, i32, i64)
declare i64 @pthread_self()
"""


def module(body, buffers=0, task=""):
    """`body` and `task` see `%frame` and the buffers `%b0`, `%b1` …, and `task` sees `%task`."""
    unpack = "".join(
        f"%p{n} = getelementptr ptr, ptr %buffers, i64 {n}\n%b{n} = load ptr, ptr %p{n}\n"
        for n in range(buffers)
    )
    return f"""{DECLARATIONS}
    define internal void @task(ptr %environment, i64 %task) {{
        %frame = load ptr, ptr %environment
        %second = getelementptr ptr, ptr %environment, i64 1
        %buffers = load ptr, ptr %second
        {unpack} {task}
        ret void
    }}
    define void @main(ptr %frame, ptr %buffers) {{
    entry:
        %environment = alloca [2 x ptr]
        %second = getelementptr ptr, ptr %environment, i64 1
        store ptr %frame, ptr %environment
        store ptr %buffers, ptr %second
        {unpack} {body}
        ret void
    }}"""


library = cache(Library)


def native(source, parameters=(), results=(), constants=(), **options):
    options = {"scratch_bytes": 0, "tapes": 0, "threads": 1, "long_running": False} | options
    options.setdefault("fail", IndexError)
    loaded = library(source) if isinstance(source, str) else source
    return entry(loaded, parameters, constants, results, **options)


def copier(dtype, shape, **options):
    size = math.prod(shape) * dtype.itemsize
    source = module(f"call ptr @memcpy(ptr %b1, ptr %b0, i64 {size})", 2)
    return native(source, [ArrayParameter(dtype, shape)], [Result(dtype, shape)], **options)


def failer(**options):
    """Takes a detail, and fails with it unless it is 0."""
    body = """
        %detail = load i64, ptr %b0
        %fine = icmp eq i64 %detail, 0
        br i1 %fine, label %done, label %fail
    fail:
        call void @ix_fail(ptr %frame, i64 7, i64 %detail)
        call void @ix_fail(ptr %frame, i64 8, i64 -1)
        br label %done
    done:"""
    results = [Result(F64, (100,)), Result(F64, ())]
    return native(module(body, 1), [INTEGER], results, **options)


def counter(tasks, rounds, **options):
    """Adds 1 to `counts[task]` in each task of each round."""
    task = """
        %count = getelementptr i64, ptr %b0, i64 %task
        atomicrmw add ptr %count, i64 1 monotonic"""
    body = f"""
        br label %round
    round:
        %done = phi i64 [0, %entry], [%next, %round]
        call void @ix_parallel(ptr @task, ptr %environment, i64 {tasks})
        %next = add i64 %done, 1
        %more = icmp slt i64 %next, {rounds}
        br i1 %more, label %round, label %end
    end:"""
    counts = ArrayParameter(I64, (tasks + 1,), written=True)
    return native(module(body, 1, task), [counts], **options)


def team(size, then="", **options):
    """Gives the thread of each task. Tasks wait for each other, so too few threads hang."""
    task = f"""
        %thread = call i64 @pthread_self()
        %slot = getelementptr i64, ptr %b0, i64 %task
        store i64 %thread, ptr %slot
        atomicrmw add ptr %b1, i64 1 seq_cst
        br label %wait
    wait:
        %arrived = load atomic i64, ptr %b1 acquire, align 8
        %all = icmp eq i64 %arrived, {size}
        br i1 %all, label %met, label %wait
    met:
        {then}"""
    body = f"""
        store i64 0, ptr %b1
        call void @ix_parallel(ptr @task, ptr %environment, i64 {size})"""
    results = [Result(I64, (size,)), Result(I64, ())]
    return native(module(body, 2, task), [], results, threads=size, **options)


UNTIL_STOPPED = """
        br label %endless
    endless:
        call void @ix_poll(ptr %frame)
        %status = load atomic i64, ptr %frame monotonic, align 8
        %go = icmp eq i64 %status, 0
        br i1 %go, label %endless, label %stopped
    stopped:"""
WORKERS_UNTIL_STOPPED = f"""
        %caller = icmp eq i64 %task, 0
        br i1 %caller, label %stopped, label %worker
    worker:
        {UNTIL_STOPPED}"""


def toucher(**options):
    """Takes the bytes to write in the arena and in a tape, and gives the arena's address."""
    body = """
        %field = getelementptr i8, ptr %frame, i64 16
        %arena = load ptr, ptr %field
        store ptr %arena, ptr %b2
        %in_arena = load i64, ptr %b0
        call ptr @memset(ptr %arena, i32 1, i64 %in_arena)
        %in_tape = load i64, ptr %b1
        %tape = call ptr @ix_tape(ptr %frame, i64 0, i64 %in_tape)
        %refused = icmp eq ptr %tape, null
        %length = select i1 %refused, i64 0, i64 %in_tape
        call ptr @memset(ptr %tape, i32 1, i64 %length)"""
    return native(module(body, 3), [INTEGER, INTEGER], [Result(I64, ())], tapes=1, **options)


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


def isolated(code, **environment):
    """Runs `code` in a new process that has this module's names, and gives what it printed."""
    prelude = (
        f"import runpy, signal, threading, time\nglobals().update(runpy.run_path({__file__!r}))\n"
    )
    done = subprocess.run(
        [sys.executable, "-W", "ignore::DeprecationWarning", "-c", prelude + textwrap.dedent(code)],
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1", **environment},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


class TestArguments:
    @pytest.mark.parametrize("dtype", DTYPES, ids=str)
    def test_every_dtype_passes_through_and_no_other_does(self, dtype):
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

    def test_long_and_long_long_are_one_dtype(self):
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
    def test_unsuitable_arguments_are_declined(self, arguments):
        assert copier(F64, (2, 3))(*arguments) is NotImplemented

    @pytest.mark.parametrize("shape", [(0,), (3, 0, 2), (1,), (1, 2) * 5])
    def test_odd_shapes(self, shape):
        x = np.arange(float(math.prod(shape))).reshape(shape)
        x.flags.writeable = False
        np.testing.assert_array_equal(copier(F64, shape)(x)[0], x, strict=True)

    def test_buffers_are_parameters_then_constants_then_results(self):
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
    def test_static_arguments(self, value, same, others):
        f = native(module(""), [StaticParameter(value)])
        assert f(value) == f(same) == ()
        assert all(f(other) is NotImplemented for other in others)

    def test_written_arguments_are_writable_and_apart(self):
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

    def test_a_scalar_cannot_be_written(self):
        f = native(module(""), [ArrayParameter(F64, (), written=True)])
        assert f(np.float64(1)) is NotImplemented
        assert f(np.ones(())) == ()


class TestFailures:
    def test_the_first_failure_is_raised_and_the_next_call_works(self):
        f = failer()
        with pytest.raises(IndexError) as caught:
            f(np.int64(-(2**63)))
        assert caught.value.args == (7, -(2**63))
        assert len(f(np.int64(0))) == 2

    def test_an_error_in_fail_is_raised(self):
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
    def test_impossible_sizes(self, shape, scratch_bytes):
        f = native(
            module(""), [FloatParameter()], [Result(F64, shape)], scratch_bytes=scratch_bytes
        )
        assert f(None) is NotImplemented
        with pytest.raises(MemoryError):
            f(1.0)

    @pytest.mark.parametrize("size", [2**50, -1])
    def test_impossible_tapes(self, size):
        with pytest.raises(MemoryError, match=f"{size % 2**64:,} bytes"):
            toucher()(np.int64(0), np.int64(size))
        toucher()(np.int64(0), np.int64(0))

    def test_ctrl_c_stops_the_caller_and_the_workers(self):
        isolated("""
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
        """)


class TestMemory:
    def test_the_arena_is_aligned_and_reused(self):
        for size in (1, 63, 1000, 1 << 20):
            f = toucher(scratch_bytes=size)
            addresses = {f(np.int64(size), np.int64(size))[0] for _ in range(3)}
            assert len(addresses) == 1 and addresses.pop() % 64 == 0

    def test_tapes_keep_their_contents_as_they_grow(self):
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

    def test_an_entry_owns_its_library_and_constants_until_dropped(self):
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
    def test_nothing_grows(self):
        isolated("""
            import resource
            f, details = failer(scratch_bytes=4096, tapes=2), [np.int64(0), np.int64(5), None]
            source = module("")

            def calls(count):
                for n in range(count):
                    try:
                        f(details[n % 3])
                    except IndexError:
                        pass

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
        """)


class TestPool:
    def test_every_task_runs_once(self):
        isolated("""
            for size in (1, 2, 5):
                for tasks in (0, 1, 2, 3, 5, 100):
                    counts = np.zeros(tasks + 1, I64)
                    counter(tasks, 2000, threads=size)(counts)
                    assert counts.tolist() == [2000] * tasks + [0]

            first, _ = team(3)()
            assert first[0] == threading.get_ident() and len(set(first)) == 3
            time.sleep(0.02)  # The workers park.
            assert team(3)()[0].tolist() == first.tolist()

            deep = '''
                %room = alloca [4000000 x i8]
                call ptr @memset(ptr %room, i32 1, i64 4000000)'''
            team(2, deep)()
            with pytest.raises(IndexError):
                team(3, "call void @ix_fail(ptr %frame, i64 1, i64 %task)")()

            time.sleep(0.05)
            busy = time.process_time()
            time.sleep(0.2)
            assert time.process_time() - busy < 0.05  # Spinning workers would use 0.2 or more.
        """)

    def test_racing_threads_keep_their_own_results_and_errors(self, tmp_path):
        isolated(
            """
            from concurrent.futures import ThreadPoolExecutor
            start = threading.Barrier(8)

            def race(n):
                start.wait()
                count = counter(7, 50, threads=2, long_running=True, scratch_bytes=1000 * n)
                fail, counts = failer(long_running=True, tapes=n), np.zeros(8, I64)
                for _ in range(200):
                    count(counts)
                    fail(np.int64(0))
                    with pytest.raises(IndexError) as caught:
                        fail(np.int64(n))
                    assert caught.value.args == (7, n)
                assert counts.tolist() == [10_000] * 7 + [0]

            list(ThreadPoolExecutor(8).map(race, range(1, 9)))
            """,
            INDICIAL_CACHE_DIR=str(tmp_path),
        )

    def test_fork_and_exit_while_other_threads_are_busy(self):
        printed = isolated("""
            import atexit, itertools
            pair = team(2, long_running=True)
            pair()

            def compile_for_ever():
                for n in itertools.count():
                    compile_object(module(f"store i64 {n}, ptr %frame"), host().triple)
                    time.sleep(0.001)

            def child():
                if (pid := os.fork()) == 0:
                    signal.alarm(60)
                    has_workers = len(set(pair()[0])) == 2
                    endless = native(module(UNTIL_STOPPED + "\\n; compiled in the child"))
                    signal.signal(signal.SIGVTALRM, signal.default_int_handler)
                    try:
                        signal.setitimer(signal.ITIMER_VIRTUAL, 0.01)
                        endless()
                    except KeyboardInterrupt:
                        os._exit(0 if has_workers else 1)
                print(os.waitpid(pid, 0)[1])

            hold_the_pool = team(2, UNTIL_STOPPED, long_running=True)
            for work in (hold_the_pool, compile_for_ever):
                threading.Thread(target=work, daemon=True).start()
            time.sleep(0.02)
            child()
            forker = threading.Thread(target=child)
            forker.start(), forker.join()

            count, counts = counter(2, 3, threads=2), np.zeros(3, I64)
            atexit.register(lambda: print(count(counts), counts.tolist()))
        """)
        assert printed.splitlines() == ["0", "0", "() [3, 3, 0]"]


class TestThreadCount:
    @pytest.fixture(autouse=True)
    def unset(self, monkeypatch):
        monkeypatch.setattr(threads, "_threads", None)
        monkeypatch.delenv("INDICIAL_NUM_THREADS", raising=False)

    @linux_only
    def test_the_default_is_the_usable_cores(self):
        assert get_num_threads() == len(os.sched_getaffinity(0))

    def test_the_setting_outranks_the_environment(self, monkeypatch):
        monkeypatch.setenv("INDICIAL_NUM_THREADS", "3")
        assert get_num_threads() == 3
        set_num_threads(np.int32(5))
        assert get_num_threads() == 5

    @pytest.mark.parametrize("text", ["0", "-1", "two", "1.5", "99999"])
    def test_a_bad_environment_variable(self, monkeypatch, text):
        monkeypatch.setenv("INDICIAL_NUM_THREADS", text)
        with pytest.raises(ValueError, match="INDICIAL_NUM_THREADS"):
            get_num_threads()

    @pytest.mark.parametrize("n", [0, -1, 10**6, 2.0, "2", None, True])
    def test_a_bad_setting(self, n):
        with pytest.raises(ValueError if type(n) is int else TypeError, match="number of threads"):
            set_num_threads(n)


class TestCompiling:
    def test_symbols_come_from_libm_and_from_the_caller(self):
        body = """
            %x = load double, ptr %b0
            %y = call double @cbrt(double %x)
            %z = call double @outside(double %y)
            store double %z, ptr %b1"""
        source = module(body, 2) + "declare double @cbrt(double) declare double @outside(double)"
        callback = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(lambda y: y + 1)
        loaded = Library(source, {"outside": ctypes.cast(callback, ctypes.c_void_p).value})
        assert native(loaded, [FloatParameter()], [Result(F64, ())])(8.0) == (3.0,)

    @pytest.mark.parametrize(
        "source",
        [
            "not LLVM",
            "",
            module("%a = add i64 %b, 1\n%b = add i64 %a, 1"),
            module("call void @nowhere()") + "declare void @nowhere()",
        ],
        ids=["syntax", "no main", "invalid", "unresolved"],
    )
    def test_bad_modules_raise(self, source):
        with pytest.raises(RuntimeError):
            Library(source)
        assert native(Library(module("")))() == ()

    @pytest.mark.parametrize(
        ("triple", "cpu", "magic"),
        [
            ("aarch64-unknown-linux-gnu", "neoverse-n1", b"\x7fELF"),
            ("arm64-apple-macosx13", "apple-m1", b"\xcf\xfa\xed\xfe"),
            ("x86_64-unknown-linux-gnu", "skylake-avx512", b"\x7fELF"),
        ],
    )
    def test_the_runtime_is_valid_for_other_targets(self, triple, cpu, magic):
        assert compile_object(runtime_source(triple), triple, cpu, level=0).startswith(magic)

    def test_host(self):
        assert host().vector_bytes in (16, 32, 64) and host().vector_registers in (16, 32)

    def test_scipy_is_not_imported(self):
        code = "import sys, indicial.backends.cpu.runtime; sys.exit('scipy' in sys.modules)"
        assert subprocess.run([sys.executable, "-c", code], timeout=120).returncode == 0


class TestDiskCache:
    KEY = disk_cache.make_key("a", "b")

    @pytest.fixture(autouse=True)
    def folder(self, tmp_path, monkeypatch):
        library(module(""))  # The runtime itself is loaded, and stays out of this folder.
        monkeypatch.delenv("INDICIAL_CACHE", raising=False)
        monkeypatch.setenv("INDICIAL_CACHE_DIR", str(tmp_path / "cache"))
        return tmp_path / "cache"

    @staticmethod
    def files(folder):
        return sorted(path for path in folder.rglob("*") if path.is_file())

    def test_keys_tell_parts_and_versions_apart(self, monkeypatch):
        assert disk_cache.make_key("ab", "") != self.KEY
        monkeypatch.setattr(disk_cache, "__version__", "another")
        assert disk_cache.make_key("a", "b") != self.KEY

    def test_a_hit_skips_the_compiler_and_a_damaged_entry_does_not(self, folder, monkeypatch):
        compiled, source = [], module("store i64 42, ptr %b0", 1)
        monkeypatch.setattr(
            compiler, "compile_object", lambda *a: compiled.append(a) or compile_object(*a)
        )

        def compilations():
            compiled.clear()
            assert native(Library(source), [], [Result(I64, ())])() == (42,)
            return len(compiled)

        assert (compilations(), compilations()) == (1, 0)
        (path,) = self.files(folder)
        whole = path.read_bytes()
        for damaged in (b"", whole[:-1], whole[:100] + bytes([whole[100] ^ 1]) + whole[101:]):
            path.write_bytes(damaged)
            assert (compilations(), compilations()) == (1, 0)
        monkeypatch.setattr(compiler, "PASSES", ("sroa",))
        assert compilations() == 1

    def test_entries_are_private(self, folder):
        disk_cache.put(self.KEY, b"code")
        (path,) = self.files(folder)
        assert [stat.S_IMODE(p.stat().st_mode) for p in (folder, path)] == [0o700, 0o600]
        assert disk_cache.get(self.KEY) == b"code"
        path.chmod(0o666)
        assert disk_cache.get(self.KEY) is None

    def test_switched_off(self, folder, monkeypatch):
        monkeypatch.setenv("INDICIAL_CACHE", "0")
        disk_cache.put(self.KEY, b"code")
        assert disk_cache.get(self.KEY) is None and not folder.exists()

    def test_an_unusable_folder_only_loses_caching(self, folder):
        folder.write_text("A file is in the way, even for root.")
        assert native(Library(module("")))() == ()

    @pytest.mark.parametrize(("bound", "value"), [("SHARD_BYTES", 3200), ("SHARD_ENTRIES", 3)])
    def test_the_least_recently_used_entries_go(self, folder, monkeypatch, bound, value):
        monkeypatch.setattr(disk_cache, bound, value)
        keys = [f"{n:064x}" for n in range(4)]
        for age, key in enumerate(keys[:3]):
            disk_cache.put(key, bytes(1000))
            os.utime(folder / "0" / key, (age, age))
        (folder / "0" / "notes.txt").write_text("Not ours.")
        os.utime(folder / "0" / "notes.txt", (0, 0))
        disk_cache.get(keys[0])
        disk_cache.put(keys[3], bytes(1000))
        assert [p.name for p in self.files(folder)] == [keys[0], keys[2], keys[3], "notes.txt"]

    def test_racing_processes_see_only_whole_entries(self, folder):
        isolated("""
            key = disk_cache.make_key("shared")
            child = os.fork()
            for n in range(200):
                disk_cache.put(key, bytes([n]) * 50_000)
                found = disk_cache.get(key)
                assert found == found[:1] * 50_000
            assert not child or os.waitpid(child, 0)[1] == 0
        """)
        assert len(self.files(folder)) == 1
