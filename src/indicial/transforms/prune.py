"""Drops work that nothing needs, inside loops, branches and calls too."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from indicial.ir.builder import rewritten, stage_closed
from indicial.ir.core import Node, Region, Value, bind, pick, rebind, replay, spread, with_regions
from indicial.primitives.checks import check
from indicial.primitives.composite import Composite
from indicial.primitives.control import CompoundRules, call, cond, custom, loop
from indicial.primitives.elementwise import (
    differentiated_as,
    shrinkage,
    shrunk_quotient,
    stop_gradient,
)
from indicial.primitives.indexing import broadcast_to
from indicial.primitives.linalg.spectra import Spectral
from indicial.primitives.orders import held_once
from indicial.transforms.analysis import (
    Flags,
    live_carries,
    live_inputs,
    live_operands,
    live_variables,
)

_VALUE_IS_FIRST = (stop_gradient, differentiated_as, held_once, shrinkage, shrunk_quotient)


def prune(region: Region, wanted: Flags | None = None) -> Region:
    """The region with only its `wanted` results. It keeps every input."""
    flags = (True,) * len(region.outputs) if wanted is None else wanted
    if all(flags) and _is_lean(region):
        return region
    return region.derive(
        ("pruned", flags),
        lambda: stage_closed(lambda *a: run_only(region, flags, a), region.inputs),
    )


def _is_lean(region: Region) -> bool:
    """Whether nothing in it could go. Its builder has dropped the nodes that nothing reads."""

    def find() -> bool:
        compounds = [
            node for node in region.nodes if node.regions and _RULES[node.primitive] is not _whole
        ]
        live = live_variables(region, (True,) * len(region.outputs)) if compounds else frozenset()
        return all(
            live.issuperset(node.outputs)
            and all(live_operands(node, (True,) * len(node.outputs)))
            and all(map(_is_lean, node.regions))
            for node in compounds
        )

    return region.derive("is lean", find)


def run_only(region: Region, wanted: Flags, args: Sequence[Any]) -> list[Value]:
    """The `wanted` results. An argument that they don't need may be None."""
    live = live_variables(region, wanted)

    def apply(node: Node, operands: list[Any]) -> list[Any]:
        results = tuple(v in live for v in node.outputs)
        if not (any(results) or node.has_effects):
            return [None] * len(results)
        rule = _RULES[node.primitive] if node.regions else _whole
        return rule(node, operands, results)

    return pick(replay(region, args, apply), wanted)


def _whole(node: Node, operands: list[Any], wanted: Flags) -> list[Any]:
    return rebind(node, operands)


def _loop(node: Node, operands: list[Any], wanted: Flags) -> list[Any]:
    (limit, go), carries, captured = node.operands(operands)
    body = node.params["body"]
    kept = live_carries(body, wanted)

    def step(t: Value, values: list[Value]) -> list[Value]:
        return run_only(body, (True, *kept), [t, *spread(values, kept), *captured])

    return spread(loop(limit, go, pick(carries, kept), step), kept)


def _cond(node: Node, operands: list[Any], wanted: Flags) -> list[Any]:
    test, *captured = operands
    branches = (partial(run_only, branch, wanted, captured) for branch in node.regions)
    return spread(cond(test, *branches), wanted)


def _call(node: Node, operands: list[Any], wanted: Flags) -> list[Any]:
    body, used = pruned_call(node.params["body"], wanted)
    return spread(bind(call, pick(operands, used), **{**node.params, "body": body}), wanted)


_RULES = CompoundRules(build=_whole, loop=_loop, cond=_cond, call=_call, custom=_whole)


def pruned_call(body: Region, wanted: Flags) -> tuple[Region, Flags]:
    """The body with only its `wanted` results, and which of its inputs it still has."""
    used = live_inputs(body, wanted)

    def make() -> Region:
        new = stage_closed(
            lambda *a: run_only(body, wanted, spread(a, used)), pick(body.inputs, used)
        )
        if new.key == body.key:  # The original remembers what other passes have made of it.
            return body
        return new.derive(("pruned call", (True,) * sum(wanted)), lambda: new)  # Nothing more goes.

    return body.derive(("pruned call", wanted), make), used


def rebind_unchecked(node: Node, operands: Sequence[Value]) -> list[Value]:
    """Repeats work whose checks have passed already."""
    if node.primitive is check:
        return [operands[0]]
    return bind(node.primitive, operands, **with_regions(node.params, unchecked))


def repeat_only(node: Node, operands: Sequence[Any], wanted: Flags) -> list[Any]:
    """`rebind_unchecked` for the `wanted` results. An operand that they don't need may be None."""
    if all(x is not None for x in operands):
        return rebind_unchecked(node, operands)
    node = replace(node, params=with_regions(node.params, unchecked))
    return _RULES[node.primitive](node, list(operands), wanted)


def unchecked(region: Region) -> Region:
    if not region.has_effects:
        return region
    return rewritten(region, "unchecked", rebind_unchecked)


def without_rules(region: Region) -> Region:
    """A program that won't be differentiated again needs nothing that only steers derivatives."""
    is_plain = not any(
        isinstance(primitive, Composite | Spectral) for primitive in region.primitives
    )
    if is_plain and region.primitives.isdisjoint((custom, *_VALUE_IS_FIRST)):
        return region

    def apply(node: Node, operands: list[Value]) -> list[Value]:
        params = with_regions(node.params, without_rules)
        if node.primitive is custom:
            return replay(params["body"], operands)
        if isinstance(node.primitive, Composite):
            return node.primitive.expand(operands, **params)
        if isinstance(node.primitive, Spectral):  # Then calls that differed only so are shared.
            params = node.primitive.undifferentiated(params)
        if node.primitive in _VALUE_IS_FIRST:
            return [broadcast_to(operands[0], node.outputs[0].shape)]
        return bind(node.primitive, operands, **params)

    return rewritten(region, "without rules", apply)
