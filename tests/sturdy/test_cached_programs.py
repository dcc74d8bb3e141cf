"""The disk cache as a user meets it. tests/cpu/test_disk_cache.py has its bounds and privacy."""

import dataclasses
import multiprocessing
import os
from unittest import mock

import numpy as np
import pytest

import indicial as ix
from crosscheck.ways import close
from indicial.backends import cache as disk_cache
from indicial.backends.cpu import compiler as programs
from indicial.backends.cpu import runtime
from indicial.backends.cpu.runtime import compiler as objects
from isolation import in_new_process

X = np.array([[2.0, 1.0], [1.0, 3.0]])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    ix.jit(ix.sin)(1.0)  # The runtime itself is loaded, and stays out of this folder.
    monkeypatch.delenv("INDICIAL_CACHE", raising=False)
    monkeypatch.setenv("INDICIAL_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def entries(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def work_done(scale=1.0):
    """Compiles afresh and checks the result. Tells which costly stages had to run."""
    with (
        mock.patch.object(programs, "schedule", wraps=programs.schedule) as scheduler,
        mock.patch.object(objects, "compile_object", wraps=objects.compile_object) as llvm,
    ):
        slopes = ix.jit(ix.grad(lambda x: scale * ix.sum(lambda i, j: x[i, j] * x[j, i])))(X)
    close(slopes, 2 * scale * X.T)
    return {name for name, spy in (("scheduler", scheduler), ("LLVM", llvm)) if spy.called}


ALL = {"scheduler", "LLVM"}


def solve_and_fail():
    solve = ix.jit(lambda a, k: ix.linalg.eigh(a)[0][k] + ix.linalg.solve(a, a)[0, 0])
    close(solve(X, np.int64(0)), np.linalg.eigvalsh(X)[0] + 1)
    with pytest.raises(IndexError, match=r"(?s)Index 7 .*ix.linalg.eigh"):
        solve(X, np.int64(7))
    with pytest.raises(np.linalg.LinAlgError):
        solve(0 * X, np.int64(0))


def solve_without_a_compiler():
    programs.schedule = objects.compile_object = None
    solve_and_fail()


def test_a_new_process_compiles_nothing_and_has_the_same_results_and_errors():
    in_new_process(solve_and_fail, PYTHONHASHSEED="1")
    in_new_process(solve_without_a_compiler, PYTHONHASHSEED="2")


def test_the_key_has_the_program_the_version_and_the_processor(monkeypatch):
    assert (work_done(), work_done()) == (ALL, set())
    assert work_done(scale=3.0) == ALL
    monkeypatch.setattr(disk_cache, "__version__", "another")
    assert work_done() == ALL
    plainer = dataclasses.replace(runtime.host(), cpu="generic")
    monkeypatch.setattr(objects, "host", lambda: plainer)
    assert "LLVM" in work_done()


def test_equal_programs_keep_their_own_constants_and_blame_their_own_lines():
    first, second = np.arange(3.0), 10 * np.arange(3.0)
    one = ix.jit(lambda k: first[k])
    other = ix.jit(lambda k: second[k])
    assert (one(np.int64(2)), other(np.int64(2))) == (2, 20)
    for function, name in ((one, "first"), (other, "second")):
        with pytest.raises(IndexError, match=name):
            function(np.int64(3))


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:60] + data[60:][::-1]]
)
def test_damaged_entries_are_compiled_again_and_replaced(folder, damage):
    work_done()
    for path in entries(folder):
        path.write_bytes(damage(path.read_bytes()))
    assert (work_done(), work_done()) == (ALL, set())


def test_it_can_be_switched_off(folder, monkeypatch):
    work_done()
    before = entries(folder)
    monkeypatch.setenv("INDICIAL_CACHE", "0")
    assert work_done() == work_done(scale=3.0) == ALL
    assert entries(folder) == before


def test_an_unwritable_folder_only_loses_the_caching(folder):
    folder.write_text("A file is in the way, even for root.")
    assert work_done() == work_done() == ALL


def test_a_write_that_fails_leaves_nothing_behind(folder, monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "replace", full)
    assert work_done() == ALL and not entries(folder)


def compile_in_four_processes():
    with multiprocessing.get_context("fork").Pool(4) as pool:
        pool.map(work_done, [1.0] * 4 + [3.0] * 4, chunksize=1)


def test_processes_fill_one_cache_at_once(folder):
    in_new_process(compile_in_four_processes)
    assert not any(path.suffix for path in entries(folder))
    assert work_done() == work_done(scale=3.0) == set()
