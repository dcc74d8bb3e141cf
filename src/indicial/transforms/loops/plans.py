"""Divides a loop's step into the work that all steps can do abreast, and that which must wait."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import and_

from indicial.index.expr import INT_MAX
from indicial.ir.builder import constant, literal
from indicial.ir.core import Node, Region, Value, Var, bounds_of, state, type_of
from indicial.primitives.checks import Raised, check
from indicial.primitives.control import LoopParts, call, cond, is_true, loop, trip_count
from indicial.primitives.elementwise import COSTS, Elementwise
from indicial.primitives.integers import overflows, range_of
from indicial.primitives.reduction import Contract, Reduce
from indicial.primitives.routine import Routine
from indicial.transforms.analysis import Flags, live_inputs, readers, saturate
from indicial.transforms.log import Obstacle
from indicial.transforms.loops.chains import Chain, chain_of
from indicial.transforms.loops.contests import Contest, contests_in
from indicial.transforms.loops.dependence import against_lockstep
from indicial.transforms.loops.progressions import geometric_step
from indicial.transforms.loops.scopes import Scope
from indicial.transforms.rehearsals import hides_failures, is_endless, outside_rehearsals


@dataclass
class Plan:
    """A carry is `shared` by all steps, is part of a `recurrence`, or else is never read.

    The `ordered` nodes are those that the recurrences need, and that need them. They run as a loop,
    between those `before` and those `after`, which run abreast.
    """

    body: Region
    shared: dict[int, Chain]
    recurrences: dict[int, Obstacle]
    contests: list[Contest]
    before: list[Node]
    ordered: list[Node]
    after: list[Node]

    @cached_property
    def versions(self) -> frozenset[Var]:
        """Those of the shared carries."""
        return frozenset[Var]().union(*(chain.versions for chain in self.shared.values()))

    @property
    def recorded(self) -> list[Var]:
        """What each step of the recurrences hands on to the work after them."""
        waiting = {self.body.inputs[1 + k] for k in self.recurrences}.union(*_results(self.ordered))
        others = [v for k, v in enumerate(self.body.outputs[1:]) if k not in self.recurrences]
        wanted = (*(v for node in self.after for v in node.inputs), *others)
        return [v for v in dict.fromkeys(wanted) if v in waiting]

    @property
    def held_bytes(self) -> int:
        """What each step of the recurrences takes from the work before them, or records."""
        given = (
            set[Var]()
            .union(*_results(self.before))
            .intersection(v for n in self.ordered for v in n.inputs)
        )
        return sum(
            type_of(v).nbytes
            for v in (*(given - self.versions), *self.recorded)
            if literal(v) is None
        )

    @property
    def taped_bytes(self) -> int:
        """What a gradient might store for one lane's longest inner loop, if its count is known."""
        loops = (node for node in walk(self.before + self.after) if node.primitive is loop)
        return max(
            (
                (trip_count(node.regions[0], node.inputs) or 0)
                * sum(type_of(v).nbytes for v in node.outputs if v not in self.versions)
                for node in loops
            ),
            default=0,
        )

    @property
    def widest(self) -> int:
        """The most elements in a value that each lane would have for itself."""
        return self._widest_in(self.before + self.after)

    @property
    def widest_in_branch(self) -> int:
        """Each lane would pay for such a value, however few take the branch."""
        return self._widest_in(n for n in walk(self.before + self.after) if n.primitive is cond)

    def _widest_in(self, nodes: Iterable[Node]) -> int:
        made = (v for node in walk(nodes) for v in node.outputs)
        return max((type_of(v).size for v in made if v not in self.versions), default=1)

    @cached_property
    def rehearsed(self) -> Flags:
        """The carries that a rehearsal hands from step to step: the small ones that checks need."""
        small = [_is_small(v) for v in self.body.outputs[1:]]
        return saturate(
            [False] * len(small),
            lambda kept: list(map(and_, small, live_inputs(self.body, (False, *kept))[1:])),
        )

    @property
    def geometric_steps(self) -> dict[Var, Node]:
        """The node of each recurrence, if all are geometric progressions."""
        found = {self.body.inputs[1 + k]: geometric_step(self.body, k) for k in self.recurrences}
        steps = {old: node for old, node in found.items() if node is not None}
        return steps if steps == found and len(steps) == len(self.ordered) else {}


def plan_for(body: Region, operands: Sequence[Value], scope: Scope) -> Plan | Obstacle:
    """`scope` is that of the body."""
    if obstacle := plain_obstacle(body, operands):
        return obstacle
    contests = list(contests_in(body))
    shared, recurrences = _roles(body, operands, scope, contests)
    contests = [contest for contest in contests if _is_entered(contest, shared.values())]
    if contests and (recurrences or not all(_is_fair(x, shared.values()) for x in contests)):
        contests, (shared, recurrences) = [], _roles(body, operands, scope, ())
    plan = _divided(body, shared, recurrences, contests)
    if plan.recurrences and not _is_worth_dividing(plan):
        return next(iter(plan.recurrences.values()))
    if plan.widest >= state.tuning.wide_step:
        return Obstacle("each step is large enough for vectors and threads of its own")
    if plan.widest_in_branch >= state.tuning.wide_branch:
        return Obstacle("it has a branch that is too large to run for the steps that don't take it")
    if hides_failures(body) and not _can_be_rehearsed(plan):
        return Obstacle("a step's `while` might never end, and hide an earlier step's error")
    return plan


def plain_obstacle(body: Region, operands: Sequence[Value]) -> Obstacle | None:
    if not (is_true(operands[1]) and is_true(body.outputs[0])):
        return Obstacle("its steps decide when it ends")
    if body.calls_back:
        lines = [node.location for node in body.walk() if node.calls_back and not node.regions]
        return Obstacle("{} calls Python" if lines else "it calls Python", tuple(lines[:1]))
    if any(type_.is_tape for type_ in body.input_types):
        return Obstacle("it works on a tape")
    if call in body.primitives and any(n.params.get("kept") for n in outside_rehearsals(body)):
        return Obstacle("it has a checkpoint, which keeps one step in memory at a time")
    failures = {node.params["failure"] for node in body.walk() if node.primitive is check}
    if len(failures) > 1 and (own := [x.location for x in failures if isinstance(x, Raised)]):
        return Obstacle("{} may raise, and the first step to fail decides the error", (min(own),))
    return None


def _can_be_rehearsed(plan: Plan) -> bool:
    """A large carry that checks need must be read, and every `while` end, before it is written."""
    body = plan.body
    needed = live_inputs(body, (False, *plan.rehearsed))[1:]
    for k, (is_needed, is_kept) in enumerate(zip(needed, plan.rehearsed, strict=False)):
        if not is_needed or is_kept:
            continue
        if (chain := plan.shared.get(k)) is None:
            return False
        reads = {access.node for access in chain.accesses if not access.combiner}
        written = [*(chain.versions.isdisjoint(n.outputs) for n in body.nodes), False].index(False)
        if any(node in reads or is_endless(node) for node in walk(body.nodes[written:])):
            return False
    return True


def _roles(
    body: Region, operands: Sequence[Value], scope: Scope, contests: Sequence[Contest]
) -> tuple[dict[int, Chain], dict[int, Obstacle]]:
    """The shared carries, and the recurrences."""
    shared, recurrences, steps = {}, {}, bounds_of(operands[0])[1]
    for k, carry in enumerate(LoopParts.of(body, operands).carries):
        if not readers(body)[body.inputs[1 + k]]:
            continue
        chain = chain_of(body, k, scope, contests if not carry.shape else ())
        clash = against_lockstep(chain) if chain else None
        if chain and not clash and _sum_fits(chain, steps):
            shared[k] = chain
        elif clash and carry.shape:
            verbs = ["writes" if access.combiner else "reads" for access in clash]
            reason = f"{{}} {verbs[1]} an element that {{}} {verbs[0]} in an earlier step"
            recurrences[k] = Obstacle(reason, (clash[1].node.location, clash[0].node.location))
        else:
            recurrences[k] = _needs_last_value(body, k)
    return shared, recurrences


def _is_entered(contest: Contest, chains: Iterable[Chain]) -> bool:
    olds = {contest.best}.union(*contest.choices.values())
    return any(not olds.isdisjoint(chain.versions) for chain in chains)


def _is_fair(contest: Contest, chains: Iterable[Chain]) -> bool:
    """Whether all that it chooses are shared, and nothing else touches them."""
    sole = (chain for chain in chains if [x.combiner for x in chain.accesses] == ["choose"])
    versions = set[Var]().union(*(chain.versions for chain in sole))
    return all(versions.issuperset(olds) for olds in contest.choices.values())


def _needs_last_value(body: Region, carry: int) -> Obstacle:
    if (maker := body.outputs[1 + carry].node) is None:
        return Obstacle("each step hands a value on to the next")
    return Obstacle("the next step needs the value that {} makes", (maker.location,))


def _sum_fits(chain: Chain, steps: int) -> bool:
    """Whether all the terms that are added to a Python int fit in 64 bits together."""
    tests = (node for node in chain.overflow_checks if node.primitive is overflows)
    terms = (v for node in tests for v in node.inputs if v not in chain.versions)
    return all(steps * max(map(abs, range_of(term))) < INT_MAX for term in terms)


def walk(nodes: Iterable[Node]) -> Iterator[Node]:
    return Region((), tuple(nodes), ()).walk()


def _results(nodes: Iterable[Node]) -> Iterable[tuple[Var, ...]]:
    return (node.outputs for node in nodes)


def _divided(
    body: Region,
    shared: dict[int, Chain],
    recurrences: dict[int, Obstacle],
    contests: list[Contest],
) -> Plan:
    """A carry joins the recurrences if they need one of its updates."""
    while True:
        waiting, late = {body.inputs[1 + k] for k in recurrences}, dict[Node, None]()
        versions, held = set[Var]().union(*(x.versions for x in shared.values())), set[Var]()
        for node in body.nodes if waiting else ():
            # To update an array before a late read of it would take a copy.
            overwrites = not (held.isdisjoint(node.inputs) or versions.isdisjoint(node.outputs))
            if overwrites or not waiting.isdisjoint(node.inputs):
                late[node] = None
                waiting.update(node.outputs)
                held.update(versions.intersection(node.inputs))
        needed, ordered = {body.outputs[1 + k] for k in recurrences}, set[Node]()
        for node in reversed(late):
            reads_much = any(v in waiting and not _is_small(v) for v in node.inputs)
            if reads_much or not needed.isdisjoint(node.outputs):
                ordered.add(node)
                needed.update(node.inputs)
        made = set[Var]().union(*_results(ordered))
        caught = [k for k, chain in shared.items() if not made.isdisjoint(chain.versions)]
        if not caught:
            break
        for k in caught:
            recurrences[k] = _needs_last_value(body, k)
            del shared[k]
    before = [node for node in body.nodes if node not in late]
    parts = ([node for node in late if (node in ordered) is flag] for flag in (True, False))
    return Plan(body, shared, recurrences, contests, before, *parts)


def _is_small(value: Var) -> bool:
    return type_of(value).size <= state.tuning.recorded_size


def _is_worth_dividing(plan: Plan) -> bool:
    """Cheap work costs nothing in a recurrence, whose steps wait for each other anyway."""
    inner = walk(plan.ordered)
    if any(n.primitive is loop and trip_count(n.regions[0], n.inputs) is None for n in inner):
        return False  # It might never end, on values that a later check would have refused.
    abreast, least = plan.before + plan.after, state.tuning.divided_work
    if plan.geometric_steps:
        return 2 * scalar_work(abreast) >= least
    staying = scalar_work(plan.ordered) + _array_work(plan)
    is_dear = scalar_work(abreast, COSTS["divide"]) >= least and 2 * scalar_work(abreast) >= staying
    return is_dear and all(map(_is_small, plan.recorded))


def scalar_work(nodes: Iterable[Node], dearer_than: int = 0) -> int:
    """The work on single numbers, and dear work on a few. That on arrays has lanes already."""
    total = 0
    for node in (n for n in walk(nodes) if n.primitive is not constant and not n.regions):
        cost = COSTS.get(node.primitive.name, 1)
        count = max((type_of(v).size for v in node.outputs), default=1)
        is_scalar = not any(v.shape for v in node.outputs) or (cost > 1 and count <= 4)
        total += count * cost if is_scalar and cost > dearer_than else 0
    return total


def _array_work(plan: Plan) -> int:
    """That of the recurrences, in vectors."""
    made = (
        n
        for n in walk(plan.ordered)
        if isinstance(n.primitive, Elementwise | Reduce | Contract | Routine)
    )
    return sum(max(type_of(v).size for v in (*n.inputs, *n.outputs)) // 4 for n in made)
