"""Finds the accumulations that a loop can keep in registers, and add to memory once at its end."""

from collections import defaultdict
from typing import NamedTuple

from indicial.schedule.loops import Buffer, For, Indices, Store, defined_in

MOST_ACCUMULATORS = 64


class Sum(NamedTuple):
    """One element that a loop accumulates to. `guards` are those that the loop doesn't change."""

    buffer: Buffer
    indices: Indices
    guards: Indices
    combiner: str


def accumulators(loop: For) -> dict[Sum, list[Store]]:
    stores = [x for x in loop.body.walk() if isinstance(x, Store)]
    reads, writes = loop.body.summary
    combiners = defaultdict(set)
    for store in stores:
        combiners[store.buffer].add(None if store.ordered else store.combiner)
    eligible = {b for b in writes - reads if len(combiners[b]) == 1 and None not in combiners[b]}
    if not eligible:
        return {}
    changing = defined_in(loop)
    found: dict[Sum, list[Store]] = defaultdict(list)
    for store in stores:
        if store.buffer in eligible and all(
            changing.isdisjoint(i.variables) for i in store.indices
        ):
            fixed = tuple(guard for guard in store.guards if changing.isdisjoint(guard.variables))
            # Of a unique store, only the guards tell which thread an element belongs to.
            if fixed == store.guards or not store.unique:
                found[Sum(store.buffer, store.indices, fixed, store.combiner or "")].append(store)
    return dict(list(found.items())[:MOST_ACCUMULATORS])
