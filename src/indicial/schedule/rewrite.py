"""Re-emits loop code: substitutes counters and buffers, unrolls, and drops what is dead."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from indicial.index import expr as ex
from indicial.index import maps
from indicial.index.expr import Expr
from indicial.schedule.loops import (
    Block,
    Branch,
    Buffer,
    Call,
    Check,
    Constant,
    For,
    Index,
    Indices,
    Item,
    Let,
    Load,
    Register,
    Repeat,
    Reserve,
    Scalar,
    Store,
    When,
    blocks,
    fresh_name,
    summary,
    uses,
    with_blocks,
)
from indicial.schedule.scalars import Code, number


class Rewriter:
    """Every register and counter of the copy is new."""

    def __init__(
        self,
        code: Code,
        counters: Mapping[int, Expr] | None = None,
        buffers: Mapping[Buffer, Buffer] | None = None,
        unrolls: Callable[[For], bool] = lambda _: False,
    ) -> None:
        self.code, self.unrolls = code, unrolls
        self.indices, self.buffers = dict(counters or {}), dict(buffers or {})
        self.scalars: dict[Scalar, Scalar] = {}

    def scalar(self, x: Scalar) -> Scalar:
        return self.scalars.get(x, x)

    def expr(self, e: Expr) -> Expr:
        return ex.substitute(e, self.indices)

    def place(self, item: Load | Store) -> tuple[Buffer, Indices, Indices]:
        indices = tuple(map(self.expr, item.indices))
        guards = maps.conjunction(map(self.expr, item.guards)) if item.guards else ()
        return self.buffer(item.buffer), indices, guards

    def buffer(self, buffer: Buffer) -> Buffer:
        return self.buffers.get(buffer, buffer)

    def define(self, old: Register, new: Scalar) -> None:
        self.scalars[old] = new
        if old.dtype.kind in "biu":
            self.indices[old.name] = self.code.as_index(new)

    def splice(self, block: Block) -> None:
        """Emits the block's instructions, and hands its locals to the open block."""
        self.code.block.locals += map(self.buffer, block.locals)
        for item in block.items:
            self.emit(item)

    def nested(self, item: Item, block: Block, counter: int | None = None) -> Block:
        written = None
        if counter is not None:
            written = frozenset(map(self.buffer, summary(item).writes.union(block.locals)))
            written |= {
                self.buffer(b) for inner in block.walk() for c in blocks(inner) for b in c.locals
            }
        with self.code.nested(written, counter) as new:
            self.splice(block)
        return new

    def emit(self, item: Item) -> None:
        code = self.code
        match item:
            case Let():
                args = [self.scalar(x) for x in item.args]
                self.define(item.result, code.let(item.op, args, item.result.dtype))
            case Index():
                self.define(item.result, code.index(self.expr(item.value), item.result.dtype))
            case Load():
                self.define(item.result, code.load(*self.place(item)))
            case Store():
                buffer, indices, guards = self.place(item)
                value, scale = self.scalar(item.value), item.scale and self.scalar(item.scale)
                flags = item.ordered, item.unique
                code.store(Store(buffer, indices, value, item.combiner, guards, scale, *flags))
            case Check():
                code.check(
                    replace(item, value=self.expr(item.value), active=self.scalar(item.active))
                )
            case Block():
                self.splice(item)
            case For() if item.limit is None and (item.size <= 1 or self.unrolls(item)):
                for step in range(item.size):
                    self.indices[item.name] = Expr(step)
                    self.splice(item.body)
            case For():
                name, limit = fresh_name(), item.limit and self.expr(item.limit)
                self.indices[item.name] = ex.variable(name, item.size)
                body = self.nested(item, item.body, name)
                shared = {self.buffer(b): combiner for b, combiner in item.shared.items()}
                code.add(replace(item, name=name, limit=limit, body=body, shared=shared))
            case Repeat():  # Its counter keeps its name and range: users' loops are never copied.
                limit = self.expr(item.limit)
                code.add(replace(item, limit=limit, body=self.nested(item, item.body, item.name)))
            case When() | Branch():
                self._conditional(item)
            case Call():
                code.add(replace(item, indices=tuple(map(self.expr, item.indices))))
            case Reserve():
                code.add(replace(item, last=self.expr(item.last)))

    def _conditional(self, item: When | Branch) -> None:
        test = self.scalar(item.test)
        if isinstance(test, Constant):
            for block in blocks(item)[:1] if number(test) else blocks(item)[1:]:
                self.splice(block)
            return
        first, *others = (self.nested(item, block) for block in blocks(item))
        self.code.add(
            When(test, first, item.rare) if isinstance(item, When) else Branch(test, first, *others)
        )


def rewrite(item: Item, **options: Any) -> Block:
    code = Code()
    Rewriter(code, **options).emit(item)
    return sweep(code.block)


def sweep(block: Block) -> Block:
    """Drops unused values, and stores that nothing reads."""
    while True:
        read = set().union(*(_own_reads(item) for item in block.walk()))
        swept = _sweep(block, set(), read, set())
        if swept.length == block.length:
            return swept
        block = swept


def _own_reads(item: Item) -> frozenset[Buffer]:
    if isinstance(item, Repeat):
        return frozenset(filter(None, [item.go, *(b for pair in item.swaps for b in pair)]))
    return frozenset() if blocks(item) else summary(item).reads


def _sweep(block: Block, live: set[int], read: set[Buffer], local: set[Buffer]) -> Block:
    local.update(block.locals)
    kept: list[Item] = []
    overwritten: dict[Buffer, set[Indices]] = defaultdict(set)
    for item in reversed(block.items):
        if isinstance(item, Let | Index | Load):
            if item.result.name not in live:
                continue
        elif isinstance(item, Store):
            is_unread = item.buffer in local and item.buffer not in read
            if is_unread or item.indices in overwritten[item.buffer]:
                continue
            if not (item.guards or item.combiner):
                overwritten[item.buffer].add(item.indices)
        else:
            item = with_blocks(item, lambda inner: _sweep(inner, live, read, local))
            if isinstance(item, For | When) and not item.body.items:
                continue
        for buffer in summary(item).reads:
            overwritten.pop(buffer, None)
        live |= uses(item)
        kept.append(item)
    touched = set().union(*(part for item in kept for part in summary(item)))
    return Block(kept[::-1], [b for b in dict.fromkeys(block.locals) if b in touched])
