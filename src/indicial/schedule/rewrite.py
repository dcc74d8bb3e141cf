"""Re-emits loop code through `Code`, which folds it. Unrolls loops, and drops what is dead."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace

from indicial.index.expr import Expr
from indicial.schedule.loops import (
    Block,
    Branch,
    Buffer,
    Call,
    Check,
    Constant,
    For,
    Indices,
    Item,
    Let,
    LetIndex,
    Load,
    Register,
    Repeat,
    Reserve,
    Scalar,
    Store,
    When,
    blocks,
    summary,
    with_blocks,
)
from indicial.schedule.names import uses
from indicial.schedule.scalars import Code, number
from indicial.schedule.substitution import Substitution

_READERS = frozenset((Repeat, Call, Reserve))  # What reads buffers by itself, besides a load.


def _never(loop: For) -> bool:
    return False


class Rewriter:
    """Every register of the copy is new, and is added to the substitution. Counters stay."""

    def __init__(
        self,
        code: Code,
        substitution: Substitution | None = None,
        unrolls: Callable[[For], bool] = _never,
    ) -> None:
        self.code, self.substitution, self.unrolls = code, substitution or Substitution(), unrolls

    def define(self, old: Register, new: Scalar) -> None:
        self.substitution.scalars[old] = new
        if old.dtype.kind in "biu":
            self.substitution.indices[old.name] = self.code.as_index(new)

    def splice(self, block: Block) -> None:
        """Emits the block's instructions, and hands its locals to the open block."""
        self.code.draft.locals += map(self.substitution.buffer, block.locals)
        for item in block.items:
            self.emit(item)

    def emit(self, item: Item) -> None:
        code, counters = self.code, self.substitution.indices
        match new := self.substitution.operands(item):
            case Let():
                self.define(new.result, code.let(new.op, new.args, new.result.dtype))
            case LetIndex():
                self.define(new.result, code.index(new.value, new.result.dtype))
            case Load():
                self.define(new.result, code.load(new.buffer, new.indices, new.guards))
            case Store():
                code.store(new)
            case Check():
                code.check(new)
            case Block():
                self.splice(new)
            case For() if new.limit is None and (new.size <= 1 or self.unrolls(new)):
                for step in range(new.size):
                    counters[new.name] = Expr(step)
                    self.splice(new.body)
            case For() | Repeat():
                counters.pop(new.name, None)  # Another piece of it may have been unrolled.
                code.add(replace(new, body=self._loop_body(new)))
            case When(test=Constant() as test) | Branch(test=Constant() as test):
                for block in blocks(new)[:1] if number(test) else blocks(new)[1:]:
                    self.splice(block)
            case _:
                code.add(with_blocks(new, self._nested))

    def _loop_body(self, loop: For | Repeat) -> Block:
        inner = (block for item in loop.body.walk() for block in blocks(item))
        written = summary(loop).writes.union(loop.body.locals, *(block.locals for block in inner))
        return self._nested(loop.body, frozenset(map(self.substitution.buffer, written)), loop.name)

    def _nested(
        self, block: Block, written: frozenset[Buffer] | None = None, counter: int | None = None
    ) -> Block:
        with self.code.nested(written, counter) as draft:
            self.splice(block)
        return draft.finished()


def rewrite(
    item: Item, substitution: Substitution | None = None, unrolls: Callable[[For], bool] = _never
) -> Block:
    code = Code()
    Rewriter(code, substitution, unrolls).emit(item)
    return sweep(code.finished())


def sweep(block: Block) -> Block:
    """Drops unused values, and stores that nothing reads."""
    while True:
        read = Counter([x.buffer for x in block.walk() if type(x) is Load])
        read.update(b for x in block.walk() if type(x) in _READERS for b in _own_reads(x))
        block = _sweep(block, set(), read, set(), stored := set[Buffer]())
        if all(read[buffer] for buffer in stored):  # Or else one's last load went after its store.
            return block


def _own_reads(item: Item) -> frozenset[Buffer]:
    if isinstance(item, Repeat):
        return frozenset(filter(None, [item.go, *(b for pair in item.swaps for b in pair)]))
    return summary(item).reads


def _sweep(
    block: Block, live: set[int], read: Counter[Buffer], local: set[Buffer], stored: set[Buffer]
) -> Block:
    """Adds to `stored` each local buffer of which it keeps a store."""
    local.update(block.locals)
    kept: list[Item] = []
    overwritten: dict[Buffer, set[Indices]] = defaultdict(set)
    for item in reversed(block.items):
        if isinstance(item, (Let, LetIndex, Load)):
            if item.result.name not in live:
                if isinstance(item, Load):  # So that a chain of buffers goes in one sweep.
                    read[item.buffer] -= 1
                continue
        elif isinstance(item, Store):
            is_unread = item.buffer in local and not read[item.buffer]
            if is_unread or item.indices in overwritten[item.buffer]:
                continue
            if item.buffer in local:
                stored.add(item.buffer)
            if not (item.guards or item.combiner):
                overwritten[item.buffer].add(item.indices)
        else:
            item = with_blocks(item, lambda inner: _sweep(inner, live, read, local, stored))
            if isinstance(item, For | When) and not item.body.items:
                continue
        for buffer in summary(item).reads:
            overwritten.pop(buffer, None)
        live |= uses(item)
        kept.append(item)
    swept = Block(kept[::-1])
    if not block.locals:
        return block.holding(swept.items)
    touched = swept.summary.reads | swept.summary.writes
    return Block(swept.items, [b for b in dict.fromkeys(block.locals) if b in touched])
