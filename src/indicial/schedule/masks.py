"""Skips work that would only add zeros, where a mask shows that in every lane.

That makes the reverse of a minimum sparse: only its winners have a cotangent. A mask that compares
indices is better served by `narrowing`, which has run already.
"""

from collections import defaultdict
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from indicial.ir.types import BOOL, HALVES
from indicial.schedule.loops import (
    Block,
    Buffer,
    Call,
    Check,
    Constant,
    For,
    Item,
    Let,
    Load,
    Register,
    Scalar,
    Store,
    When,
    blocks,
    map_nests,
    summary,
    work,
)
from indicial.schedule.names import defines, free_names
from indicial.schedule.scalars import Code, is_zero, number, zero
from indicial.schedule.target import Target

MOST_TESTS, MOST_MASKS = 3, 8  # In one mask, and of one sum.


class Test(NamedTuple):
    """Whether a register is true, or if it is a number, isn't 0."""

    register: Register
    holds: bool


Mask = frozenset[Test]  # It holds if any of them does.
Masks = frozenset[Mask]


def _only_if(register: Register, holds: bool) -> Masks:
    return frozenset([frozenset([Test(register, holds)])])


def _of_sum(a: Masks, b: Masks) -> Masks:
    """Those that they share, or failing that, unions of one of each."""
    unions = (x | y for x in a for y in b if len(x | y) <= MOST_TESTS)
    return a & b or frozenset(sorted(unions, key=_in_order)[:MOST_MASKS])


def _in_order(mask: Mask) -> list[tuple[int, bool]]:
    return sorted((test.register.name, test.holds) for test in mask)


def skip_masked_work(block: Block, target: Target) -> Block:
    return map_nests(block, lambda nest: Block([skip_masked(nest, target)]))


def skip_masked(nest: For, target: Target) -> For:
    skipper = _Skipper(nest, target.skipped_work)
    return skipper.loop(nest) if any(skipper.masks.values()) else nest


class _Skipper:
    def __init__(self, nest: For, least_work: int) -> None:
        self.least_work = least_work
        self.masks: dict[Scalar, Masks] = defaultdict(frozenset)  # A value is 0 unless all hold.
        sparse: set[Buffer] = set()  # What a masked value was stored in is worth testing for 0.
        for item in nest.body.walk():
            if isinstance(item, Let):
                self.masks[item.result] = self._of_result(item)
            elif isinstance(item, Store) and not item.combiner and self.masks[item.value]:
                sparse.add(item.buffer)
            elif (
                isinstance(item, Load) and item.buffer in sparse and item.buffer.dtype not in HALVES
            ):
                self.masks[item.result] = _only_if(item.result, True)

    def _of_result(self, item: Let) -> Masks:
        masks, (a, *others) = self.masks, item.args
        match item.op, others:
            case "where", [b, c] if isinstance(a, Register) and (is_zero(b) or is_zero(c)):
                return masks[b] | masks[c] | _only_if(a, is_zero(c))
            case "cast", _ if isinstance(a, Register) and a.dtype == BOOL:
                return _only_if(a, True)
            case "cast" | "negative" | "div0", _:
                return masks[a]
            case "mul0", [b]:
                return masks[a] | masks[b]
            case "multiply", [b]:
                return self._of_product(a, b)
            case "add" | "subtract", [b] if is_zero(a) or is_zero(b):
                return masks[a] | masks[b]
            case "add" | "subtract", [b]:
                return _of_sum(masks[a], masks[b])
            case "fma", [b, c]:
                return self._of_product(a, b) & masks[c]
            case "where", [b, c]:
                return masks[b] & masks[c]
        return frozenset()

    def _of_product(self, a: Scalar, b: Scalar) -> Masks:
        for x, factor in ((a, b), (b, a)):
            if isinstance(factor, Constant) and np.isfinite(number(factor)):
                return self.masks[x]
        return self.masks[a] & self.masks[b]

    def _of_effects(self, item: Item, unseen: frozenset[Buffer]) -> Masks | None:
        """The masks without which it changes only `unseen` buffers, or None if it never does."""
        if isinstance(item, Store) and item.buffer not in unseen:
            if item.combiner != "add":
                return frozenset()
            return (
                self._of_product(item.value, item.scale) if item.scale else self.masks[item.value]
            )
        if isinstance(item, Check | Call):
            return frozenset()
        inner = (self._of_effects(x, unseen.union(b.locals)) for b in blocks(item) for x in b.items)
        found = [masks for masks in inner if masks is not None]
        return frozenset.intersection(*found) if found else None

    def loop(self, loop: For) -> For:
        is_edge = loop.expected == loop.lanes > 1  # The one step of which a part is masked.
        body = loop.body if is_edge else self.block(loop.body, loop.lanes)
        return loop if body is loop.body else replace(loop, body=body)

    def block(self, block: Block, lanes: int) -> Block:
        items = [self.loop(x) if isinstance(x, For) else x for x in block.items]
        effects = [self._of_effects(item, frozenset(block.locals)) for item in items]
        own = set(map(defines, items))
        visible = own | free_names(block) if any(effects) else own
        options = {mask for masks in effects for mask in masks or () if own & _names(mask)}
        ordered = sorted((mask for mask in options if _names(mask) <= visible), key=_in_order)
        choices = [(mask, _needed_only_under(mask, items, effects)) for mask in ordered[:8]]
        for mask, moved in sorted(choices, key=lambda choice: -sum(map(work, choice[1])))[:1]:
            if sum(map(work, moved)) * min(max(lanes // 4, 1), 2) >= self.least_work:
                code = Code()
                test = _tested(code, mask)
                items = [item for item in items if item not in moved]
                items += [*code.draft.items, When(test, Block(moved))]
        return block.holding(items)


def _names(mask: Mask) -> set[int]:
    return {test.register.name for test in mask}


def _tested(code: Code, mask: Mask) -> Scalar:
    tests: list[Scalar] = []
    for register, holds in sorted(mask, key=lambda test: (test.register.name, test.holds)):
        test: Scalar = register
        if register.dtype != BOOL:
            test = code.let("not_equal", [register, zero(register.dtype)], BOOL)
        tests.append(test if holds else code.let("invert", [test], BOOL))
    return reduce(lambda a, b: code.let("bitwise_or", [a, b], BOOL), tests)


def _needed_only_under(
    mask: Mask, items: list[Item], effects: list[Masks | None]
) -> dict[Item, None]:
    """The items that can move to the end of their block, and be skipped there."""
    moved: list[Item] = []
    names, read, written = _names(mask), set[Buffer](), set[Buffer]()
    for item, masks in zip(reversed(items), reversed(effects), strict=True):
        reads, writes = summary(item)
        is_free = read.isdisjoint(writes) and written.isdisjoint(reads | writes)
        if is_free and defines(item) not in names and (masks is None or mask in masks):
            moved.append(item)
        else:
            names |= free_names(item)
            read |= reads
            written |= writes
    return dict.fromkeys(reversed(moved))
