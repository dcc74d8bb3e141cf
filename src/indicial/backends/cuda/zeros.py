"""Makes a gradient's zeros cheap, in a loop of straight-line code that only sums.

Steps whose terms are all zero are skipped. And `mul0` differs from a plain product only where that
is NaN, so the loop first runs with plain products, and runs again only if a sum comes out NaN.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from indicial.ir.types import BOOL, is_float
from indicial.schedule.accumulators import accumulators
from indicial.schedule.loops import (
    Block,
    Check,
    Constant,
    For,
    Item,
    Let,
    Register,
    Scalar,
    Store,
    When,
    blocks,
    defines,
    uses,
    work,
)
from indicial.schedule.scalars import fuse_multiply_adds, number

WORTH_SKIPPING = 8  # Operations.
Outcome: TypeAlias = tuple[Register, bool]  # A test, and how it came out.

_PLAIN = {"mul0": "multiply", "div0": "divide"}
# For each operation, the operands from which a NaN reaches the result if the operand counts at all.
_PASSES_NAN = {
    **dict.fromkeys(["add", "subtract", "negative", "multiply", "mul0", "fma"], (0, 1, 2)),
    **dict.fromkeys(["divide", "div0"], (0,)),
    "where": (1, 2),
}


def attempts(loop: For) -> list[For]:
    """The loop, after a quicker one that is right unless a sum is NaN, if there is such a one."""
    items = loop.body.items
    stores = [item for item in items if isinstance(item, Store)]
    only_sums = {x.combiner for x in stores} == {"add"} and not loop.body.locals
    if not only_sums or any(map(blocks, items)) or frozenset.intersection(*loop.body.summary):
        return [loop]
    outcome = _vanishing(items)
    in_registers = sum(map(len, accumulators(loop).values())) == len(stores)
    quick = _with_plain_products(items) if in_registers else None
    return [
        replace(loop, body=Block(_skipping(version, outcome)))
        for version in filter(None, [quick, items])
    ]


def _vanishing(items: Sequence[Item]) -> Outcome | None:
    """An outcome that makes every term zero."""
    found: dict[Scalar, set[Outcome]] = {}

    def outcomes(x: Scalar) -> set[Outcome]:
        return found.get(x, set())

    for item in items:
        match item:
            case Let(op="where", args=(Register() as test, *sides)):
                zeros = (
                    k for k, x in enumerate(sides) if isinstance(x, Constant) and not number(x)
                )
                found[item.result] = {(test, k == 0) for k in zeros}
            case Let(op="mul0", args=(a, b)):
                found[item.result] = outcomes(a) | outcomes(b)
            case Let(op="multiply", args=(a, b)) if _is_finite(a) or _is_finite(b):
                found[item.result] = outcomes(a) | outcomes(b)
            case Let(op="negative" | "div0" | "cast"):
                found[item.result] = outcomes(item.args[0])
            case Let(op="add" | "subtract", args=(a, b)):
                found[item.result] = outcomes(a) & outcomes(b)
    terms = (set() if x.scale else outcomes(x.value) for x in items if isinstance(x, Store))
    return min(set.intersection(*terms), key=lambda x: (x[0].name, x[1]), default=None)


def _is_finite(x: Scalar) -> bool:
    return isinstance(x, Constant) and bool(np.isfinite(number(x)))


def _skipping(items: list[Item], outcome: Outcome | None) -> list[Item]:
    """Only the checks, and what they and the test need, run in every step."""
    if outcome is None:
        return items
    test, skips_if = outcome
    needed = {test.name}
    always: list[Item] = []
    rest: list[Item] = []
    for item in reversed(items):
        if isinstance(item, Check) or defines(item) in needed:
            needed |= uses(item)
            always.insert(0, item)
        else:
            rest.insert(0, item)
    if sum(map(work, rest)) < WORTH_SKIPPING:
        return items
    if skips_if:
        always.append(Let(opposite := Register(BOOL), "invert", (test,)))
        test = opposite
    return [*always, When(test, Block(rest))]


def _with_plain_products(items: Sequence[Item]) -> list[Item] | None:
    """None if there is nothing to change, or if a NaN might be lost on its way to the sums."""
    doubtful: set[int] = set()
    before: list[Item] = []
    after: list[Item] = []
    fused: list[Item] = []
    for item in items:
        if isinstance(item, Let) and (item.op in _PLAIN or uses(item) & doubtful):
            passing = _PASSES_NAN.get(item.op, ()) if is_float(item.result.dtype) else ()
            others = (x for k, x in enumerate(item.args) if k not in passing)
            if not passing or any(isinstance(x, Register) and x.name in doubtful for x in others):
                return None
            doubtful.add(item.result.name)
            after.append(replace(item, op=_PLAIN.get(item.op, item.op)))
        elif not isinstance(item, Store):
            before.append(item)
        else:
            (fused if item.scale else after).append(item)
    return before + fuse_multiply_adds(after) + fused if doubtful else None
