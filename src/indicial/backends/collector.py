"""Keeps Python's garbage collector from running all the while that a program is compiled.

A compilation makes many small objects, nearly all of which go by their reference counts. Looking
for cycles among them after every few hundred takes a tenth of its time, and more in a large heap.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

OBJECTS_BETWEEN_COLLECTIONS = 100_000


@contextmanager
def seldom_collected() -> Iterator[None]:
    """Only the outermost block, in any thread, changes the threshold and puts it back."""
    usual = gc.get_threshold()[0]
    if is_raised := 0 < usual < OBJECTS_BETWEEN_COLLECTIONS:
        gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        if is_raised and gc.get_threshold()[0] == OBJECTS_BETWEEN_COLLECTIONS:
            gc.set_threshold(usual)
