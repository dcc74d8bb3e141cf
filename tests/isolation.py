"""Runs a test in a process of its own, where it may hang, crash, fork or measure memory."""

import functools
import importlib
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
PATIENCE = 600  # Seconds. This only ends a hang: no test depends on being quick.
QUICK_START = {"OPENBLAS_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": ""}

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def run(command, *, given=b"", **environment):
    """What a command prints. It must succeed, and print no error."""
    with subprocess.Popen(
        command,
        env={**os.environ, **QUICK_START, **environment},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as process:
        try:
            output, errors = process.communicate(given, PATIENCE)
        except BaseException:
            os.killpg(process.pid, signal.SIGKILL)  # With any children that it forked.
            raise
    if process.returncode or errors:
        pytest.fail(f"Exit status {process.returncode}:\n{errors.decode()}", pytrace=False)
    return output.decode()


def in_new_process(function, arguments=None, /, **environment):
    """Calls a top-level function of a test module on keyword `arguments`. Gives what it printed."""
    module = ".".join(Path(function.__code__.co_filename).relative_to(TESTS).with_suffix("").parts)
    options = "-X", "faulthandler", "-W", "ignore::DeprecationWarning"  # Of `fork` with threads.
    command = [sys.executable, *options, __file__, module, function.__name__]
    return run(command, given=pickle.dumps(arguments or {}), **environment)


def isolated(test):
    """The test's parameters and fixtures must be picklable."""

    @functools.wraps(test)
    def launch(**arguments):
        in_new_process(test, arguments)

    return launch


def _status(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) << 10 for line in lines if line.startswith(f"{field}:"))


def resident_bytes():
    return _status("VmRSS")


def peak_bytes():
    return _status("VmHWM")


if __name__ == "__main__":
    found = getattr(importlib.import_module(sys.argv[1]), sys.argv[2])
    getattr(found, "__wrapped__", found)(**pickle.load(sys.stdin.buffer))
