"""The scheduler's steps, in order."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from indicial.ir.core import Region
from indicial.schedule.fusion import Piece
from indicial.schedule.lanes import Planner, coalesce, unrolls_short
from indicial.schedule.loops import Block, Buffer, For, Procedure, Store
from indicial.schedule.lower import Context
from indicial.schedule.masks import skip_masked
from indicial.schedule.nests import Arranger
from indicial.schedule.placement import Copy
from indicial.schedule.powers import running_powers
from indicial.schedule.recompute import is_oversized
from indicial.schedule.rewrite import rewrite
from indicial.schedule.target import Target
from indicial.schedule.threads import share_among_threads


@dataclass
class Schedule:
    main: Procedure
    copies: list[Copy]


def schedule(region: Region, target: Target, updated: Sequence[int] = ()) -> Schedule:
    """The region's last results are the final values of the `updated` inputs, written in place."""
    context = Context(partial(_in_vectors, target), target.fuse)
    main = context.procedure(region, updated)
    for procedure in (main, *context.procedures.values()):
        procedure.body = share_among_threads(rewrite(procedure.body), target)
    return Schedule(main, context.copies)


def _in_vectors(
    target: Target, pieces: Sequence[Piece], temporaries: Sequence[Buffer] = (), scale: int = 0
) -> Block:
    """Fuses the pieces into nests, and chooses each nest's vector loops."""
    nests = Arranger(target, scale).arrange(pieces, temporaries)
    block = Block([], nests.locals)
    # Winners are found by equality, perhaps among values that are computed a second time.
    must_round_alike = any(is_oversized(buffer, scale) for buffer in temporaries) and any(
        isinstance(item, Store) and item.combiner in ("maximum", "minimum") for item in nests.walk()
    )
    for nest in nests.items:
        if not isinstance(nest, For):
            block.items.append(nest)
            continue
        tidied = rewrite(coalesce(nest), unrolls=unrolls_short)
        block.locals += tidied.locals
        for item in tidied.items:
            if not isinstance(item, For):
                block.items.append(item)
                continue
            planner = Planner(target, item if must_round_alike else running_powers(item))
            loops = [skip_masked(x) if isinstance(x, For) else x for x in planner.plan()]
            before, after = (_in_vectors(target, part) for part in (planner.before, planner.after))
            block.locals += planner.copies.values()
            block.items += [before, *loops, after]
    return block
