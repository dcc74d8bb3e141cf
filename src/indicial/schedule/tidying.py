"""Fits a nest's loops to its addresses: splits some, merges others, and unrolls the shortest."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from indicial.index import expr as ex
from indicial.index.expr import Apply, Expr
from indicial.schedule.loops import Block, For, Item, LetIndex, Load, Store, fresh_name, map_nests
from indicial.schedule.names import uses
from indicial.schedule.ranges import bounds_on
from indicial.schedule.rewrite import rewrite
from indicial.schedule.substitution import Substitution
from indicial.schedule.target import Target

SHORT_LOOP = 4  # Steps. One with no more is unrolled.
LONG_ROW = 16  # One with so many makes up for any arithmetic that finds where it starts.


def tidy_nests(block: Block, target: Target) -> Block:
    return map_nests(block, lambda nest: tidied(Block([nest]), target))


def tidied(block: Block, target: Target) -> Block:
    return rewrite(block.map(_split).map(_coalesce), unrolls=partial(_is_short, target=target))


def _is_short(loop: For, target: Target) -> bool:
    inside = (x for x in loop.body.walk() if isinstance(x, For))
    if loop.size > SHORT_LOOP or loop.settled or any(x.settled for x in inside):
        return False
    room = 2 if loop.size == 2 else 1  # A Jacobian's two rows then lose their zeros.
    return unrolled_length(loop, SHORT_LOOP) <= room * target.unrolled_length


def unrolled_length(loop: For, most: int) -> int:
    inner = (unrolled_length(x, most) if isinstance(x, For) else 1 for x in loop.body.items)
    return sum(inner) * (loop.size if loop.size <= most else 4)


def _split(item: Item) -> Item:
    """A loop that its addresses take apart, as `x.T.ravel()` does, becomes one for each digit."""
    if not isinstance(item, For) or item.settled:
        return item
    if (size := _lowest_base(item)) is None:
        return replace(item, body=item.body.map(_split))
    return _split(in_strips([item], size))


def in_strips(nest: Sequence[For], width: int) -> For:
    """Of loops that each hold only the next. A strip of the first one's steps goes innermost."""
    (outer, *inside), strip, step = nest, fresh_name(), fresh_name()
    count = outer.size // width
    counter = ex.variable(strip, count) * width + ex.variable(step, width)
    body = rewrite(nest[-1].body, Substitution({outer.name: counter}))
    made = replace(outer, name=step, size=width, body=body)
    for loop in reversed([replace(outer, name=strip, size=count), *inside]):
        made = replace(loop, body=Block([made]))
    return made


def _lowest_base(loop: For) -> int | None:
    """The least divisor of its size by which its counter is divided, in an address with no row."""
    items = list(loop.body.walk())
    accesses = [x for x in items if isinstance(x, Load | Store)]
    rows = [x.name for x in items if isinstance(x, For) and x.size >= LONG_ROW]
    divisors = {
        atom.b.constant
        for address in (x.buffer.address(x.indices) for x in accesses)
        if address.stride(loop.name) is None and all(address.stride(row) != 1 for row in rows)
        for atom in address.atoms()
        if isinstance(atom, Apply) and atom.op in ("div", "mod") and atom.a.variable == loop.name
    }
    size = min((n for n in divisors if loop.size % n == 0), default=None)
    if size is None or any(gap.stride(loop.name) for x in accesses for gap in bounds_on(x)):
        return None  # A bound on the counter as a whole will end the loop early.
    return size


def _coalesce(item: Item) -> Item:
    """Merges a loop with the one loop inside it, where that leaves every address linear."""
    if not isinstance(item, For) or item.settled:
        return item
    outer = replace(item, body=item.body.map(_coalesce))
    if len(outer.body.items) != 1 or outer.body.locals or not isinstance(outer.body.items[0], For):
        return outer
    inner, name = outer.body.items[0], fresh_name()
    if inner.settled or inner.serial or outer.serial or inner.shared != outer.shared:
        return outer
    flat = ex.variable(name, outer.size * inner.size)
    counters = {outer.name: flat // inner.size, inner.name: flat % inner.size}

    def is_outer_bound(e: Expr) -> bool:
        """Whether it is at most a bound on the outer loop, which is then one on the merged loop."""
        if e.variables.isdisjoint(counters):
            return True
        atom = e.atom
        if not isinstance(atom, Apply) or atom.op != "less" or inner.name in e.variables:
            return False
        return len(e.variables) > 1 and atom.b.stride(outer.name) in (1, -1)

    for x in inner.body.walk():
        if isinstance(x, Load | Store):
            address = ex.substitute(x.buffer.address(x.indices), counters)
            tangled = address.stride(name) is None or not all(map(is_outer_bound, x.guards))
            tangled |= any(inner.name in gap.variables for gap in bounds_on(x))
        elif isinstance(x, LetIndex):
            tangled = not is_outer_bound(x.value)
        else:
            tangled = not uses(x).isdisjoint(counters)
        if tangled:
            return outer
    body = rewrite(inner.body, Substitution(counters))
    return replace(outer, name=name, size=outer.size * inner.size, body=body)
