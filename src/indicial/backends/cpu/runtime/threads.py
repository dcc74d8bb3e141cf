"""The number of threads that compiled code is planned for."""

import operator
import os

from indicial.backends.cpu.runtime.machine import usable_cores

MAX_THREADS = 1024

_threads: int | None = None


def get_num_threads() -> int:
    """The threads that a compiled call may use, its caller included.

    Until `set_num_threads` is called this is `INDICIAL_NUM_THREADS`, or else the number of cores
    that the process may use.
    """
    global _threads
    if _threads is None:
        _threads = _from_environment() or min(usable_cores(), MAX_THREADS)
    return _threads


def set_num_threads(n: int) -> None:
    """Sets the threads that a compiled call may use, its caller included."""
    global _threads
    if isinstance(n, bool) or not hasattr(n, "__index__"):
        raise TypeError(f"The number of threads must be an integer, not {n!r}.")
    if not 1 <= operator.index(n) <= MAX_THREADS:
        raise ValueError(f"The number of threads must be from 1 to {MAX_THREADS}, not {n}.")
    _threads = operator.index(n)


def _from_environment() -> int | None:
    text = os.environ.get("INDICIAL_NUM_THREADS", "").strip()
    if not text:
        return None
    if not (text.isdecimal() and 1 <= int(text) <= MAX_THREADS):
        raise ValueError(
            f"INDICIAL_NUM_THREADS is {text!r}. Set it to a whole number from 1 to {MAX_THREADS}, "
            f"or unset it to use every core."
        )
    return int(text)
