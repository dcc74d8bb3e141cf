"""Replaces counters, registers and buffers in loop code. Nothing is folded, moved or renamed."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple, TypeVar, assert_never, cast

from indicial.index import bounds as bd
from indicial.index import expr as ex
from indicial.index import maps
from indicial.index.bounds import Bounds
from indicial.index.expr import Expr
from indicial.ir.types import BOOL
from indicial.schedule.loops import (
    Access,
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
    Repeat,
    Reserve,
    Scalar,
    Store,
    When,
    with_blocks,
)

AnyItem = TypeVar("AnyItem", bound=Item)


class Move(NamedTuple):
    """Where a buffer's elements go. Only loads and stores may use a buffer that moves."""

    to: Buffer
    reindex: Callable[[Indices], Indices] = lambda indices: indices


class Substitution:
    def __init__(
        self, indices: Mapping[int, Expr] | None = None, moves: Mapping[Buffer, Move] | None = None
    ) -> None:
        self.indices = dict(indices or {})  # By the name of a counter or an integer register.
        self.moves = dict(moves or {})
        self.scalars: dict[Scalar, Scalar] = {}

    def __call__(self, item: AnyItem) -> AnyItem:
        """The item, with everything inside it."""
        if isinstance(item, Block):
            return cast(AnyItem, Block(map(self, item.items), map(self.buffer, item.locals)))
        return cast(AnyItem, with_blocks(self.operands(item), self))

    def scalar(self, x: Scalar) -> Scalar:
        return self.scalars.get(x, x)

    def expr(self, e: Expr) -> Expr:
        return ex.substitute(e, self.indices) if e.terms else e

    def bounds(self, bounds: Bounds) -> Bounds:
        if not bounds:
            return bounds
        return tuple(gap for gap in map(self.expr, bounds) if gap.lo <= 0 and not gap.overflows)

    def buffer(self, buffer: Buffer) -> Buffer:
        return self.moves[buffer].to if buffer in self.moves else buffer

    def place(self, access: Access) -> tuple[Buffer, Indices, Indices]:
        """Its buffer, indices and guards."""
        indices = tuple(map(self.expr, access.indices))
        guards = maps.conjunction(map(self.expr, access.guards)) if access.guards else ()
        if move := self.moves.get(access.buffer):
            return move.to, move.reindex(indices), guards
        return access.buffer, indices, guards

    def operands(self, item: Item) -> Item:
        """The item with its own operands replaced, and its blocks left as they are."""
        match item:
            case Let():
                return Let(item.result, item.op, tuple(map(self.scalar, item.args)))
            case LetIndex():
                return LetIndex(item.result, self.expr(item.value))
            case Load():
                return Load(item.result, *self.place(item))
            case Store():
                buffer, indices, guards = self.place(item)
                value, scale = self.scalar(item.value), item.scale and self.scalar(item.scale)
                flags = item.ordered, item.unique
                bounds = self.bounds(item.needed), self.bounds(item.effective)
                return Store(buffer, indices, value, item.combiner, guards, scale, *flags, *bounds)
            case Check():
                tested, active = self.expr(item.value), self.scalar(item.active)
                return replace(
                    item, value=tested, active=active, effective=self.bounds(item.effective)
                )
            case For():
                start, limit = self.expr(item.start), item.limit and self.expr(item.limit)
                shared = self._shared(item.shared)
                is_same = start is item.start and limit is item.limit and shared == item.shared
                return item if is_same else replace(item, start=start, limit=limit, shared=shared)
            case Repeat():
                meeting = item.shared and self._shared(item.shared)
                return replace(item, limit=self.expr(item.limit), shared=meeting)
            case When() | Branch():
                return replace(item, test=self.scalar(item.test))
            case Call():
                length, tile = (e and self.expr(e) for e in (item.length, item.tile))
                indices, numbers = (tuple(map(self.expr, e)) for e in (item.indices, item.numbers))
                return replace(item, indices=indices, length=length, tile=tile, numbers=numbers)
            case Reserve():
                return replace(item, last=self.expr(item.last))
            case Block():
                return item
            case _:
                assert_never(item)

    def _shared(self, shared: Mapping[Buffer, str]) -> dict[Buffer, str]:
        return {self.buffer(buffer): combiner for buffer, combiner in shared.items()}


class Assuming(Substitution):
    """Settles conditions on a counter by facts about it.

    A store that is then outside its bounds gets a false guard, unless its buffer is `kept`.
    """

    def __init__(self, facts: Bounds, name: int, kept: frozenset[Buffer]) -> None:
        super().__init__()
        self.facts, self.name, self.kept = facts, name, kept
        self._decided: dict[Expr, Expr] = {}

    def expr(self, e: Expr) -> Expr:
        if e not in self._decided:
            self._decided[e] = bd.decided(e, self.facts, self.name)
        return self._decided[e]

    def operands(self, item: Item) -> Item:
        if isinstance(item, Store) and item.buffer not in self.kept:
            tests = (ex.less(0, gap) for gap in item.needed + item.effective)
            if ex.ZERO in map(self.expr, tests):
                return replace(item, guards=(ex.ZERO,))
        if isinstance(item, Check) and item.lo <= item.hi:
            passes = ex.within(item.value - item.lo, item.hi - item.lo + 1)
            if item.hi - item.lo < ex.INT_MAX and self.expr(passes) == ex.ONE:
                return replace(item, active=Constant(bytes(1), BOOL))
        return super().operands(item)
