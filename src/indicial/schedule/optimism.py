"""Runs `mul0` and `div0` as `*` and `/` in a program that can start again if that goes wrong.

They differ only in the sign of a zero, and where the plain operation gives NaN, as for 0·∞. So a
value that follows from one is *doubtful*: it is right, or else NaN. Arithmetic passes a NaN on, so
the only tests are where one could be lost or seen: at a comparison, say, or a store to a result.
If a test fails, the call is made again by a program that was scheduled without this pass.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from indicial.index import expr as ex
from indicial.index import maps
from indicial.index.expr import Expr
from indicial.ir.types import is_float
from indicial.schedule.loops import (
    Block,
    Buffer,
    Call,
    Check,
    Constant,
    For,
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
    with_blocks,
)
from indicial.schedule.names import uses
from indicial.schedule.rewrite import sweep
from indicial.schedule.scalars import Code, is_zero, number, zero
from indicial.schedule.target import CpuTarget
from indicial.schedule.threads import flat_loops
from indicial.schedule.zeros import DOUBT, PLAIN, any_nan, keeps_nan

OFTEN = 8  # A result whose elements are stored more times than this is tested once, at the end.
_WITH_POLES = {"divide", "div0", "sqrt", "log", "log1p", "power", "power_log"}


def optimistic(block: Block, target: CpuTarget) -> Block:
    items = list(block.walk())
    lets = [x for x in items if type(x) is Let and is_float(x.result.dtype)]
    if not any(x.op in PLAIN for x in lets):
        return block
    repairs = (
        x for item in items if isinstance(item, When) and item.rare for x in item.body.walk()
    )
    plain = set(_seldom_needed(items, lets)).difference(repairs)
    operands = {b.name for x in items if isinstance(x, Call) for b in x.operands}
    # A buffer that shares its contents with one that is seen is seen too.
    aliases = (pair for x in items for pair in _aliases(x))
    stores = _stores(block)
    results = sorted(block.summary.writes, key=hash)
    tested_last = [b for b in results if stores[b] > OFTEN * b.size and b.length is None]
    seen = _reached(aliases, operands.union(b.name for b in results if b not in tested_last))
    flows = ((a, b) for a, b in _flows(items, keeps_nan) if b not in seen)
    doubtful = _reached(flows, (x.result.name for x in plain))

    def exposed(item: Item, code: Code) -> Iterator[Scalar]:
        """The doubtful values that must be right for this item."""
        if isinstance(item, Let) and not keeps_nan(item):
            yield from (x for x in item.args if isinstance(x, Register) and x.name in doubtful)
        elif isinstance(item, Store) and item.buffer.name in seen:
            for x in (item.value, item.scale):
                if isinstance(x, Register) and x.name in doubtful:
                    yield code.select(item.guards, x, zero(x.dtype))

    def visit(block: Block) -> Block:
        """One test serves a whole run of straight-line code."""
        code, untested = Code(), dict[Scalar, None]()

        def test() -> None:
            if untested:
                code.add(Check(ex.ONE, any_nan(code, untested), 0, 0, DOUBT))
            untested.clear()

        for item in block.items:
            if not isinstance(item, Let | LetIndex | Load | Store):
                test()
            if isinstance(item, Let) and item in plain:
                code.draft.items.append(replace(item, op=PLAIN[item.op]))
            else:
                code.draft.items.append(with_blocks(item, visit))
            untested.update(dict.fromkeys(exposed(item, code)))
        test()
        return block.holding(code.draft.items)

    scans = (loop for b in tested_last if b.name in doubtful for loop in _scan(b, target))
    return Block([visit(block), *scans])


def without_doubts(block: Block) -> Block:
    """Lowering leaves tests in any program, so that both kinds are scheduled alike."""

    def kept(block: Block) -> Block:
        return block.holding(with_blocks(x, kept) for x in block.items if not is_doubt(x))

    return sweep(kept(block)) if any(map(is_doubt, block.walk())) else block


def is_doubt(item: Item) -> bool:
    return isinstance(item, Check) and item.failure is DOUBT


def _stores(block: Block) -> Counter[Buffer]:
    """About how many elements it stores to each buffer."""
    counts = Counter[Buffer]()
    for item in block.items:
        if isinstance(item, Store):
            counts[item.buffer] += 1
        for inner in blocks(item):
            steps = item.size if isinstance(item, For) else 1
            steps = item.limit.constant if isinstance(item, Repeat) and not item.go else steps
            counts.update({buffer: n * max(steps, 1) for buffer, n in _stores(inner).items()})
    return counts


def _scan(buffer: Buffer, target: CpuTarget) -> list[For]:
    def test(code: Code, flat: Expr) -> None:
        value = code.load(buffer, maps.unravel(flat, buffer.shape))
        code.add(Check(ex.ONE, any_nan(code, [value]), 0, 0, DOUBT))

    return flat_loops(buffer, target.vector_bytes, test)


def _seldom_needed(items: list[Item], lets: list[Let]) -> Iterator[Let]:
    """All but those where a masked value meets one that may be at a pole. Those often do matter."""
    flows = list(_flows(items, lambda x: is_float(x.result.dtype)))
    poles = [x for x in lets if x.op in _WITH_POLES and not isinstance(x.args[-1], Constant)]
    quotients = {x.result for x in poles if x.op == "divide"}

    def is_mask(x: Let) -> bool:
        """One that stands in for a pole's own value, or that marks one with NaN, isn't."""
        others = [arm for arm in x.args[1:] if not is_zero(arm)]
        marks = any(isinstance(arm, Constant) and np.isnan(number(arm)) for arm in others)
        return x.op == "where" and len(others) < 2 and not marks and quotients.isdisjoint(others)

    masks = filter(is_mask, lets)
    masked, singular = (_reached(flows, (x.result.name for x in xs)) for xs in (masks, poles))
    for x in (x for x in lets if x.op in PLAIN):
        a, b = (getattr(arg, "name", None) for arg in x.args)
        is_over_pole = a in masked and (x.op == "div0" or b in singular)
        if not (is_over_pole or (b in masked and a in singular)):
            yield x


def _flows(items: list[Item], passes: Callable[[Let], bool]) -> Iterator[tuple[int, int]]:
    """The names of each register or buffer, and of one that its numbers go on to."""
    for item in items:
        if isinstance(item, Let):
            yield from ((name, item.result.name) for name in (uses(item) if passes(item) else ()))
        elif isinstance(item, Load):
            yield item.buffer.name, item.result.name
        elif isinstance(item, Store):
            stored = (x for x in (item.value, item.scale) if isinstance(x, Register))
            yield from ((x.name, item.buffer.name) for x in stored)
        else:
            yield from _aliases(item)


def _aliases(item: Item) -> list[tuple[int, int]]:
    pairs = item.swaps if isinstance(item, Repeat) else ()
    pairs = ((item.source, item.tape),) if isinstance(item, Reserve) and item.source else pairs
    return [(a.name, b.name) for pair in pairs for a, b in (pair, pair[::-1])]


def _reached(flows: Iterable[tuple[int, int]], starts: Iterable[int]) -> set[int]:
    onward = defaultdict(list)
    for source, target in flows:
        onward[source].append(target)
    found = set(starts)
    pending = list(found)
    while pending:
        pending += (new := {name for name in onward[pending.pop()] if name not in found})
        found |= new
    return found
