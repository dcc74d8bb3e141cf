"""The scheduler's steps, in order."""

from collections.abc import Sequence
from dataclasses import dataclass

from indicial.ir.core import Region
from indicial.schedule.fusion import Piece
from indicial.schedule.lanes import Planner, coalesce, unrolls_short
from indicial.schedule.loops import Block, Buffer, For, Item, Procedure
from indicial.schedule.lower import Context, Copy, Lowering
from indicial.schedule.nests import Arranger
from indicial.schedule.rewrite import rewrite
from indicial.schedule.target import Target
from indicial.schedule.threads import share_among_threads


@dataclass
class Schedule:
    main: Procedure
    copies: list[Copy]


def schedule(region: Region, target: Target, updated: Sequence[int] = ()) -> Schedule:
    """The region's last results are the final values of the `updated` inputs, written in place."""

    def arrange(pieces: list[Piece], temporaries: list[Buffer], scale: int) -> Block:
        nests = Arranger(target, scale).arrange(pieces, temporaries)
        block = Block([], nests.locals)
        for item in nests.items:
            block.items += plan_nest(item, block.locals)
        return block

    def plan_nest(nest: Item, temporaries: list[Buffer]) -> list[Item]:
        if not isinstance(nest, For):
            return [nest]
        block = rewrite(coalesce(nest), unrolls=unrolls_short)
        temporaries += block.locals
        items: list[Item] = []
        for item in block.items:
            if isinstance(item, For):
                planner = Planner(target, item)
                loops = [share_among_threads(loop, target) for loop in planner.plan()]
                temporaries += planner.copies.values()
                items += [
                    arrange([*planner.before], [], 0),
                    *loops,
                    arrange([*planner.after], [], 0),
                ]
            else:
                items.append(item)
        return items

    context = Context(arrange, target.fuse)
    inputs = [Buffer(type_) for type_ in region.input_types]
    results = [Buffer(t) for t in region.output_types[: len(region.outputs) - len(updated)]]
    body = Lowering(context, region, inputs, results + [inputs[k] for k in updated]).run()
    for procedure in context.procedures.values():
        procedure.body = rewrite(procedure.body)
    return Schedule(Procedure(inputs, results, rewrite(body)), context.copies)
