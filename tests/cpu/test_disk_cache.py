"""The disk cache's entries: their keys, privacy, bounds and integrity."""

import os
import stat

import pytest

from cpu.handwritten import I64, library, module, native
from indicial.backends import cache as disk_cache
from indicial.backends.cpu.runtime import (
    Library,
    Result,
    compile_object,
    compiler,
)
from isolation import in_new_process

KEY = disk_cache.make_key("a", "b")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    library(module(""))  # The runtime itself is loaded, and stays out of this folder.
    monkeypatch.delenv("INDICIAL_CACHE", raising=False)
    monkeypatch.setenv("INDICIAL_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def files(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def test_keys_tell_parts_and_versions_apart(monkeypatch):
    assert disk_cache.make_key("ab", "") != KEY
    monkeypatch.setattr(disk_cache, "__version__", "another")
    assert disk_cache.make_key("a", "b") != KEY


def test_a_hit_skips_the_compiler_and_a_damaged_entry_does_not(folder, monkeypatch):
    compiled, source = [], module("store i64 42, ptr %b0", 1)
    monkeypatch.setattr(
        compiler, "compile_object", lambda *a: compiled.append(a) or compile_object(*a)
    )

    def compilations():
        compiled.clear()
        assert native(Library(source), [], [Result(I64, ())])() == (42,)
        return len(compiled)

    assert (compilations(), compilations()) == (1, 0)
    (path,) = files(folder)
    whole = path.read_bytes()
    for damaged in (b"", whole[:-1], whole[:100] + bytes([whole[100] ^ 1]) + whole[101:]):
        path.write_bytes(damaged)
        assert (compilations(), compilations()) == (1, 0)
    monkeypatch.setattr(compiler, "PASSES", ("sroa",))
    assert compilations() == 1


def test_entries_are_private(folder):
    disk_cache.put(KEY, b"code")
    (path,) = files(folder)
    assert [stat.S_IMODE(p.stat().st_mode) for p in (folder, path)] == [0o700, 0o600]
    assert disk_cache.get(KEY) == b"code"
    path.chmod(0o666)
    assert disk_cache.get(KEY) is None


def test_switched_off(folder, monkeypatch):
    monkeypatch.setenv("INDICIAL_CACHE", "0")
    disk_cache.put(KEY, b"code")
    assert disk_cache.get(KEY) is None and not folder.exists()


def test_an_unusable_folder_only_loses_caching(folder):
    folder.write_text("A file is in the way, even for root.")
    assert native(Library(module("")))() == ()


@pytest.mark.parametrize(("bound", "value"), [("SHARD_BYTES", 3200), ("SHARD_ENTRIES", 3)])
def test_the_least_recently_used_entries_go(folder, monkeypatch, bound, value):
    monkeypatch.setattr(disk_cache, bound, value)
    keys = [f"{n:064x}" for n in range(4)]
    for age, key in enumerate(keys[:3]):
        disk_cache.put(key, bytes(1000))
        os.utime(folder / "0" / key, (age, age))
    (folder / "0" / "notes.txt").write_text("Not ours.")
    os.utime(folder / "0" / "notes.txt", (0, 0))
    disk_cache.get(keys[0])
    disk_cache.put(keys[3], bytes(1000))
    assert [p.name for p in files(folder)] == [keys[0], keys[2], keys[3], "notes.txt"]


def write_and_read_in_two_processes():
    child = os.fork()
    for n in range(200):
        disk_cache.put(KEY, bytes([n]) * 50_000)
        found = disk_cache.get(KEY)
        assert found == found[:1] * 50_000
    assert not child or os.waitpid(child, 0)[1] == 0


def test_racing_processes_see_only_whole_entries(folder):
    in_new_process(write_and_read_in_two_processes)
    assert len(files(folder)) == 1
