"""Frees, in a forked child, the locks that a thread of its parent held while it compiled.

In Python 3.11 each `cached_property` has one lock for all instances, and holds it while it works.
"""

import functools
import os
import sys
import threading

_PACKAGE = __name__.partition(".")[0] + "."


def _renew_locks() -> None:
    modules = (module for name, module in sys.modules.copy().items() if name.startswith(_PACKAGE))
    for kind in {x for module in modules for x in vars(module).values() if isinstance(x, type)}:
        for member in vars(kind).values():
            if isinstance(member, functools.cached_property):
                vars(member)["lock"] = threading.RLock()


def renew_locks_after_fork() -> None:
    if sys.version_info < (3, 12):
        os.register_at_fork(after_in_child=_renew_locks)
