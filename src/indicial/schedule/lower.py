"""Turns a region into statements on buffers, updating in place whatever is no longer needed."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from typing import NamedTuple

from indicial.errors import Location
from indicial.index import expr as ex
from indicial.index import maps
from indicial.index.expr import Expr
from indicial.index.maps import Shape
from indicial.ir.builder import constant as constant_primitive
from indicial.ir.core import Node, Region, Var, type_of
from indicial.ir.types import INT64, UNBOUNDED, Type, is_float
from indicial.primitives.checks import check
from indicial.primitives.control import LoopParts, call, cond, is_true, loop
from indicial.primitives.indexing import empty, iota, length
from indicial.primitives.pullback import pullback
from indicial.primitives.reduction import contract, neutral, reduce
from indicial.primitives.routine import Routine
from indicial.primitives.scatter import scatter
from indicial.schedule import statements
from indicial.schedule.elements import Elements, Source
from indicial.schedule.loops import (
    Block,
    Branch,
    Buffer,
    Call,
    Check,
    For,
    Indices,
    Item,
    Load,
    Procedure,
    Repeat,
    Reserve,
    Store,
    fresh_name,
)
from indicial.schedule.products import as_product, needs_copy
from indicial.schedule.scalars import Code, constant, zero
from indicial.schedule.statements import Statement
from indicial.schedule.recompute import is_oversized
from indicial.schedule.storage import plan_storage
from indicial.transforms.analysis import updated_inputs

SWAPPED_BYTES = 1024  # A larger carry swaps with its next value, instead of being copied.
Arrange = Callable[[list[Statement | Item], list[Buffer], int], Block]


class Copy(NamedTuple):
    """An update that can't be in place, because the old array is still needed or isn't ours."""

    type: Type
    location: Location


@dataclass
class Context:
    """What the lowerings of one program share. `arrange` makes loops of a region's statements."""

    arrange: Arrange
    fuse: bool
    procedures: dict[Region, Procedure] = field(default_factory=dict)
    copies: list[Copy] = field(default_factory=list)


class Lowering:
    """Leaves each result in its destination. It may overwrite those at any time that suits it."""

    def __init__(
        self,
        context: Context,
        region: Region,
        inputs: Sequence[Source],
        destinations: Sequence[Buffer | None],
    ) -> None:
        self.context, self.region, self.destinations = context, region, destinations
        self.plan = plan_storage(region, context.fuse)
        self.sources: dict[Var, Source] = {}
        self.pieces: list[Statement | Item] = []
        self.locals: list[Buffer] = []
        self.owned = set(filter(None, destinations))
        self.busy_until: dict[Buffer, int] = {}
        self.position, self.node = -1, None
        self.wanted_in = {v: d for v, d in zip(region.outputs, destinations, strict=True) if d}
        for old, new in self.plan.becomes.items():  # Latest first, so this follows whole chains.
            if new in self.wanted_in:
                self.wanted_in.setdefault(old, self.wanted_in[new])
        for var, source in zip(region.inputs, inputs, strict=True):
            self.assign(var, source)
        ends = [type_of(v) for v in (*region.inputs, *region.outputs)]
        self.scale = max((t.nbytes for t in ends if not t.is_tape), default=0)

    def run(self, swaps: list[tuple[Buffer, Buffer]] | None = None) -> Block:
        """Given `swaps`, it may leave a result in a spare buffer, and list it there instead."""
        for self.position, self.node in enumerate(self.region.nodes):
            self.lower(self.node)
        self.position = len(self.region.nodes)
        self.deliver(swaps)
        return self.context.arrange(self.pieces, self.locals, self.scale)

    # Buffers.

    def assign(self, var: Var, source: Source) -> None:
        self.sources[var] = source
        if isinstance(source, Buffer):
            until = max(
                self.busy_until.get(source, -1), self.plan.last_read.get(var, self.position)
            )
            self.busy_until[source] = until

    def temporary(self, type_: Type) -> Buffer:
        buffer = Buffer(type_)
        self.locals += filter(None, (buffer, buffer.length))
        self.owned.add(buffer)
        return buffer

    def buffer_for(self, var: Var) -> Buffer:
        """Its destination if that is free, or else a new buffer."""
        wanted = self.wanted_in.get(var)
        free = wanted is not None and self.busy_until.get(wanted, -1) < self.position
        buffer = wanted if free and wanted else self.temporary(type_of(var))
        self.assign(var, buffer)
        return buffer

    def dies_here(self, var: Var) -> Buffer | None:
        """Its buffer, if this node may overwrite that."""
        source = self.sources[var]
        mine = isinstance(source, Buffer) and source in self.owned
        return source if mine and self.busy_until[source] <= self.position else None  # type: ignore[index,return-value]

    def stored(self, var: Var) -> Buffer:
        if not isinstance(self.sources[var], Buffer):
            buffer = self.temporary(type_of(var))
            self.copy(buffer, var)
            self.sources[var] = buffer
            self.busy_until[buffer] = self.plan.last_read[var]
        return self.sources[var]  # type: ignore[return-value]

    def passed(self, var: Var) -> Source:
        """An operand of a region."""
        source = self.sources[var]
        return self.stored(var) if isinstance(source, Node) else source

    # Statements.

    def make(self, shape: Shape, write: Callable[[Elements, Indices], object]) -> list[Statement]:
        location = self.node.location if self.node else None
        return statements.statement(
            shape, lambda code, at: write(Elements(code, self.sources), at), location
        )

    def copy(self, target: Buffer, var: Var, *, weak: bool = False) -> None:
        source = self.sources[var]
        if isinstance(source, Buffer) and source.length is not None:
            self.copy_buffer(target, source)
            return

        def write(elements: Elements, at: Indices) -> None:
            value = elements.at(var, at)
            starts_sum = weak and value == constant(0, var.dtype)
            elements.code.store(Store(target, at, zero(var.dtype) if starts_sum else value))

        self.pieces += self.make(var.shape, write)

    def copy_buffer(self, target: Buffer, source: Buffer) -> None:
        if source.length is None or target.length is None:
            self.pieces += statements.copy(target, source)
            return
        self.pieces += statements.fill(target.length, zero(INT64))
        rows = source.length
        self.opaque(lambda e: Reserve(target, e.code.as_index(e.code.load(rows, ())) - 1, source))

    def opaque(self, make: Callable[[Elements], Item]) -> None:
        """Adds an instruction that isn't a statement, with the scalar code that it needs."""
        code = Code()
        code.add(make(Elements(code, self.sources)))
        self.pieces.append(code.block)

    def deliver(self, swaps: list[tuple[Buffer, Buffer]] | None) -> None:
        pairs = zip(self.region.outputs, self.destinations, strict=True)
        moves = [(v, d) for v, d in pairs if d is not None and self.sources[v] is not d]
        for var, _ in moves:  # What sits in another's destination steps aside first.
            source = self.sources[var]
            if isinstance(source, Buffer) and source in self.destinations:
                self.sources[var] = self.temporary(source.type)
                self.copy_buffer(self.stored(var), source)
        for var, destination in moves:
            source, sole = self.sources[var], self.region.outputs.count(var) == 1
            large = destination.length is None and destination.nbytes > SWAPPED_BYTES
            if swaps is not None and large and sole and source in self.locals:
                self.locals.remove(source)
                swaps.append((destination, source))
            else:
                self.copy(destination, var)

    # Nodes.

    def lower(self, node: Node) -> None:
        if node.primitive is constant_primitive:
            self.assign(node.outputs[0], constant(node.params["value"], node.outputs[0].dtype))
        elif (counted := self.counter_arithmetic(node)) is not None:
            self.assign(node.outputs[0], counted)
        elif node.outputs and node.outputs[0] in self.plan.inlined:
            self.assign(node.outputs[0], node)
        elif isinstance(node.primitive, Routine):
            self.routine(node)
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
            return self.make(
                result.shape, lambda e, at: e.code.store(Store(buffer, at, e.result(node, at)))
            )

        wanted = self.wanted_in.get(result)
        if wanted is not None and self.busy_until.get(wanted) == self.position:
            in_place = into(wanted)
            if not any(map(_reads_what_it_overwrites, in_place)):
                self.assign(result, wanted)
                self.pieces += in_place
                return
        self.pieces += into(self.buffer_for(result))

    def empty(self, node: Node) -> None:
        buffer = self.buffer_for(node.outputs[0])
        if buffer.length is not None:
            self.pieces += statements.fill(buffer.length, zero(INT64))

    def length(self, node: Node) -> None:
        rows = self.stored(node.inputs[0]).length
        assert rows is not None
        self.copy_buffer(self.buffer_for(node.outputs[0]), rows)

    def check(self, node: Node) -> None:
        (value, active), params = node.inputs, node.params

        def write(e: Elements, at: Indices) -> None:
            limits = params["lo"], params["hi"], params["failure"]
            e.code.check(Check(e.index(value, at), e.at(active, at), *limits))

        self.pieces += self.make(value.shape, write)
        if node.outputs[0] in self.plan.last_read:
            self.copy(self.buffer_for(node.outputs[0]), value)

    def accumulate(self, result: Var, combiner: str) -> tuple[Buffer, bool]:
        """A buffer that holds the neutral element, and whether its terms must come in order."""
        buffer, start = self.buffer_for(result), neutral(combiner, result.dtype)
        first = constant(start, result.dtype, weak=combiner == "add")
        self.pieces += statements.fill(buffer, first, self.node.location if self.node else None)
        rounds = is_float(result.dtype) and combiner in ("add", "multiply")
        return buffer, rounds and result in self.plan.exact and is_oversized(buffer, self.scale)

    def reduce(self, node: Node) -> None:
        (x,), axes, combiner = node.inputs, node.params["axes"], node.params["combiner"]
        buffer, ordered = self.accumulate(node.outputs[0], combiner)

        def write(e: Elements, at: Indices) -> None:
            kept = tuple(index for k, index in enumerate(at) if k not in axes)
            e.code.store(Store(buffer, kept, e.at(x, at), combiner, ordered=ordered))

        self.pieces += self.make(x.shape, write)

    def contract(self, node: Node) -> None:
        labels, result = node.params["labels"], node.outputs[0]
        sizes = contract.sizes((v.shape for v in node.inputs), labels)
        buffer, ordered = self.accumulate(result, "add")

        keeps_zeros, factors = node.params["keeps_zeros"], []  # type: ignore[var-annotated]

        def write(e: Elements, at: Indices) -> None:
            factors[:] = map(e.at, node.inputs, (tuple(at[k] for k in part) for part in labels))
            term = e.code.let("mul0" if keeps_zeros else "multiply", factors, result.dtype)
            e.code.store(Store(buffer, at[: len(labels[2])], term, "add", ordered=ordered))

        made = [as_product(s, factors, keeps_zeros) for s in self.make(sizes, write)]
        if made and made[0].product and needs_copy(made[0]):
            self.stored(node.inputs[factors.index(made[0].product.left)])
            made = [as_product(s, factors, keeps_zeros) for s in self.make(sizes, write)]
        self.pieces += made

    def updatable(self, old: Var, new: Var, *, weak: bool = False, shared: bool = False) -> Buffer:
        """A buffer for `new` that starts as `old`. That is `old`'s own unless it is still needed."""
        buffer = None if shared else self.dies_here(old)
        if buffer is not None:
            self.assign(new, buffer)
            return buffer
        buffer, blank = self.buffer_for(new), old.node is not None and old.node.primitive is empty
        if blank and buffer.length is not None:
            self.pieces += statements.fill(buffer.length, zero(INT64))
        elif not blank:
            if isinstance(self.sources[old], Buffer) and self.node is not None and old.shape:
                self.context.copies.append(Copy(type_of(old), self.node.location))
            self.copy(buffer, old, weak=weak)
        return buffer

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
            e.code.store(
                Store(buffer, place, e.at(updates, at), combiner, guards, None, ordered, unique)
            )

        if any(_reads_what_it_overwrites(made) for made in self.make(map.shape, write)):
            for var in (updates, *operands):  # They are read whole before anything is written.
                own = self.temporary(type_of(var))
                self.copy(own, var)
                self.assign(var, own)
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

    def routine(self, node: Node) -> None:
        assert isinstance(node.primitive, Routine)
        operands = [self.stored(v) for v in node.inputs]
        results = [self.buffer_for(v) for v in node.outputs]
        batch = operands[0].shape[: len(operands[0].shape) - node.primitive.rank]
        name, count = fresh_name(), math.prod(batch)
        at = maps.unravel(ex.variable(name, count), batch)
        body = Block([Call(node.primitive, operands, results, node.params, at)])
        self.pieces.append(For(name, count, body, settled=True, locations=(node.location,)))

    def loop(self, node: Node) -> None:
        body = node.params["body"]
        limit, go, carries, captured = LoopParts.of(body, node.inputs)
        inputs = [self.passed(v) for v in captured]
        starts = [self.sources[v] for v in carries]
        flag = None if is_true(go) and is_true(body.outputs[0]) else self.temporary(type_of(go))
        if flag is not None:
            self.copy(flag, go)
        buffers = [
            self.updatable(old, new, shared=start in inputs or start in starts[k + 1 :])
            for k, (old, new, start) in enumerate(zip(carries, node.outputs, starts, strict=True))
        ]

        def make(e: Elements) -> Repeat:
            steps, name, swaps = e.index(limit), fresh_name(), []  # type: ignore[var-annotated]
            sources = [ex.variable(name, steps.hi), *buffers, *inputs]
            block = Lowering(self.context, body, sources, [flag, *buffers]).run(swaps)
            self.locals += (spare for _, spare in swaps)
            return Repeat(name, steps, flag, block, swaps)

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
        first, second = (Lowering(self.context, b, inputs, results).run() for b in node.regions)
        self.opaque(lambda e: Branch(e.at(test, ()), first, second))

    def call(self, node: Node) -> None:
        body, procedures = node.params["body"], self.context.procedures
        if node.params["kept"] or any(t.is_tape for t in body.input_types + body.output_types):
            inputs, results = (
                list(map(self.passed, node.inputs)),
                self.results_of(node, node.inputs),
            )
            self.pieces.append(Lowering(self.context, body, inputs, results).run())
            return
        if body not in procedures:
            ins, outs = list(map(Buffer, body.input_types)), list(map(Buffer, body.output_types))
            procedures[body] = Procedure(ins, outs, Lowering(self.context, body, ins, outs).run())
        operands = [self.stored(v) for v in node.inputs]
        self.pieces.append(
            Call(procedures[body], operands, list(map(self.buffer_for, node.outputs)))
        )


def _reads_what_it_overwrites(statement: Statement) -> bool:
    """Whether one step may read an element that another has stored to."""
    store = statement.store
    if store is None or not statement.axes:
        return False
    once = store.unique or all(statement.slicings(store, axis) for axis in statement.axes)
    loads = (x for x in statement.accesses if isinstance(x, Load) and x.buffer is store.buffer)
    return any(not once or load.indices != store.indices for load in loads)


_LOWERINGS: dict[object, Callable[[Lowering, Node], None]] = {
    empty: Lowering.empty,
    length: Lowering.length,
    check: Lowering.check,
    reduce: Lowering.reduce,
    contract: Lowering.contract,
    scatter: Lowering.scatter,
    loop: Lowering.loop,
    cond: Lowering.cond,
    call: Lowering.call,
}
