"""Makes `mul0` and `div0` cheap: multiply plainly, and do it again if a NaN comes out.

They differ from `*` and `/` only where those give NaN, as for 0·∞. A NaN survives a sum, so one
test can stand for many products. Each user of `any_nan` chooses how many: a tile of a matrix
product, an element of cuBLAS's result, a GPU thread's sums, a chain of arithmetic in a
recurrence, or in `optimism` a whole program.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, reduce
from typing import TypeGuard

import numpy as np

from indicial.errors import Location
from indicial.index.expr import ONE, Expr
from indicial.ir.types import BOOL, Type, is_float, widened
from indicial.primitives.checks import Failure
from indicial.schedule.accumulators import accumulators
from indicial.schedule.loops import (
    Block,
    Buffer,
    Check,
    Draft,
    For,
    Item,
    Let,
    LetIndex,
    Load,
    Register,
    Repeat,
    Scalar,
    Store,
    When,
    with_blocks,
    work,
)
from indicial.schedule.names import free_names, uses
from indicial.schedule.scalars import Code
from indicial.schedule.target import CpuTarget

DOUBT = Failure(FloatingPointError, "A NaN may be needless.", "", Location("", 0))
PLAIN = {"mul0": "multiply", "div0": "divide"}
_ARITHMETIC = {*PLAIN, *PLAIN.values(), "add", "subtract", "negative", "fma"}
_KEEP_NAN = {*_ARITHMETIC, "where", "seldom", "cast", "absolute", "maximum", "minimum", "sqrt"}
_KEEP_NAN |= {"exp", "expm1", "log", "log1p", "sin", "cos", "tanh"}


def keeps_nan(item: Let) -> bool:
    """Whether an operand that is NaN in place of its true value makes it NaN, or leaves it true."""
    return item.op in _KEEP_NAN and is_float(item.result.dtype)


def any_nan(code: Code, results: Iterable[Scalar]) -> Scalar:
    """Whether one of the results is NaN, or they are ∞ and -∞."""
    given = list(results)
    dtype = np.result_type(*(widened(x.dtype) for x in given))
    terms = (x if x.dtype == dtype else code.let("cast", [x], dtype) for x in given)
    return code.let("isnan", [reduce(lambda a, b: code.let("add", [a, b], dtype), terms)], BOOL)


@contextmanager
def redone_if_nan(code: Code, results: Iterable[Scalar], only_if: Expr = ONE) -> Iterator[Draft]:
    """What is written inside runs only if `any_nan` holds."""
    test = code.let("bitwise_and", [any_nan(code, results), code.index(only_if, BOOL)], BOOL)
    with code.nested(None) as again:
        yield again
    code.add(When(test, again.finished(), rare=True))


def with_plain_products(loop: For) -> For | None:
    """Of a loop that only sums. None if nothing changes, or if a NaN might not reach the sums."""
    sums = accumulators(loop)
    summed = {store for total in sums if total.combiner == "add" for store in sums[total]}
    doubtful: set[int] = set()  # The registers that may hold a needless NaN.
    for item in loop.body.walk():
        if isinstance(item, Let) and (item.op in PLAIN or uses(item) & doubtful):
            deciding = _deciding(item)
            if deciding is None or any(x.name in doubtful for x in deciding):
                return None
            doubtful.add(item.result.name)
        elif not (isinstance(item, Let | LetIndex | Load | Check | When) or item in summed):
            return None
    is_seen = any(uses(store) & doubtful for store in summed)
    return replace(loop, body=_plain(loop.body)) if is_seen else None


def _deciding(item: Let) -> list[Register] | None:
    """The operands that must be exact, or None if it might turn any one's NaN into a number."""
    if item.op == "where" and is_float(item.result.dtype):
        exact = item.args[:1]
    elif _is_arithmetic(item):
        exact = item.args[1:] if item.op in ("divide", "div0") else ()  # A zero's sign counts.
    else:
        return None
    return [x for x in exact if isinstance(x, Register)]


def _plain(block: Block) -> Block:
    return block.map(
        lambda x: (
            replace(x, op=PLAIN.get(x.op, x.op)) if isinstance(x, Let) else with_blocks(x, _plain)
        )
    )


def plain_recurrences(block: Block, target: CpuTarget) -> Block:
    """A short step waits for each result, and a predicted branch delays it less than a select."""

    def visit(block: Block, waits: bool) -> Block:
        items = [with_blocks(x, partial(visit, waits=waits_in(x, waits))) for x in block.items]
        visited = block.holding(items)
        return _in_chains(visited) if waits else visited

    def waits_in(item: Item, waits_outside: bool) -> bool:
        if isinstance(item, Repeat):
            return item.body.length <= target.short_step
        if isinstance(item, For):
            is_scalar = item.lanes == item.tasks == 1
            return waits_outside and is_scalar and work(item) < target.outlined_work
        return waits_outside

    return visit(block, False)


def _in_chains(block: Block) -> Block:
    """A product, and the arithmetic that follows from it, wait until something else needs them."""
    draft, chain = Draft([], [*block.locals]), dict[int, Let]()
    last_use = {name: k for k, item in enumerate(block.items) for name in free_names(item)}
    for position, item in enumerate(block.items):
        follows = not chain.keys().isdisjoint(free_names(item))
        link = item if _is_arithmetic(item) and (follows or item.op in PLAIN) else None
        if follows and link is None:
            needed = [x.result for name, x in chain.items() if last_use.get(name, -1) >= position]
            draft.splice(_plain_first(list(chain.values()), needed))
            chain.clear()
        if link is None:
            draft.items.append(item)
        else:
            chain[link.result.name] = link
    return draft.finished()


def _is_arithmetic(item: Item) -> TypeGuard[Let]:
    return isinstance(item, Let) and item.op in _ARITHMETIC and is_float(item.result.dtype)


def _plain_first(chain: list[Let], needed: list[Register]) -> Block:
    """A NaN anywhere in the chain reaches one of its ends, so only those are tested."""
    code, slots = Code(), {x: Buffer(Type(x.dtype, ())) for x in needed}

    def compute(ops: Mapping[str, str]) -> dict[Scalar, Scalar]:
        values: dict[Scalar, Scalar] = {}
        for x in chain:
            args = [values.get(arg, arg) for arg in x.args]
            values[x.result] = code.let(ops.get(x.op, x.op), args, x.result.dtype)
        for result, slot in slots.items():
            code.store(Store(slot, (), values[result]))
        return values

    plain, inner = compute(PLAIN), {arg for x in chain for arg in x.args}
    with redone_if_nan(code, [value for result, value in plain.items() if result not in inner]):
        compute({})
    loads = (Load(result, slot, ()) for result, slot in slots.items())
    return Block([*code.draft.items, *loads], [*slots.values()])
