"""Finds where each of a region's values can be anything but one constant, such as a mask's 0."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from indicial.index import bounds as bd
from indicial.index import expr as ex
from indicial.index import maps
from indicial.index.bounds import EVERYWHERE, NOWHERE, Bounds
from indicial.index.expr import Apply, Expr, Read
from indicial.index.maps import IndexMap
from indicial.ir.builder import literal
from indicial.ir.core import Node, Region, Var
from indicial.ir.types import BOOL, is_float
from indicial.primitives import elementwise as el
from indicial.primitives.indexing import gather, iota
from indicial.primitives.reduction import contract, dropping, neutral, reduce
from indicial.primitives.scatter import scatter

AXES = range(1000)  # The names that a bound's axes may have.
_KEEP_ZERO = ("negative", "absolute", "cast", "div0", "seldom")  # Of their first operand.


class Support(NamedTuple):
    """Outside the bounds, every element is `filling`."""

    bounds: Bounds = EVERYWHERE
    filling: float = 0


class Supports:
    """Bounds read integers, such as a length, by their `numbers`.

    A value that a body captures has the same number inside it, so bounds can cross the boundary.
    """

    def __init__(self, region: Region, numbers: dict[Var, int], first_free: int) -> None:
        self.numbers, self.next_number = numbers, first_free
        self.operands = {number: value for value, number in numbers.items()}
        self._found: dict[Var, Support] = {}
        for node in region.nodes:
            if len(node.outputs) == 1 and (found := self._of_result(node)).bounds:
                self._found[node.outputs[0]] = found

    def number(self, value: Var) -> int:
        if value not in self.numbers:
            self.numbers[value], self.operands[self.next_number] = self.next_number, value
            self.next_number += 1
        return self.numbers[value]

    def of(self, value: Var, filling: float = 0) -> Bounds:
        """Where the value may differ from `filling`."""
        found = self._support(value)
        is_alike = found.filling == filling or (math.isnan(found.filling) and math.isnan(filling))
        return found.bounds if is_alike else EVERYWHERE

    def of_terms(self, value: Var, combiner: str) -> Bounds:
        """Where combining the value has an effect."""
        if combiner in ("set", "place"):
            return EVERYWHERE
        return self.of(value, neutral(combiner, value.dtype).item())

    def where_false(self, test: Var) -> Bounds:
        node = test.node
        if node is None or node.primitive is not iota:
            return EVERYWHERE
        return self.stated([1 - node.params["map"].indices[0]], node.inputs)

    def stated(self, conditions: Iterable[Expr], operands: Sequence[Var]) -> Bounds:
        """The bounds among conditions that read a map's operands."""
        found = useful(gap for condition in conditions for gap in bd.gaps(condition))
        return bd.both(self.numbered(gap, operands) for gap in found)

    def numbered(self, e: Expr, operands: Sequence[Var]) -> Expr:
        numbers = {k: self.number(operands[k]) for k in sorted(e.operands)}
        return ex.substitute(e, {}, maps.renumbered(numbers))

    def before(self, bounds: Bounds, map: IndexMap, operands: Sequence[Var]) -> Bounds:
        """Takes in the points that pass the map's guards, and land within the bounds."""
        direct = {d: e for d, e in enumerate(map.indices) if not _reads_array(e)}
        kept = [gap for gap in bounds if gap.variables <= direct.keys()]
        used = frozenset().union(*(gap.variables for gap in kept))
        places = {d: self.numbered(direct[d], operands) for d in sorted(used)}
        landing = useful(ex.substitute(gap, places) for gap in kept)
        return bd.both(landing, self.stated(map.guards, operands))

    def after(
        self,
        bounds: Bounds,
        shape: maps.Shape,
        indices: Sequence[Expr],
        target: maps.Shape,
        operands: Sequence[Var] = (),
        *,
        fixed_too: bool = False,
    ) -> Bounds:
        """Takes in where a map's indices lead from within the bounds."""
        if bounds == NOWHERE or not (bounds or fixed_too):
            return bounds
        known = [
            self.numbered(e, operands) if self._may_read(e, operands) else None for e in indices
        ]
        found = bd.image(bounds, shape, known, target)
        return useful(found, fixed_too=fixed_too)

    def _may_read(self, e: Expr, operands: Sequence[Var]) -> bool:
        """Whether a bound may. An array must be right everywhere, as those with numbers are."""
        return all(not operands[k].shape or operands[k] in self.numbers for k in e.operands)

    def guarding_target(self, map: IndexMap, operands: Sequence[Var], target: maps.Shape) -> Bounds:
        """The guards that bound an index itself, whatever that is, as bounds on the target."""
        gaps = [gap for guard in map.guards for gap in bd.gaps(guard)]
        pairs = list(zip(map.indices, maps.axes(target), strict=True))
        ends = [(gap + index, place) for index, place in pairs for gap in gaps]
        # An index that is looked up may be any integer, so its gap could overflow.
        tests = [x for guard in map.guards if isinstance(x := guard.atom, Apply) and x.op == "less"]
        ends += ((x.b, at) for i, at in pairs for x in tests if x.a == i and not x.b.overflows)
        fixed = ((end, place) for end, place in ends if not (end.variables or _reads_array(end)))
        return useful(self.numbered(end, operands) - place for end, place in fixed)

    def of_factors(self, node: Node) -> tuple[Bounds, Bounds]:
        """Bounds on a contraction's terms, outside which each factor may be taken for 0.

        Only `mul0` is 0 when one factor is. Otherwise both must be, as the other may be infinite.
        """
        labels, (a, b) = node.params["labels"], self.of_each_factor(node)
        if node.params["keeps_zeros"]:
            return a, b
        common = {*labels[0]} & {*labels[1]}
        shared = tuple(gap for gap in bd.either(a, b, AXES) if gap.variables <= common)
        return shared, shared

    def of_each_factor(self, node: Node) -> list[Bounds]:
        """The terms of a contraction for which it may be anything but 0."""
        labels = node.params["labels"]
        every = maps.axes(contract.sizes((x.shape for x in node.inputs), labels))
        places = ({d: every[k] for d, k in enumerate(own)} for own in labels)
        pairs = zip(node.inputs, places, strict=False)
        return [tuple(ex.substitute(gap, at) for gap in self.of(x)) for x, at in pairs]

    def _support(self, value: Var) -> Support:
        known = literal(value)
        return (
            self._found.get(value, Support()) if known is None else Support(NOWHERE, known.item())
        )

    def _of_result(self, node: Node) -> Support:
        primitive, params, (result,) = node.primitive, node.params, node.outputs
        if isinstance(primitive, el.Elementwise):
            return self._of_elementwise(node)
        if primitive is iota and result.dtype == BOOL:
            (test,) = params["map"].indices
            return Support(self.stated(_as_inequalities(test), node.inputs))
        if primitive is gather:
            source, *operands = node.inputs
            bounds, filling = self._support(source)
            if filling and not params["map"].is_total(source.shape):
                bounds, filling = EVERYWHERE, 0
            return Support(self.before(bounds, params["map"], operands), filling)
        if primitive is reduce and (terms := self.of_terms(node.inputs[0], params["combiner"])):
            shape = node.inputs[0].shape
            bounds = self.after(terms, shape, dropping(shape, params["axes"]).indices, result.shape)
            return Support(bounds, neutral(params["combiner"], result.dtype).item())
        if primitive is contract and (terms := bd.both(*self.of_factors(node))):
            shape = contract.sizes((x.shape for x in node.inputs), params["labels"])
            kept = maps.axes(shape)[: len(result.shape)]
            return Support(self.after(terms, shape, kept, result.shape))
        if primitive is scatter and (old := self.of(node.inputs[0])):
            map, (_, updates, *operands) = params["map"], node.inputs
            terms = self.of(updates) if params["combiner"] == "add" else EVERYWHERE
            terms = bd.both(terms, self.stated(map.guards, operands))
            new = self.after(terms, map.shape, map.indices, result.shape, operands)
            return Support(bd.either(old, new, AXES))
        return Support()

    def _of_elementwise(self, node: Node) -> Support:
        name, args = node.primitive.name, node.inputs
        if name == "where":
            return self._of_choice(*args)
        if not any(x in self._found for x in args):
            return Support()
        zeros = list(map(self.of, args))
        if name in _KEEP_ZERO or (name == "integer_power" and node.params["exponent"] > 0):
            return Support(zeros[0])
        if name in ("mul0", "bitwise_and") or (name == "multiply" and _never_nan(args)):
            return Support(bd.both(*zeros))
        if name in ("add", "subtract", "multiply", "bitwise_or"):
            return Support(bd.either(zeros[0], zeros[1], AXES))
        return Support()

    def _of_choice(self, test: Var, if_true: Var, if_false: Var) -> Support:
        for filling in dict.fromkeys(self._support(x).filling for x in (if_false, if_true)):
            first = bd.both(self.of(test), self.of(if_true, filling))
            second = bd.both(self.where_false(test), self.of(if_false, filling))
            if bounds := bd.either(first, second, AXES):
                return Support(bounds, filling)
        return Support()


def useful(gaps: Iterable[Expr], *, fixed_too: bool = False) -> Bounds:
    """Those that could end a loop, at a place that isn't known when compiling.

    A fixed one matters when it is joined with another: `x[0]` and `x[:n]` need `max(1, n)`.
    """

    def could_end_loop(gap: Expr) -> bool:
        if gap.is_constant or not (fixed_too or gap.operands or len(gap.variables) > 1):
            return gap.hi <= 0
        return any(part.stride(k) for k in gap.variables for part in bd.opened(gap, k))

    return bd.both(filter(could_end_loop, gaps))


def _as_inequalities(test: Expr) -> list[Expr]:
    """A diagonal is two, so that it joins the triangle beside it."""
    atom = test.atom
    if isinstance(atom, Apply) and atom.op == "within" and atom.b == ex.ONE:
        return [ex.less(-1, atom.a), ex.less(atom.a, 1)] if len(atom.variables) > 1 else []
    return [test]


def _reads_array(e: Expr) -> bool:
    return bool(e.operands) and any(isinstance(x, Read) and x.indices for x in e.atoms())


def _never_nan(factors: Sequence[Var]) -> bool:
    """Whether their product is 0 if one of them is."""
    return not is_float(factors[0].dtype) or any(map(_is_finite_factor, factors))


def _is_finite_factor(value: Var, depth: int = 4) -> bool:
    """Whether it is chosen among finite constants that aren't 0."""
    if (known := literal(value)) is not None:
        return bool(np.isfinite(known) and known != 0)
    node = value.node
    if node is None or not depth:
        return False
    if node.primitive is gather and node.params["map"].is_total(node.inputs[0].shape):
        return _is_finite_factor(node.inputs[0], depth - 1)
    return node.primitive is el.where and all(
        _is_finite_factor(x, depth - 1) for x in node.inputs[1:]
    )
