"""The passes from a bulk program to loops for a CPU, in order."""

from collections.abc import Mapping, Sequence
from functools import partial

from indicial.ir.core import Region
from indicial.schedule.crossing import cross_in_strips
from indicial.schedule.interleaving import interleave_steps
from indicial.schedule.lanes import choose_lanes
from indicial.schedule.lower import Schedule, lower
from indicial.schedule.masks import skip_masked_work
from indicial.schedule.narrowing import assume_limits, narrow_loops
from indicial.schedule.optimism import optimistic, without_doubts
from indicial.schedule.passes import Pass, run_passes
from indicial.schedule.powers import running_powers
from indicial.schedule.recurrences import hand_on_in_registers
from indicial.schedule.rewrite import rewrite
from indicial.schedule.seldom import defer_seldom_work
from indicial.schedule.selects import select_without_branching
from indicial.schedule.target import CpuTarget
from indicial.schedule.threads import share_among_threads
from indicial.schedule.tidying import tidy_nests
from indicial.schedule.tiles import CpuArranger
from indicial.schedule.zeros import plain_recurrences


def schedule(
    region: Region,
    target: CpuTarget,
    updated: Sequence[int] = (),
    rows: Mapping[int, int] | None = None,
    *,
    check: bool = False,
) -> Schedule:
    """See `lower` for `updated` and `rows`."""
    passes: dict[str, Pass] = {
        "assume limits": assume_limits,
        "tidy nests": partial(tidy_nests, target=target),
        "cross in strips": partial(cross_in_strips, target=target),
        "running powers": partial(running_powers, target=target),
        "choose lanes": partial(choose_lanes, target=target),
        "narrow loops": partial(narrow_loops, target=target),
        "defer seldom work": defer_seldom_work,
        "skip masked work": partial(skip_masked_work, target=target),
        "fold and hoist": rewrite,
        "interleave steps": partial(interleave_steps, target=target),
        "select without branching": partial(select_without_branching, target=target),
        "share among threads": partial(share_among_threads, target=target),
        "hand on in registers": partial(hand_on_in_registers, target=target),
        # Late, so that no sum's order depends on which it is.
        "optimism": partial(optimistic, target=target) if target.is_optimistic else without_doubts,
        "plain products in recurrences": partial(plain_recurrences, target=target),
    }
    return run_passes(lower(region, CpuArranger(target), updated, rows), passes, check=check)
