"""Traces users' functions, and runs a piece of work as one call when nothing else is tracing."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from optree import PyTreeSpec

from indicial.errors import error
from indicial.frontend import trees
from indicial.frontend.closures import call_wrapped
from indicial.frontend.execution import interned, run_eagerly
from indicial.frontend.handle import exported, is_array_like, is_weak, value_of, wrap
from indicial.frontend.scope import current, entered
from indicial.ir.builder import Builder
from indicial.ir.core import Value, bind, state, type_of
from indicial.ir.types import Type
from indicial.primitives.control import call


class Described(Type):
    """A type as messages spell it."""

    __slots__ = ()

    def __str__(self) -> str:
        return f"{self.dtype} of shape {self.shape}"

    __repr__ = __str__


class Leaves:
    """A pytree's arrays, and all that it takes to put the tree together around others."""

    def __init__(self, tree: Any, what: str | None = None) -> None:
        """If the tree is described as `what`, every leaf must be an array."""
        self.leaves: list[Any]
        self.structure: PyTreeSpec
        self.leaves, self.structure = trees.flatten(tree)
        self.is_array = [is_array_like(leaf) for leaf in self.leaves]
        arrays = [leaf for leaf in self.leaves if is_array_like(leaf)]
        if what is not None and len(arrays) < len(self.leaves):
            other = self.leaves[self.is_array.index(False)]
            remedy = "Use arrays and numbers, in tuples, lists, dicts or dataclasses."
            raise error(TypeError, f"{what} holds a {type(other).__name__}.", remedy)
        self.values = [value_of(x) for x in arrays]
        self.weak = [is_weak(x) for x in arrays]
        self.leaves = [None if a else x for x, a in zip(self.leaves, self.is_array, strict=True)]

    def around(self, arrays: Sequence[Any]) -> Any:
        remaining = iter(arrays)
        pairs = zip(self.leaves, self.is_array, strict=True)
        return self.structure.unflatten(next(remaining) if a else leaf for leaf, a in pairs)

    def described(self) -> str:
        return str(self.around([Described(*type_of(x)) for x in self.values]))

    def wrapped(self, values: Sequence[Value], weak: Sequence[bool] | None = None) -> Any:
        return self.around(list(map(wrap, values, weak or [False] * len(values))))

    def returned(self, values: Sequence[Value]) -> Any:
        """As a call's results: NumPy's own types outside any transform, and weak again inside."""
        if current.scope is None:
            return self.around([exported(x) for x in values])
        return self.wrapped(values, self.weak)


def run_body(
    function: Callable[..., Any], arguments: Callable[[], Sequence[Any]], what: str
) -> Leaves:
    """Calls a user's body, on arguments that are made inside its scope."""
    with entered("body"):
        return Leaves(call_wrapped(function, *arguments()), what)


def fused(
    work: Callable[..., Sequence[Value]], *operands: Value, kept: bool = False
) -> list[Value]:
    """Runs `work(*operands)` as a unit, so that its large intermediates are never stored.

    A known array that it captures is copied, and NumPy may work on it at once. An operand isn't.
    """
    inside_body = current.scope is not None and current.scope.kind != "derivative"
    if inside_body and not kept:
        return list(work(*operands))
    with entered("body"):
        builder = Builder(lifts_floats=True if state.staging is None else None)
        body, captured = builder.run(work, *(builder.input(type_of(x)) for x in operands))
    results = bind(call, [*operands, *captured], body=interned(body), run=run_eagerly, kept=kept)
    # Equal results were computed once. All but one become views, which `wrap` copies.
    last = {id(x): k for k, x in enumerate(results)}
    return [
        x[...] if isinstance(x, np.ndarray) and last[id(x)] != k else x
        for k, x in enumerate(results)
    ]


def fuse(function: Callable[..., Any], *arrays: Any) -> Any:
    """`fused` for code that takes arrays and returns a pytree, as the library's composites do."""
    found: list[Leaves] = []

    def work(*operands: Value) -> list[Value]:
        found.append(Leaves(function(*map(wrap, operands))))
        return found[0].values

    values = fused(work, *map(value_of, arrays))
    return found[0].wrapped(values, found[0].weak)
