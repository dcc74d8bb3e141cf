"""Turns `x ** j`, in an inner loop over j, into a running product."""

from dataclasses import replace

from indicial.ir.types import Type, is_float
from indicial.schedule.loops import (
    Block,
    Buffer,
    For,
    Index,
    Item,
    Let,
    Load,
    Register,
    Store,
    defined_in,
)
from indicial.schedule.scalars import constant

LONGEST_RUN = 512  # Each step rounds once more.
FEWEST_RUNS = 8  # The loop becomes serial, so those around it must fill the vectors.


def running_powers(nest: For, runs: int = 1) -> For:
    block = Block([], list(nest.body.locals))
    for item in nest.body.items:
        if isinstance(item, For) and not item.settled:
            item = running_powers(item, runs * nest.size)
            if runs * nest.size >= FEWEST_RUNS and item.size <= LONGEST_RUN:
                item = _reduced(item, block)
        block.items.append(item)
    return replace(nest, body=block)


def _reduced(loop: For, before: Block) -> For:
    """Adds what starts the products to the block `before` the loop."""
    starts: dict[object, int] = {}  # Of the registers that count up with the loop.
    items: list[Item] = []
    count = len(before.locals)
    for item in loop.body.items:
        match item:
            case Index(result, value) if (first := value - loop.counter).is_constant:
                starts[result] = first.constant
            case Let(result, "cast", (x,)) if x in starts and is_float(result.dtype):
                starts[result] = starts[x]
            case Let(result, "power", (Register() as base, x)) if starts.get(x) in (0, 1):
                if is_float(result.dtype) and base.name not in defined_in(loop):
                    before.locals.append(power := Buffer(Type(result.dtype, ())))
                    before.items.append(
                        Store(power, (), base if starts[x] else constant(1, x.dtype))
                    )
                    following = Register(result.dtype)
                    items += [Load(result, power, ()), Let(following, "multiply", (result, base))]
                    item = Store(power, (), following)
        items.append(item)
    if len(before.locals) == count:
        return loop
    return replace(loop, body=Block(items, loop.body.locals), serial=True)
