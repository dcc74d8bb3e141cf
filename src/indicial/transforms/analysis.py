"""What depends on what in a region. Every answer is remembered on the region."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TypeAlias

from indicial.ir.core import Node, Region, Value, Var, pick, replay, type_of
from indicial.ir.types import is_float
from indicial.primitives.control import LoopParts, build, cond, custom, loop
from indicial.primitives.elementwise import stop_gradient
from indicial.primitives.scatter import scatter

Flags: TypeAlias = tuple[bool, ...]


def either(*rows: Sequence[bool]) -> Flags:
    return tuple(map(any, zip(*rows, strict=True)))


def saturate(flags: Sequence[bool], step: Callable[[Flags], Sequence[bool]]) -> Flags:
    """The least superset of `flags` to which `step` adds nothing."""
    current = tuple(flags)
    while (grown := either(current, step(current))) != current:
        current = grown
    return current


def active_outputs(region: Region, active: Flags) -> Flags:
    """Which results may have a tangent, when the `active` inputs do."""
    return region.derive(("active", active), lambda: tuple(replay(region, active, _active_results)))


def active_carries(body: Region, carries: Sequence[bool], captured: Sequence[bool]) -> Flags:
    return saturate(carries, lambda flags: active_outputs(body, (False, *flags, *captured))[1:])


def _active_results(node: Node, active: list[bool]) -> Sequence[bool]:
    if not any(active) or node.primitive is stop_gradient:
        return [False] * len(node.outputs)
    if node.primitive is loop:
        parts = LoopParts.of(node.params["body"], active)
        return active_carries(node.params["body"], parts.carries, parts.captured)
    if node.regions and node.primitive not in (custom, build):
        inputs = tuple(active[node.primitive is cond :])
        return either(*(active_outputs(region, inputs) for region in node.regions))
    return [is_float(v.dtype) for v in node.outputs]


def dependent_outputs(region: Region, marked: Flags) -> Flags:
    """Which results depend on the `marked` inputs in any way, through a test or an index too."""
    return region.derive(
        ("dependent", marked), lambda: tuple(replay(region, marked, dependent_results))
    )


def dependent_results(node: Node, marked: Sequence[bool]) -> Flags:
    everything = (any(marked),) * len(node.outputs)
    if not (any(marked) and node.regions) or node.primitive is custom:
        return everything
    if node.primitive is cond:
        inner = (dependent_outputs(branch, tuple(marked[1:])) for branch in node.regions)
        return everything if marked[0] else either(*inner)
    (body,) = node.regions
    if node.primitive is not loop:
        return dependent_outputs(body, (False,) * (len(body.inputs) - len(marked)) + tuple(marked))
    limit, go, carries, captured = LoopParts.of(body, marked)
    flags = saturate(
        (limit or go, *carries), lambda now: dependent_outputs(body, (False, *now[1:], *captured))
    )
    return everything if flags[0] else flags[1:]


def readers(region: Region) -> dict[Var, list[tuple[Node | None, int]]]:
    """Each use of each value, as a node and a position. None stands for the region's results."""

    def find() -> dict[Var, list[tuple[Node | None, int]]]:
        found: dict[Var, list[tuple[Node | None, int]]] = defaultdict(list)
        for node in (*region.nodes, None):
            for k, value in enumerate(node.inputs if node else region.outputs):
                found[value].append((node, k))
        return found

    return region.derive("readers", find)


def updated_operand(value: Value) -> Var | None:
    """The array of which `value` is a copy with a few elements changed, if it is one."""
    node = value.node if isinstance(value, Var) else None
    if node is None:
        return None
    if node.primitive is scatter:
        base, updates = node.inputs[:2]
        return base if type_of(updates).size < type_of(base).size else None
    if not node.regions or node.primitive is build:
        return None
    k = node.outputs.index(value)
    if node.primitive is loop:
        return node.inputs[2 + k] if carries_in_place(node.params["body"])[k] else None
    sources = {updated_inputs(region)[k] for region in node.regions}
    source = sources.pop()
    return None if sources or source is None else node.inputs[source + (node.primitive is cond)]


def original(value: Value) -> Value:
    """Follows `updated_operand` back as far as it goes."""
    while (earlier := updated_operand(value)) is not None:
        value = earlier
    return value


def updated_inputs(region: Region) -> tuple[int | None, ...]:
    """For each result, the position of the input that it updates in place or returns as it is."""

    def find() -> tuple[int | None, ...]:
        positions = {id(v): k for k, v in enumerate(region.inputs)}
        return tuple(positions.get(id(original(v))) for v in region.outputs)

    return region.derive("updated", find)


def carries_in_place(body: Region) -> Flags:
    return tuple(source == k for k, source in enumerate(updated_inputs(body)) if k)


def live_variables(region: Region, wanted: Flags) -> frozenset[Var]:
    """What the `wanted` results and the checks need."""

    def find() -> frozenset[Var]:
        live = set(pick(region.outputs, wanted))
        for node in reversed(region.nodes):
            results = tuple(v in live for v in node.outputs)
            if any(results) or node.has_effects:
                live.update(pick(node.inputs, _live_operands(node, results)))
        return frozenset(live)

    return region.derive(("live", wanted), find)


def live_inputs(region: Region, wanted: Flags) -> Flags:
    live = live_variables(region, wanted)
    return tuple(v in live for v in region.inputs)


def live_carries(body: Region, wanted: Flags) -> Flags:
    return saturate(wanted, lambda flags: live_inputs(body, (True, *flags))[1 : len(body.outputs)])


def _live_operands(node: Node, wanted: Flags) -> Flags:
    if node.primitive is loop:
        body = node.params["body"]
        carries = live_carries(body, wanted)
        return (True, True, *carries, *live_inputs(body, (True, *carries))[len(body.outputs) :])
    if node.regions and node.primitive not in (custom, build):
        inputs = either(*(live_inputs(region, wanted) for region in node.regions))
        return (True,) * (node.primitive is cond) + inputs
    return (True,) * len(node.inputs)
