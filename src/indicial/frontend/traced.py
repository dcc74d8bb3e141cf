"""A function traced for one signature, and the ways to call it: natively, or under a transform."""

import copy
import enum
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from optree import PyTreeSpec

from indicial.backends.cpu.compiler import Compiled
from indicial.backends.cpu.runtime import ArrayParameter, FloatParameter, Parameter, StaticParameter
from indicial.backends.pipeline import Options
from indicial.errors import error
from indicial.frontend.bodies import Leaves
from indicial.frontend.closures import call_wrapped
from indicial.frontend.execution import contiguous
from indicial.frontend.handle import (
    Handle,
    as_array,
    is_array_like,
    is_weak,
    may_overlap,
    overwrite,
    value_of,
    wrap,
)
from indicial.frontend.scope import current, entered
from indicial.ir.builder import Builder
from indicial.ir.core import Region, Value, bind, pick, spread, type_of
from indicial.ir.types import FLOAT64, NDArray, Type
from indicial.primitives.control import Runner, call


class Static:
    """An argument that `static_argnums` keeps whole, as one leaf."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value


def is_dynamic(leaf: Any) -> bool:
    return type(leaf) not in (bool, int) and not isinstance(leaf, enum.Enum) and is_array_like(leaf)


class Traced:
    """A function as a region. Its results are the function's, then the arguments it `updated`.

    `leaves` and `structure` are those of `(args, kwargs)`.
    """

    results: Leaves
    updated: tuple[int, ...]
    count: int

    def __init__(
        self, function: Callable[..., Any], leaves: Sequence[Any], structure: PyTreeSpec
    ) -> None:
        self.dynamic = [is_dynamic(leaf) for leaf in leaves]
        builder, given = Builder(lifts_floats=False), pick(leaves, self.dynamic)
        inputs = [builder.input(Type(x.dtype, x.shape)) for x in map(as_array, given)]

        def run() -> list[Value]:
            with entered("jit"):
                arrays = list(map(wrap, inputs, map(is_weak, given)))
                args, kwargs = structure.unflatten(
                    array if array is not None else leaf.value if isinstance(leaf, Static) else leaf
                    for leaf, array in zip(leaves, spread(arrays, self.dynamic), strict=True)
                )
                self.results = Leaves(call_wrapped(function, *args, **kwargs))
                finals = [value_of(array) for array in arrays]
            self.updated = tuple(k for k, x in enumerate(finals) if x is not inputs[k])
            values, self.results.values = self.results.values, []
            self.count = len(values)
            return values + [finals[k] for k in self.updated]

        self.region, self.captured = builder.run(run)
        self._entries: dict[Options, Callable[..., Any]] = {}
        self.on_cards: dict[object, Any] = {}  # What `devices` has compiled, for each GPU.
        self.parameters = list(map(_parameter, leaves, self.dynamic))
        for k in self.updated:
            position = pick(range(len(leaves)), self.dynamic)[k]
            self.parameters[position] = ArrayParameter(*type_of(inputs[k]), written=True)
        self.package = self._packager()

    def _packager(self) -> Callable[[Sequence[Any]], Any]:
        if not all(self.results.is_array):
            return self.results.around
        structure = self.results.structure
        return operator.itemgetter(0) if structure.is_leaf() else structure.unflatten

    def with_region(self, region: Region) -> "Traced":
        """The same function, computed by an equal region."""
        other = copy.copy(self)
        other.region = region
        return other

    def __getstate__(self) -> dict[str, Any]:
        """Machine code stays out of a copy or a pickle."""
        return {**vars(self), "_entries": {}, "on_cards": {}}

    @property
    def is_closed(self) -> bool:
        return all(isinstance(x, np.ndarray) for x in self.captured)

    def entry(self, options: Options) -> Callable[..., Any]:
        """The native function of all the leaves. It returns NotImplemented for any others."""
        if options not in self._entries:
            compiled = Compiled(self.region, options, self.updated)
            constants = [contiguous(x) for x in self.captured if isinstance(x, np.ndarray)]
            self._entries[options] = compiled.entry(self.parameters, constants)
        return self._entries[options]

    def run(self, leaves: Sequence[Any], options: Options) -> Any:
        """Calls the native code on arrays in any layout."""
        given = [as_array(x) for x in pick(leaves, self.dynamic)]
        _check_assignable(given, self.updated)
        clean = [contiguous(np.asarray(value_of(x))) for x in given]
        results = self.entry(options)(*map(_argument, self.parameters, spread(clean, self.dynamic)))
        for k in self.updated:
            if not np.may_share_memory(clean[k], np.asarray(given[k]._cell.value)):
                overwrite(given[k], clean[k])
        return self.package(results)

    def record(self, leaves: Sequence[Any], run: Runner) -> Any:
        """Makes the call through `bind`, so that a transform sees it."""
        given = pick(leaves, self.dynamic)
        _check_assignable([as_array(x) for x in given], self.updated)
        args = [*map(value_of, given), *self.captured]
        values = bind(call, args, body=self.region, run=run, kept=False)
        results = self.results.returned(values[: self.count])
        finals = [wrap(x) for x in values[self.count :]]  # Copied before any argument changes.
        for k, final in zip(self.updated, finals, strict=True):
            if isinstance(given[k], Handle):
                overwrite(given[k], value_of(final))
            elif isinstance(given[k], np.ndarray):
                given[k][...] = final  # It refuses a traced value.
        return results


def _parameter(leaf: Any, dynamic: bool) -> Parameter:
    if not dynamic:
        return StaticParameter(leaf)
    array = as_array(leaf)
    is_float = is_weak(leaf) and array.dtype == FLOAT64
    return FloatParameter() if is_float else ArrayParameter(array.dtype, array.shape)


def _argument(parameter: Parameter, array: Any) -> Any:
    if isinstance(parameter, StaticParameter):
        return parameter.value
    return float(array) if isinstance(parameter, FloatParameter) else array


def _check_assignable(arrays: Sequence[Handle], updated: Iterable[int]) -> None:
    for k in updated:
        memory = _memory(arrays[k])
        if current.scope is None and memory is not None and not memory.flags.writeable:
            cause = "A jitted function assigns to an argument that is read-only."
            raise error(ValueError, cause, "Pass a copy of it, or copy it inside the function.")
        repeats = current.scope is None and memory is not None and _overlaps_itself(memory)
        if repeats or any(_overlap(arrays[k], x) for j, x in enumerate(arrays) if j != k):
            cause = "A jitted function assigns to an argument that overlaps another, or itself."
            raise error(ValueError, cause, "Pass a copy of one of them.")


def _memory(array: Handle) -> NDArray | None:
    """Where the array's elements are, unless it is traced."""
    value = array._cell.value
    return value if isinstance(value, np.ndarray) else None


def _overlap(a: Handle, b: Handle) -> bool:
    if a._cell is b._cell:
        return may_overlap(a, b)
    ours, theirs = _memory(a), _memory(b)
    if current.scope is not None or ours is None or theirs is None:
        return False  # Inside a scope a write replaces the value, and touches no memory.
    return np.shares_memory(ours, theirs)


def _overlaps_itself(array: NDArray) -> bool:
    """Whether two elements share memory, as those of a writable sliding window do."""
    if array.flags.forc or not array.size:
        return False
    first = tuple(slice(0, 1) for _ in array.shape)
    return any(  # Two such elements first differ on some axis, and can be moved to its start.
        np.shares_memory(array[*first[:axis], :1], array[*first[:axis], 1:])
        for axis in range(array.ndim)
    )
