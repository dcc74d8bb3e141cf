"""Runs a list of passes over the loop IR, checking after each if asked."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import TypeAlias

from indicial.schedule.checker import check_pass
from indicial.schedule.loops import Block, Call, Item, Procedure, with_blocks
from indicial.schedule.lower import Schedule

Pass: TypeAlias = Callable[[Block], Block]  # Is given the body of each procedure, callees first.


def run_passes(lowered: Schedule, passes: Mapping[str, Pass], *, check: bool) -> Schedule:
    main = lowered.main
    if check:
        check_pass("lower", main)
    calls = any(map(_calls_procedure, main.body.walk()))
    for name, run in passes.items():
        main = _in_each_procedure(main, run) if calls else replace(main, body=run(main.body))
        if check:
            check_pass(name, main)
    return lowered._replace(main=main)


def _in_each_procedure(main: Procedure, run: Pass) -> Procedure:
    @cache
    def changed(procedure: Procedure) -> Procedure:
        return replace(procedure, body=run(relinked(procedure.body)))

    def relinked(block: Block) -> Block:
        return block.map(relink) if any(map(_calls_procedure, block.walk())) else block

    def relink(item: Item) -> Item:
        if isinstance(item, Call) and _calls_procedure(item):
            return replace(item, target=changed(item.target))
        return with_blocks(item, relinked)

    return changed(main)


def _calls_procedure(item: Item) -> bool:
    """A leaf is written in its final form."""
    return isinstance(item, Call) and isinstance(item.target, Procedure) and not item.target.is_leaf
