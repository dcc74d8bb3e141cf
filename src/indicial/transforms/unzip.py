"""Separates a custom rule's own values from its tangents.

A user's rule may compute both in one loop, branch or call. Reverse mode needs the first at once
and transposes the second, so each such node is emitted twice, once for each.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from indicial.ir.builder import stage
from indicial.ir.core import Node, Region, Value, bind, pick, rebind, replay, spread, type_of
from indicial.ir.types import INT64
from indicial.primitives import elementwise as el
from indicial.primitives.control import LoopParts, call, cond, custom, loop, trip_count
from indicial.primitives.indexing import zeros
from indicial.transforms.analysis import Flags, dependent_outputs, dependent_results
from indicial.transforms.tapes import Recorder
from indicial.transforms.vectorise import vectorise


def run_unzipped(region: Region, args: Sequence[Value], linear: Flags) -> list[Value]:
    """Runs it so that no result which is independent of the `linear` inputs comes from them."""
    region = vectorise(region)
    marked = set(pick(region.inputs, linear))

    def apply(node: Node, operands: list[Value]) -> list[Value]:
        given = tuple(v in marked for v in node.inputs)
        found = dependent_results(node, given)
        marked.update(pick(node.outputs, found))
        if not (node.regions and any(given)) or node.primitive is custom:
            return rebind(node, operands)
        if node.primitive is loop:
            return _loop(node, operands, given, found)
        known = _half(node, operands, given, _others(found))
        return _merged(known, _half(node, operands, given, found), found)

    return replay(region, args, apply)


def _others(flags: Flags) -> Flags:
    return tuple(not flag for flag in flags)


def _merged(known: Sequence[Value], linear: Sequence[Value], flags: Flags) -> list[Value]:
    pairs = zip(spread(known, _others(flags)), spread(linear, flags), strict=True)
    return [b if a is None else a for a, b in pairs]


def _half(node: Node, operands: list[Value], given: Flags, wanted: Flags) -> list[Value]:
    """The `wanted` results of a branch or a call."""
    skipped = node.primitive is cond

    def run(region: Region) -> list[Value]:
        return pick(run_unzipped(region, operands[skipped:], given[skipped:]), wanted)

    runs: list[Callable[[], list[Value]]] = [partial(run, region) for region in node.regions]
    if node.primitive is cond:
        return cond(operands[0], *runs)
    body, captured = stage(runs[0], [])
    return bind(call, captured, **{**node.params, "body": body})


def _loop(node: Node, operands: list[Value], given: Flags, found: Flags) -> list[Value]:
    """One loop records the other carries at each step, and a second carries only tangents."""
    body = node.params["body"]
    limit, go, carries, captured = LoopParts.of(body, operands)
    linear, known = (False, *found, *LoopParts.of(body, given).captured), _others(found)
    if any(given[:2]) or dependent_outputs(body, linear)[0]:
        return rebind(node, operands)  # Tangents decide when it ends, so it isn't linear.
    count, trips = sum(known), trip_count(body, operands)
    recorder = Recorder([type_of(x) for x in pick(carries, known)], trips)

    def step(t: Value, values: Sequence[Value], tangents: Sequence[Value]) -> list[Value]:
        return run_unzipped(body, [t, *_merged(values, tangents, found), *captured], linear)

    def forward(t: Value, both: list[Value]) -> list[Value]:
        results = step(t, both[:count], [zeros(type_of(x)) for x in pick(carries, found)])
        written = recorder.write(both[count + 1 :], t, both[:count])
        return [*pick(results, (True, *known)), el.add(t, 1), *written]

    last = loop(limit, go, [*pick(carries, known), np.zeros((), INT64), *recorder.blank()], forward)

    def linear_step(t: Value, tangents: list[Value]) -> list[Value]:
        results = step(t, recorder.read(last[count + 1 :], t), tangents)
        return [np.array(True), *pick(results[1:], found)]

    changes = loop(last[count] if trips is None else trips, True, pick(carries, found), linear_step)
    return _merged(last[:count], changes, found)
