"""Turns a region's nodes into statements on buffers, updating in place what is no longer needed."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from indicial.index import bounds as bd
from indicial.index import expr as ex
from indicial.index import maps
from indicial.index.bounds import Bounds
from indicial.index.expr import Expr
from indicial.index.maps import Shape
from indicial.ir.builder import constant as constant_primitive
from indicial.ir.core import Node, Region, Var, type_of
from indicial.ir.types import INT64, UNBOUNDED, Type, is_float
from indicial.primitives.callback import callback
from indicial.primitives.checks import check
from indicial.primitives.control import LoopParts, call, cond, is_true, loop
from indicial.primitives.elementwise import Elementwise
from indicial.primitives.indexing import empty, iota, length
from indicial.primitives.pullback import pullback
from indicial.primitives.reduction import contract, neutral, reduce
from indicial.primitives.routine import Routine
from indicial.primitives.scatter import scatter
from indicial.schedule import statements
from indicial.schedule.chains import depends_on_neighbours
from indicial.schedule.demand import Demand, is_procedure
from indicial.schedule.elements import Elements, Source
from indicial.schedule.factors import order_result, prepare_factors
from indicial.schedule.fusion import Piece
from indicial.schedule.independence import carry_combiners
from indicial.schedule.layout import windowed
from indicial.schedule.loops import (
    Block,
    Branch,
    Buffer,
    Buffers,
    Call,
    Check,
    For,
    Indices,
    Item,
    Procedure,
    Repeat,
    Reserve,
    Scalar,
    Store,
    fresh_name,
)
from indicial.schedule.multiply_adds import with_multiply_add
from indicial.schedule.nests import Arranger
from indicial.schedule.placement import Copy, Placement, Swaps
from indicial.schedule.products import as_product, with_mirror
from indicial.schedule.scalars import Code, constant, zero
from indicial.schedule.statements import Statement
from indicial.schedule.storage import works_in_place
from indicial.schedule.triangles import sloping
from indicial.schedule.zeros import DOUBT, any_nan
from indicial.transforms.analysis import updated_inputs


class Schedule(NamedTuple):
    main: Procedure
    copies: list[Copy]


def lower(
    region: Region,
    arranger: Arranger[Any],
    updated: Sequence[int],
    rows: Mapping[int, int] | None = None,
) -> Schedule:
    """The region's last results are the final values of the `updated` inputs.

    The memory of each input k in `rows` ends after as many rows as input `rows[k]` says.
    """
    context = Context(arranger)
    return Schedule(context.procedure(region, updated, rows), context.copies)


@dataclass
class Context:
    """What the lowerings of one program share."""

    arranger: Arranger[Any]
    procedures: dict[Region, Procedure] = field(default_factory=dict)
    copies: list[Copy] = field(default_factory=list)

    def procedure(
        self, region: Region, updated: Sequence[int] = (), rows: Mapping[int, int] | None = None
    ) -> Procedure:
        inputs = list(map(Buffer, region.input_types))
        for k, count in (rows or {}).items():
            inputs[k] = Buffer(inputs[k].type, rows=inputs[count])
        results = tuple(map(Buffer, region.output_types[: len(region.outputs) - len(updated)]))
        destinations = [*results, *(inputs[k] for k in updated)]
        body = Lowering(self, region, inputs, destinations, Demand(region)).run()
        return Procedure(tuple(inputs), results, body)


class Lowering(Placement):
    def __init__(
        self,
        context: Context,
        region: Region,
        inputs: Sequence[Source],
        destinations: Sequence[Buffer | None],
        demand: Demand,
        swaps: Swaps | None = None,
    ) -> None:
        target = context.arranger.target
        super().__init__(region, target, inputs, destinations, context.copies, demand, swaps)
        self.context = context
        ends = [type_of(v) for v in (*region.inputs, *region.outputs)]
        self.scale = max((t.nbytes for t in ends if not t.is_tape), default=0)

    def run(self) -> Block:
        for position, node in enumerate(self.region.nodes):
            self.position, self.location = position, node.location
            self.lower(node)
        self.position = len(self.region.nodes)
        self.deliver()
        block = replace(self.context.arranger, scale=self.scale).arrange(self.pieces, self.locals)
        return block.map(_made_exact) if self.may_recompute_winners(block) else block

    def inner(
        self,
        node: Node,
        region: Region,
        inputs: Sequence[Source],
        results: Sequence[Buffer | None],
        swaps: Swaps | None = None,
    ) -> "Lowering":
        demand = self.demand.inside(node, region)
        return Lowering(self.context, region, inputs, results, demand, swaps)

    def is_oversized(self, buffer: Buffer) -> bool:
        return buffer.nbytes > self.target.most_stored(self.scale)

    def may_recompute_winners(self, block: Block) -> bool:
        """Winners are found by equality, perhaps among values that are computed a second time."""
        return any(map(self.is_oversized, self.locals)) and any(
            isinstance(x, Store) and x.combiner in ("maximum", "minimum") for x in block.walk()
        )

    def lower(self, node: Node) -> None:
        if node.primitive is constant_primitive:
            self.assign(node.outputs[0], constant(node.params["value"], node.outputs[0].dtype))
        elif (counted := self.counter_arithmetic(node)) is not None:
            self.assign(node.outputs[0], counted)
        elif node.outputs and node.outputs[0] in self.plan.inlined:
            self.assign(node.outputs[0], node)
        elif isinstance(node.primitive, Routine):
            self.routine(node, node.primitive)
        elif node.primitive is pullback:
            pullback.evaluate()
        else:
            _LOWERINGS.get(node.primitive, Lowering.pointwise)(self, node)

    def counter_arithmetic(self, node: Node) -> Expr | None:
        """Kept as an expression, so that inner loops know its range."""
        if node.primitive is not iota or node.outputs[0].shape:
            return None
        if not all(isinstance(self.sources[v], Expr) for v in node.inputs):
            return None
        return Elements(Code(), self.sources).follow(node.params["map"], node.inputs, ())[0][0]

    def pointwise(self, node: Node) -> None:
        (result,) = node.outputs

        def into(buffer: Buffer) -> list[Statement]:
            def write(e: Elements, at: Indices) -> None:
                value = e.result(node, at)
                e.code.store(Store(buffer, at, value, needed=self.needed(e, result, at)))

            return self.make(result.shape, write)

        wanted = self.wanted_in.get(result)
        if wanted is None or self.busy_until.get(wanted, -1) > self.position:
            self.pieces += into(self.buffer_for(result))
            return
        made = into(wanted)
        if any(x.reads_what_it_overwrites or self.had_better_swap(result, x) for x in made):
            made = into(wanted := self.temporary(type_of(result), wanted.order))
        self.assign(result, wanted)
        self.pieces += made

    def had_better_swap(self, carry: Var, update: Statement) -> bool:
        """Whether updating in place would keep it out of the loop that reads its neighbours."""
        assert update.store is not None
        may_swap = carry in self.region.outputs and self.is_swappable(update.store.buffer)
        return may_swap and depends_on_neighbours(update, self.pieces, self.target)

    def empty(self, node: Node) -> None:
        self.clear_tape(self.buffer_for(node.outputs[0]))

    def length(self, node: Node) -> None:
        rows = self.stored(node.inputs[0]).length
        assert rows is not None
        self.pieces += statements.copy(self.buffer_for(node.outputs[0]), rows)

    def check(self, node: Node) -> None:
        (value, active), params = node.inputs, node.params

        def write(e: Elements, at: Indices) -> None:
            limits = params["lo"], params["hi"], params["failure"]
            effective = e.gaps(self.demand.effective.get(node, ()), at)
            is_active = e.only_within(effective, active, at, constant(False, active.dtype))
            e.code.check(Check(e.index(value, at), is_active, *limits, effective))

        self.pieces += self.make(value.shape, write)
        if node.outputs[0] in self.plan.last_read:
            self.copy(self.buffer_for(node.outputs[0]), value)

    def accumulate(self, result: Var, combiner: str) -> tuple[Buffer, bool]:
        """A buffer that holds the neutral element, and whether its terms must come in order."""
        buffer, start = self.buffer_for(result), neutral(combiner, result.dtype)
        first = constant(start, result.dtype, weak=combiner == "add")
        self.pieces += self.make(
            result.shape,
            lambda e, at: e.code.store(Store(buffer, at, first, needed=self.needed(e, result, at))),
        )
        must_repeat = combiner == "add" and result in self.plan.exact
        # In another order 4 · ¼ · 4 · ¼ … may overflow, so a product keeps NumPy's.
        in_order = combiner == "multiply" or (must_repeat and self.is_oversized(buffer))
        return buffer, in_order and is_float(result.dtype)

    def bounded(self, store: Store, node: Node, e: Elements, at: Indices) -> Store:
        """The store of one of the node's terms, with its bounds."""
        needed = e.gaps(self.readable(self.demand.on_terms(node)), at)
        return replace(
            store, needed=needed, effective=e.gaps(self.demand.effective.get(node, ()), at)
        )

    def term(self, node: Node, terms: Var, e: Elements, at: Indices) -> Scalar:
        """Outside its effective bounds it is neutral, whatever its operands hold there."""
        if not (effective := e.gaps(self.demand.effective.get(node, ()), at)):
            return e.at(terms, at)
        start = constant(neutral(node.params["combiner"], terms.dtype), terms.dtype)
        return e.only_within(effective, terms, at, start)

    def reduce(self, node: Node) -> None:
        (x,), axes, combiner = node.inputs, node.params["axes"], node.params["combiner"]
        buffer, ordered = self.accumulate(node.outputs[0], combiner)
        ordered &= "in_any_order" not in node.params

        def write(e: Elements, at: Indices) -> None:
            kept = tuple(index for k, index in enumerate(at) if k not in axes)
            store = Store(buffer, kept, self.term(node, x, e, at), combiner, ordered=ordered)
            e.code.store(self.bounded(store, node, e, at))

        self.pieces += (with_multiply_add(made, self.target) for made in self.make(x.shape, write))

    def contract(self, node: Node) -> None:
        labels, keeps_zeros = node.params["labels"], node.params["keeps_zeros"]
        sizes = contract.sizes((v.shape for v in node.inputs), labels)
        for source in filter(None, map(windowed, node.inputs)):  # A convolution is worth copies.
            self.insist_on_order(source, node.outputs[0])
        order_result(self, node)
        buffer, ordered = self.accumulate(node.outputs[0], "add")
        factors: list[Scalar] = []
        formulas = {v: self.sources[v] for v in node.inputs if _is_formula(self.sources[v])}

        def write(e: Elements, at: Indices) -> None:
            factors[:] = (
                e.only_within(e.gaps(bounds, at), x, tuple(at[k] for k in own), zero(x.dtype))
                for x, own, bounds in zip(node.inputs, labels, self.demand.factors(node))
            )
            term = e.code.let("mul0" if keeps_zeros else "multiply", factors, buffer.dtype)
            store = Store(buffer, at[: len(labels[2])], term, "add", ordered=ordered)
            e.code.store(self.bounded(store, node, e, at))

        for made in self.make(sizes, write):
            if (marked := as_product(made, factors, keeps_zeros, self.target)).product:
                prepare_factors(self, node, marked, factors.index(marked.product.left))
        for made in self.make(sizes, write):
            marked = as_product(made, factors, keeps_zeros, self.target)
            if marked.product and not keeps_zeros and self.target.skips_triangles:
                marked = self.without_zero_terms(node, marked, sizes)
            marked = with_multiply_add(marked, self.target)
            # A mirror needs the whole result at once, where its readers could take it in tiles.
            self.pieces += (
                [marked] if self.is_oversized(buffer) else with_mirror(marked, self.target)
            )
        self.sources.update(formulas)  # A later reader would keep the copy out of the first cache.

    def without_zero_terms(self, node: Node, product: Statement, sizes: Shape) -> Statement:
        """With the bounds of a triangular factor, and after a test that the other is finite."""
        names, store = iter(product.axes), product.store
        at = {k: ex.variable(next(names), n) if n > 1 else ex.ZERO for k, n in enumerate(sizes)}
        for bounds, other in zip(self.demand.supports.of_each_factor(node), node.inputs[::-1]):
            gaps = sloping(product, tuple(ex.substitute(x, at) for x in bounds if not x.operands))
            if store and gaps and not self.demand.of(other):
                self.pieces += self.make(other.shape, partial(_doubt_unless_finite, other))
                store = replace(store, effective=store.effective + gaps)
                return replace(product, body=[*product.body[:-1], store])
        return product

    def scatter(self, node: Node) -> None:
        (base, updates, *operands), map = node.inputs, node.params["map"]
        kind = node.params["combiner"]
        combiner = None if kind in ("set", "place") else kind
        unique = kind == "place" or map.is_injective(base.shape)
        buffer = self.updatable(base, node.outputs[0], weak=kind == "add")

        def write(e: Elements, at: Indices) -> None:
            place, guards = e.follow(map, operands, at)
            guards = maps.conjunction(guards + e.code.bounds(buffer, place))
            ordered = kind == "set" and not unique
            value = self.term(node, updates, e, at)
            store = Store(buffer, place, value, combiner, guards, None, ordered, unique)
            e.code.store(self.bounded(store, node, e, at))

        if any(made.reads_what_it_overwrites for made in self.make(map.shape, write)):
            measures = self.demand.operands_of(self.demand.effective.get(node, ()))
            for var in dict.fromkeys(
                (updates, *operands, *measures)
            ):  # Read before any is written.
                self.copied(var)
        if buffer.length is not None:
            self.reserve(buffer, node)
        self.pieces += self.make(map.shape, write)

    def reserve(self, tape: Buffer, node: Node) -> None:
        map, axis = node.params["map"], tape.shape.index(UNBOUNDED)
        last = self.temporary(Type(INT64, ()))
        rows = maps.IndexMap(map.shape, map.indices[axis : axis + 1], map.guards)
        shape = tuple(n if k in rows.used_axes else min(n, 1) for k, n in enumerate(map.shape))

        def write(e: Elements, at: Indices) -> None:
            (row,), guards = e.follow(rows, node.inputs[2:], at)
            e.code.store(Store(last, (), e.code.index(row), "maximum", guards))

        self.pieces += statements.fill(last, constant(-1, INT64)) + self.make(shape, write)
        self.opaque(lambda e: Reserve(tape, e.code.as_index(e.code.load(last, ()))))

    def in_c_order(self, node: Node, make: Callable[[Buffers, Buffers], Piece]) -> None:
        """Adds a call, given buffers for the node's operands and results."""
        stored = [(v, self.stored(v)) for v in node.inputs]
        operands = [b if b.is_c_ordered and not b.rows else self.copied(v) for v, b in stored]
        if works_in_place(node) and self.takes_over(*node.inputs, *node.outputs):
            results = operands
        else:
            results = [self.buffer_for(v, in_c_order=True) for v in node.outputs]
        self.pieces.append(make(tuple(operands), tuple(results)))

    def routine(self, node: Node, routine: Routine) -> None:
        batch = node.inputs[0].shape[: len(node.inputs[0].shape) - routine.rank]
        name, count = fresh_name(), math.prod(batch)
        tiling = routine.tiling([type_of(v) for v in node.inputs], **node.params)
        steps = tiling.count if tiling else lambda applications: applications
        step = ex.variable(name, steps(count))
        at, tile = ((), step) if tiling else (maps.unravel(step, batch), None)

        rows = self.readable(self.demand.of_rows(node, routine))
        leading = self.readable(self.demand.of_batch(node)) if count > 1 else ()

        def end(e: Elements, bounds: Bounds, place: Indices, size: int) -> Expr | None:
            axis = fresh_name()
            gaps = e.gaps(bounds, (*place, ex.variable(axis, size)))
            usable = tuple(gap for gap in gaps if gap.stride(axis) and not gap.overflows)
            return bd.interval(usable, axis, size)[1] if usable else None

        def make(operands: Buffers, results: Buffers) -> Item:
            e = Elements(Code(), self.sources, self.demand.supports.operands)
            with e.code.nested(frozenset(results), name) as body:
                length = end(e, rows, at, node.inputs[0].shape[-1])
                e.code.add(Call(routine, operands, results, node.params, at, length, tile))
            loop = For(
                name, steps(count), body.finished(), settled=True, locations=(node.location,)
            )
            if leading and (first := end(e, leading, (), batch[0])) is not None:
                loop = replace(loop, limit=steps(first * (count // batch[0])))
            return Block([*e.code.draft.items, loop]) if e.code.draft.items else loop

        self.in_c_order(node, make)

    def callback(self, node: Node) -> None:
        self.in_c_order(node, partial(Call, callback, params=node.params))

    def loop(self, node: Node) -> None:
        body = node.params["body"]
        limit, go, carries, captured = LoopParts.of(body, node.inputs)
        inputs = [self.passed(v) for v in captured]
        starts = [self.sources[v] for v in carries]
        flag = None if is_true(go) and is_true(body.outputs[0]) else self.temporary(type_of(go))
        if flag is not None:
            self.copy(flag, go)
        buffers = [
            self.carried(old, new, shared=start in inputs or start in starts[k + 1 :])
            for k, (old, new, start) in enumerate(zip(carries, node.outputs, starts, strict=True))
        ]

        def make(e: Elements) -> Repeat:
            steps, name, swaps = e.index(limit), fresh_name(), Swaps()
            sources: list[Source] = [ex.variable(name, steps.hi), *buffers, *inputs]
            copies = len(self.copies)
            block = self.inner(node, body, sources, [flag, *buffers], swaps).run()
            self.locals += (spare for _, spare in swaps if spare not in buffers)
            keeps_order = flag or swaps or body.calls_back or len(self.copies) > copies
            combiners = None if keeps_order else carry_combiners(node, self.target)
            shared = None if combiners is None else {b: c for b, c in zip(buffers, combiners) if c}
            return Repeat(name, steps, flag, block, tuple(swaps), shared, node.location)

        self.opaque(make)

    def results_of(self, node: Node, operands: Sequence[Var]) -> list[Buffer]:
        """A result takes over the buffer of the operand that it updates, if that dies here."""
        taken: list[Buffer] = []
        for k, result in enumerate(node.outputs):
            updated = (updated_inputs(region)[k] for region in node.regions)
            options = (self.dies_here(operands[j]) for j in updated if j is not None)
            buffer = next((b for b in options if b is not None and b not in taken), None)
            taken.append(buffer or self.buffer_for(result))
            self.assign(result, taken[-1])
        return taken

    def cond(self, node: Node) -> None:
        test, *operands = node.inputs
        inputs, results = [self.passed(v) for v in operands], self.results_of(node, operands)
        first, second = (self.inner(node, b, inputs, results).run() for b in node.regions)
        self.opaque(lambda e: Branch(e.at(test, ()), first, second))

    def call(self, node: Node) -> None:
        body, procedures = node.params["body"], self.context.procedures
        if not is_procedure(node):
            inputs = [self.passed(v) for v in node.inputs]
            results = self.results_of(node, node.inputs)
            self.pieces.append(self.inner(node, body, inputs, results).run())
            return
        if body not in procedures:
            procedures[body] = self.context.procedure(body)
        self.in_c_order(node, lambda operands, results: Call(procedures[body], operands, results))


def _doubt_unless_finite(var: Var, e: Elements, at: Indices) -> None:
    x = e.at(var, at)
    is_unfit = any_nan(e.code, [e.code.let("subtract", [x, x], x.dtype)])
    e.code.add(Check(ex.ONE, is_unfit, 0, 0, DOUBT))


def _is_formula(source: Source) -> bool:
    return isinstance(source, Node) and isinstance(source.primitive, Elementwise)


def _made_exact(item: Item) -> Item:
    if isinstance(item, Block):
        return item.map(_made_exact)
    return replace(item, exact=True) if isinstance(item, For) else item


_LOWERINGS: dict[object, Callable[[Lowering, Node], None]] = {
    empty: Lowering.empty,
    length: Lowering.length,
    check: Lowering.check,
    callback: Lowering.callback,
    reduce: Lowering.reduce,
    contract: Lowering.contract,
    scatter: Lowering.scatter,
    loop: Lowering.loop,
    cond: Lowering.cond,
    call: Lowering.call,
}
