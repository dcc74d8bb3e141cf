"""Records operations as a region, sharing equal work."""

import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np

from indicial.errors import TraceError, error, user_location
from indicial.index.maps import capacities, is_open
from indicial.ir.core import (
    Closure,
    Node,
    Padding,
    Params,
    Primitive,
    Region,
    Trace,
    Tracer,
    Value,
    Var,
    calls_back,
    params_key,
    replay,
    setting,
    state,
    type_of,
)
from indicial.ir.types import INEXACT, NDArray, Type, bits_of

MAX_NODES = 300_000  # Compiling so many takes minutes and gigabytes.


class Constant(Primitive):
    """A scalar. Larger constants are inputs, so that no region holds a user's array."""

    name = "constant"

    def infer(self, operands: Sequence[Type], /, *, value: NDArray) -> list[Type]:
        return [type_of(value)]

    def evaluate(self, operands: Sequence[NDArray], /, *, value: NDArray) -> list[NDArray]:
        return [value]

    def bounds(self, params: Params) -> tuple[int, int] | None:
        value = params["value"]
        return None if value.dtype in INEXACT else (int(value), int(value))


constant = Constant()


def literal(value: Value) -> NDArray | None:
    """The scalar that a value is known to be."""
    if isinstance(value, Var) and value.node is not None and value.node.primitive is constant:
        return value.node.params["value"]  # type: ignore[no-any-return]
    return value if isinstance(value, np.ndarray) and not value.shape else None


_sealed: "weakref.WeakValueDictionary[int, NDArray]" = weakref.WeakValueDictionary()


def seal(array: NDArray) -> NDArray:
    """Declares that nobody will change a new array, so that it needs no snapshot."""
    if array.base is None:
        _sealed[id(array)] = array
    return array


def is_sealed(array: NDArray) -> bool:
    owner: Any = array
    while getattr(owner, "base", None) is not None:
        owner = owner.base
    return id(owner) in _sealed


def snapshot(array: NDArray) -> NDArray:
    """The same numbers, in memory that nobody will change."""
    if is_sealed(array):
        return array
    distinct = array[(*(slice(0, 1) if step == 0 else slice(None) for step in array.strides), ...)]
    copy = seal(np.array(distinct, order="C"))
    return copy if copy.shape == array.shape else np.broadcast_to(copy, array.shape)


class Builder(Trace):
    """Values from outside are captured: they become inputs, after those given to `input`."""

    def __init__(self, *, lifts_floats: bool | None = None) -> None:
        super().__init__()
        self.inputs: list[Var] = []
        self.nodes: list[Node] = []
        self.outer_values: dict[Var, Value] = {}  # For each input that is captured.
        self.finished = self._has_open_inputs = False
        # Outside `jit`, a float that changes between calls mustn't make a new program.
        inherited = isinstance(self.staging, Builder) and self.staging.lifts_floats
        self.lifts_floats: bool = inherited if lifts_floats is None else lifts_floats
        self._captured: dict[Hashable, tuple[Value, Value, Var]] = {}
        self._shared: dict[Hashable, tuple[Var, ...]] = {}

    def input(self, type_: Type, bounds: tuple[int, int] | None = None) -> Var:
        if is_open(type_.shape):
            self._has_open_inputs = True
            padded = self.input(Type(type_.dtype, capacities(type_.shape)))
            return Padding.instance.around(padded, type_.shape)  # type: ignore[return-value]
        self.inputs.append(Var(self, type_, bounds))
        return self.inputs[-1]

    def input_like(self, like: Type | Var) -> Var:
        """A variable passes on its bounds."""
        return self.input(type_of(like), like.bounds) if isinstance(like, Var) else self.input(like)

    def local(self, value: Value) -> Var:
        """The variable that stands for a value here."""
        if isinstance(value, Var) and value.trace is self:
            return value
        scalar = literal(value)
        if scalar is not None and not (self.lifts_floats and _may_vary(scalar)):
            return self.record(constant, (), {"value": np.array(scalar)})[0]
        key = _identity(value)
        known = self._captured.get(key)
        if known is None or not _unchanged(value, known[1]):
            kept = value if isinstance(value, Tracer) else snapshot(value)
            var = Var(self, type_of(value), value.bounds if isinstance(value, Var) else None)
            self.outer_values[var] = kept
            known = self._captured[key] = (value, kept, var)
        return known[2]

    def process(self, primitive: Primitive, args: Sequence[Value], params: Params) -> list[Value]:
        if self.finished:
            raise escaped()
        return list(self.record(primitive, tuple(map(self.local, args)), params))

    def record(
        self, primitive: Primitive, inputs: tuple[Var, ...], params: Params
    ) -> tuple[Var, ...]:
        key = (primitive, inputs, params_key(params) if params else ())
        outputs = self._shared.get(key)
        if outputs is None or calls_back(primitive, params):
            # The record of a derivative on dual numbers isn't staged, and may be of any length.
            if len(self.nodes) >= MAX_NODES and state.staging is self:
                raise _too_long()
            given = tuple([v.type for v in inputs])
            types = primitive.infer(given, **params) if params else _inferred(primitive, given)
            bounds = primitive.bounds(params)
            outputs = tuple([Var(self, type_, bounds) for type_ in types])
            location = state.location or user_location(state.label)
            node = Node(primitive, inputs, params, outputs, location)
            for output in outputs:
                output.node = node
            self.nodes.append(node)
            self._shared[key] = outputs
        return outputs

    @property
    def calls_back(self) -> bool:
        """Whether anything that it has recorded so far does."""
        return any(node.calls_back for node in self.nodes)

    def finish(self, results: Iterable[Value]) -> Closure:
        results = list(results)
        for trace in {x.trace for x in results if isinstance(x, Tracer)}:
            if trace.level > self.level:
                results = trace.hand_down(results, self.local)
        openings = None
        if self._has_open_inputs or any(is_open(x.shape) for x in results):
            results, openings = Padding.instance.close(self, results)
        outputs = tuple(map(self.local, results))
        nodes = needed_nodes(self.nodes, outputs)
        used = {v for node in nodes for v in node.inputs}.union(outputs)
        captures = [(value, var) for var, value in self.outer_values.items() if var in used]
        region = Region((*self.inputs, *(var for _, var in captures)), nodes, outputs, openings)
        self.close()
        return Closure(region, [value for value, _ in captures])

    def close(self) -> None:
        """Lets go of everything, since the region's variables keep this object alive."""
        self.finished, self.staging = True, None
        self.nodes, self.outer_values, self._captured, self._shared = [], {}, {}, {}

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Records all that is done in a `with` block, which ends by calling `finish`."""
        try:
            with setting(staging=self):
                yield
        finally:
            self.close()

    def run(self, function: Callable[..., Iterable[Value]], *args: Any) -> Closure:
        """Records all that `function` does."""
        with self.recording():
            return self.finish(function(*args))


@lru_cache(maxsize=1024)
def _inferred(primitive: Primitive, operands: tuple[Type, ...]) -> Sequence[Type]:
    return primitive.infer(operands)


def uncaptured(value: Value) -> Value:
    """The outer value that a body's variable stands for, or else the value itself."""
    if isinstance(value, Var) and value.node is None and isinstance(value.trace, Builder):
        return value.trace.outer_values.get(value, value)
    return value


def _may_vary(scalar: NDArray) -> bool:
    if scalar.dtype not in INEXACT:
        return False
    number = scalar.item()
    return not (abs(number.real) in _LITERALS and abs(number.imag) in _LITERALS)


_LITERALS = frozenset((0.5, np.inf, *range(17)))


def _identity(value: Value) -> Hashable:
    if isinstance(value, Tracer):
        return id(value)
    if not value.shape:
        return value.dtype, value.tobytes()
    return value.__array_interface__["data"][0], value.dtype, value.shape, value.strides


def _unchanged(value: Value, kept: Value) -> bool:
    if value is kept or isinstance(value, Tracer) or isinstance(kept, Tracer):
        return True
    if is_sealed(value):
        return True
    return bool(np.array_equal(bits_of(value), bits_of(kept)))


def _too_long() -> TraceError:
    return error(
        TraceError,
        f"The program has over {MAX_NODES:,} operations, from an unrolled loop or a recursion.",
        "Let the loop stay a loop: fill an array in place of a list, and keep each variable's "
        "shape. On a smaller size, `ix.explain` says why it is unrolled.",
        state.location,
    )


def escaped() -> TraceError:
    return error(
        TraceError,
        "A traced value is used after the body or transform that made it has ended.",
        "Return the value from that function, instead of storing it in an outer variable.",
    )


def needed_nodes(nodes: Sequence[Node], outputs: Iterable[Var]) -> tuple[Node, ...]:
    live, kept = set(outputs), []
    for node in reversed(nodes):
        if not live.isdisjoint(node.outputs) or node.has_effects:
            kept.append(node)
            live.update(node.inputs)
    return tuple(reversed(kept))


def stage(function: Callable[..., Iterable[Value]], inputs: Iterable[Type | Var]) -> Closure:
    """Traces `function` on new inputs. One given as a variable passes on its bounds."""
    builder = Builder()
    return builder.run(function, *map(builder.input_like, inputs))


def stage_closed(function: Callable[..., Iterable[Value]], inputs: Iterable[Type | Var]) -> Region:
    """Traces a function that captures nothing."""
    with setting(staging=None):
        region, captured = stage(function, inputs)
    assert not captured
    return region


def rewritten(
    region: Region, key: Hashable, apply: Callable[[Node, list[Value]], Sequence[Value]]
) -> Region:
    """The region with each node re-emitted by `apply`. It is made once, and kept under `key`."""
    return region.derive(
        key, lambda: stage_closed(lambda *args: replay(region, args, apply), region.inputs)
    )
