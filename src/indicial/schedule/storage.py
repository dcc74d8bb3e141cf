"""Decides which of a region's values are stored, and how long each is needed."""

from collections import Counter
from dataclasses import dataclass

from indicial.ir.builder import constant
from indicial.ir.core import Node, Region, Var, type_of
from indicial.primitives import elementwise as el
from indicial.primitives.checks import check
from indicial.primitives.control import loop
from indicial.primitives.indexing import gather, iota
from indicial.primitives.reduction import contract, reduce
from indicial.primitives.routine import Routine
from indicial.primitives.scatter import scatter
from indicial.transforms.analysis import updated_operand

MAX_INLINED_DEPTH = 24


@dataclass
class Storage:
    inlined: set[Var]  # Computed where they are read. All others get a buffer.
    last_read: dict[Var, int]  # The last node whose code reads each value.
    becomes: dict[Var, Var]  # The later version that can take over a value's buffer.
    exact: set[Var]  # What a maximum is found among: each computation of it must round alike.


def plan_storage(region: Region, fuse: bool) -> Storage:
    end = len(region.nodes)
    plan = Storage(set(), dict.fromkeys(region.outputs, end), {}, set())
    reads: Counter[Var] = Counter()  # How many times over its elements are read.
    depth: Counter[Var] = Counter()
    outputs, overwritten = set(region.outputs), _first_overwrites(region)
    for position, node in reversed(list(enumerate(region.nodes))):
        result = node.outputs[0] if node.outputs else None
        last = plan.last_read.get(result, position)  # type: ignore[arg-type]
        inlines = result is not None and result not in outputs and _is_pointwise(node)
        if inlines and result is not None and node.primitive is not constant:
            is_view = node.primitive in (gather, iota)
            inlines = fuse and depth[result] < MAX_INLINED_DEPTH and (is_view or reads[result] == 1)
            # A read mustn't be put off until after its array is overwritten: that forces a copy.
            size = type_of(result).size
            if any(overwritten.get(v, end) < last and size <= type_of(v).size for v in node.inputs):
                inlines = False
        if inlines and result is not None:
            plan.inlined.add(result)
        times = reads[result] if inlines and result is not None else 1
        for k, v in enumerate(node.inputs):
            reads[v] += times * _repeats(node, k)
            depth[v] = max(depth[v], depth[result] + 1 if inlines and result is not None else 0)
            plan.last_read[v] = max(plan.last_read.get(v, 0), last if inlines else position)
        for old, new in _versions(node):
            if plan.last_read[old] == position:
                plan.becomes[old] = new
        seeks_extreme = node.params.get("combiner") in ("maximum", "minimum")
        if seeks_extreme or not plan.exact.isdisjoint(node.outputs):
            plan.exact.update(node.inputs)
    return plan


def _is_pointwise(node: Node) -> bool:
    return isinstance(node.primitive, el.Elementwise) or node.primitive in (gather, iota, constant)


def _repeats(node: Node, k: int) -> int:
    """1 if the node reads each element of that operand about once, else 2."""
    operand = type_of(node.inputs[k])
    if node.regions or isinstance(node.primitive, Routine) or node.primitive is contract:
        return 2
    if node.primitive in (reduce, check) or (node.primitive is scatter and k == 0):
        return 1 if operand.shape == node.inputs[0].shape else 2
    domain = node.params["map"].shape if "map" in node.params else node.outputs[0].shape
    return 1 if type_of(node.inputs[k])._replace(shape=domain).size <= operand.size else 2


def _versions(node: Node) -> list[tuple[Var, Var]]:
    """Each operand of which a result is a later version."""
    if node.primitive is scatter:
        return [(node.inputs[0], node.outputs[0])]
    return list(zip(node.inputs[2:], node.outputs, strict=False)) if node.primitive is loop else []


def _first_overwrites(region: Region) -> dict[Var, int]:
    positions: dict[Var, int] = {}
    for position, node in enumerate(region.nodes):
        for result in node.outputs if node.regions or node.primitive is scatter else ():
            if (old := updated_operand(result)) is not None:
                positions.setdefault(old, position)
    return positions
