"""Which of a region's values the reverse pass saves, and which it computes again.

Recomputing costs a constant factor, so the default is to recompute. Saved are:

- a loop's carries and whatever calls back, which nothing else can give back;
- small reads from an array that a loop updates in place, instead of that array, unless they are
  `lasting`;
- costly results, in loops, if they are about as small as the carries.

If all that is needed of an array follows from one later value, that is saved in its place.

A maximum is never saved without its operand. Its winners are found by equality, so both must
come from one computation.
"""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

from indicial.ir.builder import needed_nodes
from indicial.ir.core import Node, Region, Value, Var, pick, replay, setting, spread, state, type_of
from indicial.primitives import elementwise as el
from indicial.primitives.control import custom
from indicial.primitives.indexing import gather
from indicial.primitives.reduction import contract, reduce
from indicial.primitives.routine import Routine
from indicial.primitives.scatter import scatter
from indicial.transforms import parts
from indicial.transforms.analysis import Flags, live_operands, original, readers
from indicial.transforms.lasting import lasting, unmarked, without_marks
from indicial.transforms.parts import Part
from indicial.transforms.prune import repeat_only

SMALL_SIZE = 16  # An array of no more elements is worked on in registers.
ROUTINE_ROOM = 4  # A factorisation takes far longer than writing and reading its factors.

Step: TypeAlias = tuple[Node, Flags, Flags]  # With the results that are wanted, and the operands.


@dataclass(frozen=True)
class Split:
    """A region as a forward part, and a part that is linear in the tangents."""

    forward: Region  # inputs -> results, residuals
    linear: Region  # tangents, residuals -> tangents of the results in `flags`
    flags: Flags
    held: int  # The bytes that the reverses of its loops store.

    @property
    def results(self) -> tuple[Var, ...]:
        return self.forward.outputs[: len(self.flags)]

    @property
    def residuals(self) -> tuple[Var, ...]:
        return self.forward.outputs[len(self.flags) :]

    @cached_property
    def marks(self) -> dict[Var, int]:
        """Each array that is marked as lasting, with the input of which it is a version."""
        inputs = {id(v): k for k, v in enumerate(self.forward.inputs)}
        marks = (node for node in self.forward.nodes if node.primitive is lasting)
        sources = ((node.outputs[0], id(original(node.inputs[0]))) for node in marks)
        return {mark: inputs[source] for mark, source in sources if source in inputs}

    def run(self, args: Sequence[Value], saved: Sequence[Var]) -> tuple[list[Value], list[Value]]:
        """The results, and the values to save."""
        values = replay(unmarked(self._giving(saved)), args)
        return values[: len(self.flags)], values[len(self.flags) :]

    def record(
        self, args: Sequence[Value], places: Mapping[Var, Part]
    ) -> tuple[list[Value], list[Part]]:
        """The results, and the places once they hold their values.

        Each is written as soon as it is made, or an array couldn't be updated in place after that.
        """
        given = zip(self.forward.inputs, args, strict=True)
        filled = {v: places[v].holding(x) for v, x in given if v in places}

        def apply(node: Node, operands: list[Any]) -> list[Any]:
            own = {v: places[v] for v in node.outputs if v in places}
            if node.primitive is lasting:
                results = operands
            elif blanks := {v: place for v, place in own.items() if parts.is_filled_by_loop(v)}:
                results = parts.fill(without_marks(node), operands, blanks)
            else:
                results = parts.apply(without_marks(node), operands)
            for v, x in zip(node.outputs, results, strict=True):
                if v in own:
                    filled[v] = x if isinstance(x, Part) else own[v].holding(x)
            return results

        results = replay(self._giving(list(places)), args, apply)[: len(self.flags)]
        return list(map(parts.plain, results)), [filled[v] for v in places]

    def _giving(self, saved: Sequence[Var]) -> Region:
        outputs = (*self.results, *saved)
        return Region(self.forward.inputs, needed_nodes(self.forward.nodes, outputs), outputs)

    def steps_from(self, known: Container[Var]) -> list[Step]:
        """The work that gives the residuals, in order."""
        missing, steps = {v for v in self.residuals if v not in known}, []
        for node in reversed(self.forward.nodes):
            if any(wanted := tuple(v in missing for v in node.outputs)):
                steps.append((node, wanted, used := live_operands(node, wanted)))
                missing.update(v for v in pick(node.inputs, used) if v not in known)
        return steps[::-1]

    def recompute(self, known: Mapping[Var, Value | Part]) -> list[Value | Part]:
        """The residuals, from the saved values and the inputs that are at hand."""
        values = dict(known)
        with setting(location=state.location):
            for node, wanted, used in self.steps_from(known):
                state.location = node.location
                results = spread((parts.plain(values[v]) for v in pick(node.inputs, used)), used)
                if node.primitive is not lasting:
                    results = repeat_only(without_marks(node), results, wanted)
                values.update(pick(zip(node.outputs, results, strict=True), wanted))
        return [values[v] for v in self.residuals]


def saved_each_step(split: Split, volatile: Flags, carries: Sequence[Var]) -> list[Var]:
    """What must be saved, and the costly values that are not much larger."""
    needed = (type_of(v) for v in choose_saved(split, volatile, carries))
    budget = 4 * max((type_.size for type_ in needed if not type_.is_tape), default=0)
    saved = choose_saved(split, volatile, carries, budget)
    if not any(type_of(v).size > SMALL_SIZE for v in saved):
        return saved
    steps = split.steps_from({*saved, *split.marks})
    return list(dict.fromkeys(_last_funnel(v, steps, split.residuals) for v in saved))


def _last_funnel(source: Var, steps: Sequence[Step], residuals: Sequence[Var]) -> Var:
    """The last value through which alone the residuals depend on an array, and that is no larger.

    Of a wave's field they need only its Laplacian. That is written to the tape while it is made,
    where the field would be copied there, and its Laplacian computed again.
    """
    if type_of(source).size <= SMALL_SIZE or type_of(source).is_tape:
        return source
    last_use = {v: k for k, (node, _, used) in enumerate(steps) for v in pick(node.inputs, used)}
    best, front = source, {source}
    for k, (node, wanted, used) in enumerate(steps):
        if front.isdisjoint(pick(node.inputs, used)):
            continue
        is_view = node.primitive is gather and len(node.inputs) == 1
        if not (
            front.isdisjoint(residuals) and (is_view or isinstance(node.primitive, el.Elementwise))
        ):
            break
        front = {v for v in front if last_use[v] > k}.union(pick(node.outputs, wanted))
        if len(front) == 1 and not is_view and type_of(*front).nbytes <= type_of(source).nbytes:
            (best,) = front
    return best


def choose_saved(
    split: Split, volatile: Flags, carries: Sequence[Var] = (), budget: int = 0
) -> list[Var]:
    changing = {id(v) for v in pick(split.forward.inputs, volatile)}
    needed, saved = set(split.residuals), []
    for node in reversed(split.forward.nodes):
        if not any(wanted := tuple(v in needed and v not in split.marks for v in node.outputs)):
            continue
        used = pick(node.inputs, live_operands(node, wanted))
        fleeting = [v for v in used if changing and id(original(v)) in changing]
        for value in pick(node.outputs, wanted):
            size = type_of(value).size
            keep = any(node.regions or 3 * size < type_of(v).size for v in fleeting)
            if node.primitive is scatter and node.inputs[0] in fleeting:  # Else it would be copied.
                keep = len(readers(split.forward)[node.inputs[0]]) == 1
            if keep or node.calls_back or (size <= budget * _worth(node)):
                saved.append(value)
            else:
                needed.update(used)
    return [v for v in carries if v in needed] + saved[::-1]


def _worth(node: Node) -> int:
    """How many times the usual room its results deserve."""
    inside = node.params["body"].primitives if node.primitive is custom else [node.primitive]
    return ROUTINE_ROOM if any(isinstance(x, Routine) for x in inside) else _is_costly(node)


def _is_costly(node: Node) -> bool:
    if node.primitive is reduce:
        terms, sums = type_of(node.inputs[0]).size, type_of(node.outputs[0]).size
        return bool(node.params["combiner"] == "add") and terms > max(SMALL_SIZE, 4 * sums)
    if isinstance(node.primitive, el.Elementwise):
        # Vectors divide about as fast as a tape is written and read.
        least = el.COSTS["divide"] if type_of(node.outputs[0]).size > SMALL_SIZE else 0
        return el.COSTS.get(node.primitive.name, 0) > least
    return node.primitive is contract
