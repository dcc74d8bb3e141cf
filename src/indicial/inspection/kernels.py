"""A schedule's kernels: its outermost loop nests, and its calls of library routines."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from indicial.errors import Location
from indicial.inspection.document import Field, Section, counted
from indicial.inspection.listing import Listing
from indicial.inspection.rules import place
from indicial.primitives.routine import Routine
from indicial.schedule.loops import Block, Buffer, Call, For, Item, Procedure, blocks, summary


@dataclass(frozen=True)
class Kernel:
    """It has several `parts` if its outermost loop was split, as into whole vectors and a tail."""

    title: str
    parts: Block

    @property
    def loops(self) -> list[For]:
        return [item for item in self.parts.walk() if isinstance(item, For)]

    @property
    def locations(self) -> list[Location]:
        return sorted({location for loop in self.loops for location in loop.locations})

    def section(self, listing: Listing) -> Section:
        def axes(loops: Iterable[For], how: str) -> list[str]:
            return [
                f"{listing.name(x.name)} in range({x.size}), " + how.format(loop=x) for x in loops
            ]

        def each(buffers: Iterable[Buffer]) -> list[str]:
            return [listing.declare([buffer]) for buffer in sorted(set(buffers), key=hash)]

        vectors = axes((x for x in self.loops if x.lanes > 1), "{loop.lanes} lanes")
        threads = axes((x for x in self.loops if x.tasks > 1), "{loop.tasks} threads")
        calls = (item.target for item in self.parts.walk() if isinstance(item, Call))
        held = (buffer for loop in self.loops for buffer in loop.body.locals if buffer.size > 1)
        fields = [
            Field("lines", quoted(self.locations) or ["none: it clears, copies or merges buffers"]),
            Field("calls", [target.name for target in calls if isinstance(target, Routine)]),
            Field("vector axis", vectors or ["none"]),
            Field("threads", threads or ["1"]),
            Field("reads", each(self.parts.summary.reads)),
            Field("writes", each(self.parts.summary.writes)),
            Field("own buffers", each(held)),
        ]
        note = "about " + counted(int(float(f"{self.parts.work:.2g}")), "operation")
        return Section(self.title, note, fields, is_open=True)


def quoted(locations: Iterable[Location]) -> list[str]:
    return [f"{place(location)}  {location.source}".rstrip() for location in locations]


def kernels_of(procedures: Sequence[Procedure]) -> list[Kernel]:
    nests = (nest for procedure in procedures for nest in _nests(procedure.body))
    groups = itertools.groupby(nests, _origin)
    return [Kernel(f"kernel {k}", Block(list(parts))) for k, (_, parts) in enumerate(groups, 1)]


def _nests(block: Block) -> Iterator[Item]:
    for item in block.items:
        if isinstance(item, For) or (isinstance(item, Call) and isinstance(item.target, Routine)):
            yield item
        else:
            for inner in blocks(item):
                yield from _nests(inner)


def _origin(nest: Item) -> object:
    """What the parts of one split loop have in common."""
    return (nest.locations, summary(nest)) if isinstance(nest, For) else nest
