"""`jit`: traces a function once for each signature, and then calls its machine code."""

import enum
import functools
import inspect
import operator
import types
import warnings
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from optree import PyTreeSpec

from indicial.backends.cpu.compiler import Compiled
from indicial.backends.cpu.runtime import (
    ArrayParameter,
    FloatParameter,
    Parameter,
    StaticParameter,
    get_num_threads,
)
from indicial.backends.pipeline import Options
from indicial.errors import error, user_location
from indicial.frontend import trees
from indicial.frontend.bodies import Leaves
from indicial.frontend.closures import call_wrapped
from indicial.frontend.execution import Recent, contiguous, run_eagerly
from indicial.frontend.handle import (
    Handle,
    as_array,
    exported,
    is_array_like,
    is_traced,
    is_weak,
    may_overlap,
    overwrite,
    value_of,
    wrap,
)
from indicial.frontend.scope import current, entered
from indicial.ir.builder import Builder
from indicial.ir.core import Tracer, Value, bind, pick, spread, type_of
from indicial.ir.types import FLOAT64, NDArray, Type
from indicial.primitives.control import call

SIGNATURES_KEPT = 128
SIGNATURES_BEFORE_WARNING = 10


class Static:
    """An argument that `static_argnums` keeps whole, as one leaf."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value


def is_dynamic(leaf: Any) -> bool:
    return type(leaf) not in (bool, int) and not isinstance(leaf, enum.Enum) and is_array_like(leaf)


def _signature(leaf: Any) -> Hashable:
    if is_dynamic(leaf):
        array = as_array(leaf)
        return array.dtype, array.shape, is_weak(leaf)
    value = leaf.value if isinstance(leaf, Static) else leaf
    try:
        hash(value)
    except TypeError:
        cause = f"A static argument of a jitted function is a {type(value).__name__}, not hashable."
        remedy = "Pass arrays in tuples, lists, dicts or dataclasses, and static values as tuples."
        raise error(TypeError, cause, remedy) from None
    return type(value), value, repr(value) if isinstance(value, float | tuple) else None


class Traced:
    """A function as a region. Its results are the function's, then the arguments it `updated`."""

    def __init__(self, function: Callable[..., Any], leaves: Sequence[Any], structure: Any) -> None:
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
        self._parameters = [
            _parameter(x, flag) for x, flag in zip(leaves, self.dynamic, strict=True)
        ]
        for k in self.updated:
            position = pick(range(len(leaves)), self.dynamic)[k]
            self._parameters[position] = ArrayParameter(*type_of(inputs[k]), written=True)
        self.package = self._packager()

    def _packager(self) -> Callable[[Sequence[Any]], Any]:
        if not all(self.results.is_array):
            return self.results.around
        structure = self.results.structure
        return operator.itemgetter(0) if structure.is_leaf() else structure.unflatten

    @property
    def is_closed(self) -> bool:
        return not any(isinstance(x, Tracer) for x in self.captured)

    def entry(self, options: Options) -> Callable[..., Any]:
        """The native function of all the leaves. It returns NotImplemented for any others."""
        if options not in self._entries:
            compiled = Compiled(self.region, options, self.updated)
            constants = [contiguous(x) for x in self.captured]  # type: ignore[arg-type]
            self._entries[options] = compiled.entry(self._parameters, constants)
        return self._entries[options]

    def run(self, leaves: Sequence[Any], options: Options) -> Any:
        """Calls the native code on arrays in any layout."""
        arrays: list[Any] = [value_of(x) for x in pick(leaves, self.dynamic)]
        targets = [as_array(pick(leaves, self.dynamic)[k]) for k in self.updated]
        _check_assignable(
            [as_array(x)._cell.value for x in pick(leaves, self.dynamic)], self.updated
        )
        clean = list(map(contiguous, arrays))
        results = self.entry(options)(
            *map(_argument, self._parameters, spread(clean, self.dynamic))
        )
        for k, target in zip(self.updated, targets, strict=True):
            if not np.may_share_memory(clean[k], target._cell.value):  # type: ignore[arg-type]
                overwrite(target, clean[k])
        return self.package(results)

    def record(self, leaves: Sequence[Any]) -> Any:
        """Makes the call under another transform."""
        given = pick(leaves, self.dynamic)
        _check_distinct(given, self.updated)
        args = [*map(value_of, given), *self.captured]
        values = bind(call, args, body=self.region, run=run_eagerly, kept=False)
        for k, value in zip(self.updated, values[self.count :], strict=True):
            if isinstance(given[k], Handle):
                overwrite(given[k], value)
            else:
                given[k][...] = wrap(value)  # A plain NumPy array, which refuses a traced value.
        if current.scope is None:
            return self.results.around([exported(x) for x in values[: self.count]])
        return self.results.wrapped(values[: self.count], self.results.weak)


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


def _overlap_error() -> ValueError:
    cause = "A jitted function assigns to an argument that overlaps another, or itself."
    return error(ValueError, cause, "Pass a copy of one of them.")


def _check_assignable(arrays: Sequence[Any], updated: Iterable[int]) -> None:
    for k in updated:
        target: NDArray = arrays[k]
        if not target.flags.writeable:
            cause = "A jitted function assigns to an argument that is read-only."
            raise error(ValueError, cause, "Pass a copy of it, or copy it inside the function.")
        repeats = any(
            step == 0 and n > 1 for step, n in zip(target.strides, target.shape, strict=True)
        )
        if repeats or any(np.shares_memory(target, x) for j, x in enumerate(arrays) if j != k):
            raise _overlap_error()


def _check_distinct(arguments: Sequence[Any], updated: Iterable[int]) -> None:
    for k in updated:
        target = as_array(arguments[k])
        for other in (as_array(x) for j, x in enumerate(arguments) if j != k):
            if other._cell is target._cell and may_overlap(target, other):
                raise _overlap_error()


class Jitted:
    """What `jit` returns."""

    def __init__(
        self, fun: Callable[..., Any], numbers: Sequence[int], names: Sequence[str]
    ) -> None:
        functools.update_wrapper(self, fun, updated=())
        self._fun, self._declared = fun, (numbers, names)
        self._numbers, self._names = _static_both_ways(fun, numbers, names)
        self._traced: Recent[Traced] = Recent(SIGNATURES_KEPT)
        self._previous: list[Hashable] | None = None
        self._compilations = 0
        # The last call's native entry, for leaves that are the arguments and for any pytree.
        self._flat: tuple[Any, Any, int] = (_decline, None, 0)
        self._nested: tuple[Any, Any, int, PyTreeSpec | None] = (_decline, None, 0, None)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        entry, package, threads = self._flat
        if not kwargs and current.scope is None and threads == get_num_threads():
            results = entry(*args)
            if results is not NotImplemented:
                return package(results)
        return self._call_with_trees(args, kwargs)

    def _call_with_trees(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._numbers or self._names:
            static = {k % len(args) for k in self._numbers if -len(args) <= k < len(args)}
            args = tuple(_static(x) if k in static else x for k, x in enumerate(args))
            kwargs = {k: _static(x) if k in self._names else x for k, x in kwargs.items()}
        leaves, structure = trees.flatten((args, kwargs))
        entry, package, threads, expected = self._nested
        outermost = current.scope is None
        if outermost and structure == expected and threads == get_num_threads():
            results = entry(*leaves)
            if results is not NotImplemented:
                return package(results)
        traced = self.traced(leaves, structure)
        if not (outermost and traced.is_closed) or is_traced(leaves):
            return traced.record(leaves)
        options = Options().with_threads()
        fast = (traced.entry(options), traced.package, options.threads or 1)
        self._nested = (*fast, structure)
        if not kwargs and all(child.is_leaf() for child in structure.child(0).children()):
            self._flat = fast
        return traced.run(leaves, options)

    def traced(self, leaves: Sequence[Any], structure: PyTreeSpec) -> Traced:
        signature = [structure, *map(_signature, leaves)]
        traced = self._traced.get(tuple(signature))
        if traced is None:
            self._warn_if_recompiling(signature, structure)
            traced = Traced(self._fun, leaves, structure)
            if traced.is_closed:
                traced = self._traced.put(tuple(signature), traced)
        return traced

    def _warn_if_recompiling(self, signature: list[Hashable], structure: PyTreeSpec) -> None:
        if current.scope is not None:
            return
        previous, self._previous = self._previous, signature
        self._compilations += 1
        if previous is None or self._compilations != SIGNATURES_BEFORE_WARNING:
            return
        culprit = "the structure of its arguments"
        if previous[0] == structure:
            changed = zip(structure.paths(), previous[1:], signature[1:], strict=True)
            kind, key = next((path for path, a, b in changed if a != b), (0, 0))[:2]
            names = _positional_names(self._fun)
            culprit = f"its argument `{key if kind or key >= len(names) else names[key]}`"
        place = user_location()
        warnings.warn_explicit(
            f"`{getattr(self, '__name__', 'A jitted function')}` has been compiled "
            f"{self._compilations} times, because {culprit} keeps changing. Python ints are "
            "static: pass `np.int64(n)` unless it is a size, and pad arrays to a few shapes.",
            UserWarning,
            place.file,
            place.line,
        )

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        return Jitted, (self._fun, *self._declared)


def _decline(*_: Any) -> Any:
    return NotImplemented


def _static(value: Any) -> Any:
    return value if value is None or type(value) in (bool, int, str) else Static(value)


def _positional_names(fun: Callable[..., Any]) -> list[str]:
    try:
        parameters = inspect.signature(fun).parameters.values()
    except (TypeError, ValueError):  # Some built-ins have no signature.
        return []
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def _static_both_ways(
    fun: Callable[..., Any], numbers: Sequence[int], names: Sequence[str]
) -> tuple[set[int], set[str]]:
    """A static argument is static whether it is passed by position or by name."""
    listed = list(enumerate(_positional_names(fun))) if numbers or names else []
    both = [(k, name) for k, name in listed if k in numbers or name in names]
    return {*numbers, *(k for k, _ in both)}, {*names, *(name for _, name in both)}


def jit(
    fun: Callable[..., Any] | None = None,
    *,
    static_argnums: int | Sequence[int] | None = None,
    static_argnames: str | Iterable[str] | None = None,
) -> Any:
    """Compiles `fun` to fused machine code, once for each set of shapes, dtypes and static values.

    Arrays, NumPy scalars and Python floats are traced. Python ints, bools, strings and None are
    static, as are the arguments listed here. What `fun` captures is fixed when it is traced. If it
    assigns to an argument, the caller's array is updated in place.
    """
    if fun is None:
        return functools.partial(
            jit, static_argnums=static_argnums, static_argnames=static_argnames
        )
    numbers = (static_argnums,) if isinstance(static_argnums, int) else static_argnums or ()
    names = (static_argnames,) if isinstance(static_argnames, str) else static_argnames or ()
    return Jitted(fun, tuple(numbers), tuple(names))
