"""Decides which of a region's values are stored, and how long each is needed."""

from collections import Counter
from dataclasses import dataclass

from indicial.index.expr import Variable
from indicial.ir.builder import constant
from indicial.ir.core import Node, Region, Var, type_of
from indicial.primitives import elementwise as el
from indicial.primitives.checks import check
from indicial.primitives.control import loop
from indicial.primitives.indexing import gather, iota
from indicial.primitives.reduction import contract, reduce
from indicial.primitives.routine import Routine
from indicial.primitives.scatter import scatter
from indicial.schedule.demand import Demand
from indicial.schedule.target import Target
from indicial.transforms.analysis import updated_operand

MAX_INLINED_DEPTH = 24
MAX_INDEX_COPIES = 64  # Views of views would copy an index out exponentially.
MANY_READS = 100


@dataclass
class Storage:
    inlined: set[Var]  # Computed where they are read. All others get a buffer.
    last_read: dict[Var, int]  # The last node whose code reads each value.
    becomes: dict[Var, Var]  # The later version that can take over a value's buffer.
    exact: set[Var]  # What a maximum is found among: each computation of it must round alike.


def plan_storage(region: Region, target: Target, demand: Demand) -> Storage:
    """A value that is computed more than once is a view, or a single cheap operation."""
    plan = Storage(set(), dict.fromkeys(region.outputs, len(region.nodes)), {}, set())
    reads: Counter[Var] = Counter()  # How many times over its elements are read.
    depth: Counter[Var] = Counter()
    copies: dict[Var, int] = {}  # How often the indices that it is read at repeat one axis.
    outputs, overwritten = set(region.outputs), _first_overwrites(region)
    # Overwriting one of these would end a chain of stencils.
    shifted = {node.inputs[0] for node in region.nodes if _is_large_shift(node, target)}

    def should_inline(node: Node) -> bool:
        if not _is_pointwise(node) or (result := node.outputs[0]) in outputs:
            return False
        if node.primitive is constant:
            return True
        # A read mustn't be put off until after its array is overwritten: that forces a copy.
        last, size = plan.last_read.get(result, 0), type_of(result).size
        if any(overwritten.get(v, last) < last and size <= type_of(v).size for v in node.inputs):
            return False
        if result in copies and copies[result] * _mentions(node) > MAX_INDEX_COPIES:
            return False
        is_worthwhile = reads[result] == 1 or _is_view(node)
        is_worthwhile |= reads[result] <= target.rereads and _is_one_cheap_step(node, target)
        return target.fuse and depth[result] < MAX_INLINED_DEPTH and is_worthwhile

    for position, node in reversed(list(enumerate(region.nodes))):
        times, level, last, repeated = 1, 0, position, _mentions(node)
        if should_inline(node):
            plan.inlined.add(result := node.outputs[0])
            times, level, last = reads[result], depth[result] + 1, plan.last_read.get(result, last)
            repeated *= copies.get(result, 1)
            if times > 1 and isinstance(node.primitive, el.Elementwise):
                times = MANY_READS
        for k, v in enumerate(node.inputs):
            reads[v] = min(reads[v] + times * _repeats(node, k), MANY_READS)
            if repeated > copies.get(v, 1):
                copies[v] = repeated
            depth[v] = max(depth[v], level)
            plan.last_read[v] = max(plan.last_read.get(v, 0), last)
        for v in demand.operands_of(demand.effective.get(node, ())):
            reads[v], plan.last_read[v] = MANY_READS, max(plan.last_read.get(v, 0), position)
        for old, new in _versions(node, target):
            stays_apart = old in shifted and isinstance(node.primitive, el.Elementwise)
            if plan.last_read[old] == position and new not in plan.inlined and not stays_apart:
                plan.becomes[old] = new
        seeks_extreme = node.params.get("combiner") in ("maximum", "minimum")
        if seeks_extreme or not plan.exact.isdisjoint(node.outputs):
            plan.exact.update(node.inputs)
    return plan


def _is_pointwise(node: Node) -> bool:
    return isinstance(node.primitive, el.Elementwise) or node.primitive in (gather, iota, constant)


def _is_view(node: Node) -> bool:
    """Whether it costs no more to compute than to load, as `i` or `a[i] - b[j]` does."""
    if node.primitive in (gather, iota):
        return True
    is_cheap = node.primitive in (el.add, el.subtract, el.cast)
    return is_cheap and type_of(node.outputs[0]).size > 1 and not _full_operands(node)


def _is_large_shift(node: Node, target: Target) -> bool:
    if node.primitive is not gather or type_of(node.outputs[0]).nbytes < target.chained_bytes:
        return False
    map, rank = node.params["map"], len(node.inputs[0].shape)
    return len(map.shape) == rank and all(e.variables <= {k} for k, e in enumerate(map.indices))


def _is_one_cheap_step(node: Node, target: Target) -> bool:
    """Whether it is a large array, of which its one large operand could be read instead."""
    arrays = _full_operands(node)
    is_cheap = node.primitive.name not in el.COSTS and node.primitive is not el.integer_power
    return is_cheap and len(arrays) == 1 and type_of(arrays[0]).nbytes > target.reread_bytes


def _full_operands(node: Node) -> list[Var]:
    """Those that aren't scalars, counters, or spread from something much smaller."""

    def is_spread(value: Var) -> bool:
        source = value.node
        if source is None or source.primitive not in (gather, iota):
            return False
        arrays = source.inputs[: source.primitive is gather]
        is_direct = len(source.inputs) == len(arrays)
        return is_direct and all(4 * type_of(v).size <= type_of(value).size for v in arrays)

    return [v for v in node.inputs if v.shape and not is_spread(v)]


def _mentions(node: Node) -> int:
    """The most times that one index of the node's map names an axis, or else 1."""
    indices = node.params["map"].indices if node.primitive in (gather, iota) else ()
    counts = (Counter(a.name for a in e.atoms() if isinstance(a, Variable)) for e in indices)
    return max((n for count in counts for n in count.values()), default=1)


def _repeats(node: Node, k: int) -> int:
    """1 if the node reads each element of that operand about once."""
    operand = type_of(node.inputs[k])
    if node.regions or isinstance(node.primitive, Routine) or node.primitive is contract:
        return MANY_READS
    if node.calls_back:
        return MANY_READS
    if node.primitive in (reduce, check) or (node.primitive is scatter and k == 0):
        return 1 if operand.shape == node.inputs[0].shape else MANY_READS
    domain = node.params["map"].shape if "map" in node.params else node.outputs[0].shape
    points = operand._replace(shape=domain).size
    is_padded = node.primitive is gather and len(domain) == len(operand.shape)
    return 1 if points <= operand.size * (1.25 if is_padded else 1) else MANY_READS


def works_in_place(node: Node) -> bool:
    """Whether it is a routine that may overwrite its operand."""
    may = isinstance(node.primitive, Routine) and node.primitive.in_place
    return may and type_of(node.inputs[0]) == type_of(node.outputs[0])


def _versions(node: Node, target: Target) -> list[tuple[Var, Var]]:
    """Each operand of which a result is a later version."""
    if node.primitive is scatter or works_in_place(node):
        return [(node.inputs[0], node.outputs[0])]
    if isinstance(node.primitive, el.Elementwise):
        (result,) = node.outputs
        alike = [(v, result) for v in node.inputs if type_of(v) == type_of(result)]
        return alike[:1] if type_of(result).nbytes > target.reused_bytes else []
    return list(zip(node.operands().carries, node.outputs)) if node.primitive is loop else []


def _first_overwrites(region: Region) -> dict[Var, int]:
    positions: dict[Var, int] = {}
    for position, node in enumerate(region.nodes):
        for result in node.outputs if node.regions or node.primitive is scatter else ():
            if (old := updated_operand(result)) is not None:
                positions.setdefault(old, position)
    return positions
