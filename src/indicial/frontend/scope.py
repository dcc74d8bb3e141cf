"""Who may write to an array: the nest of bodies and transforms that this thread is inside."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from indicial.errors import TraceError, error
from indicial.ir.core import Tracer, Value, setting

# A draft is a loop's body, traced to find the dtypes of its weak carries.
Kind = Literal["body", "draft", "jit", "derivative"]

_TOO_DEEP = (
    "Each nested body or transform takes up to 20 frames of Python's stack. If the depth is meant, "
    "raise it with `sys.setrecursionlimit`. A recursion can't end on a traced value, because both "
    "branches of `ix.cond` are traced: use `ix.while_loop`."
)


@dataclass(eq=False)
class Scope:
    kind: Kind
    parent: "Scope | None"
    ended: bool = False
    is_rough: bool = False  # Of a draft: its types are right, but its values may not be.
    borrowed: dict["Cell", Value] = field(default_factory=dict)  # To restore when it ends.


class _Current(threading.local):
    scope: Scope | None = None


current = _Current()


@contextmanager
def entered(kind: Kind) -> Iterator[Scope]:
    scope = current.scope = Scope(kind, current.scope)
    try:
        with setting(location=None):
            yield scope
    except RecursionError as failure:
        if kind != "derivative" and (scope.parent is None or scope.parent.kind == "derivative"):
            failure.add_note(_TOO_DEEP)
        raise
    finally:
        current.scope, scope.ended = scope.parent, True
        for cell, value in scope.borrowed.items():
            cell.value = value
        scope.borrowed.clear()


def enclosing_draft() -> Scope | None:
    """A jitted function stands in none, because its trace is kept."""
    scope = current.scope
    while scope is not None and scope.kind not in ("draft", "jit"):
        scope = scope.parent
    return scope if scope is not None and scope.kind == "draft" else None


class Cell:
    """The storage that an array shares with its views.

    Outside any scope, its value is a NumPy array that is written in place. Inside one, a write
    replaces the value, so that all behind the front end is pure.
    """

    __slots__ = ("scope", "value")

    def __init__(self, value: Value, scope: Scope | None) -> None:
        self.value, self.scope = value, scope

    def replace(self, value: Value) -> None:
        owner = None if self.scope is None or self.scope.ended else self.scope
        scope = current.scope
        while scope is not owner and scope is not None:
            if scope.kind != "derivative":
                raise _outer_write(scope.kind)
            scope = scope.parent
        if current.scope is not owner and current.scope is not None:
            current.scope.borrowed.setdefault(self, self.value)
        self.value = value


class NamedCell(Cell):
    """Holds a plain NumPy array that a body or a transformed function names."""

    __slots__ = ()

    def replace(self, value: Value) -> None:
        if isinstance(value, Tracer) and current.scope and current.scope.kind == "derivative":
            remedy = "Make the array with `ix.zeros`, or assign to `ix.asarray` of it."
            raise error(TraceError, "A traced value is put into a plain NumPy array.", remedy)
        super().replace(value)


def _outer_write(kind: Kind) -> TraceError:
    if kind == "jit":
        return error(
            TraceError,
            "A jitted function assigns to an array that it captured.",
            "Pass the array as an argument, or make a new one with `ix.zeros` or `ix.asarray`.",
        )
    return error(
        TraceError,
        "A body assigns to an array from outside it, but it runs only once, to be traced.",
        "Return the value, or make the array a carry of the loop. A body may assign to arrays "
        "that it makes, with `ix.zeros` or `ix.asarray(..., copy=True)`.",
    )
