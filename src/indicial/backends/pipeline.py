"""The passes between a traced program and a back end, and the options that choose among them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from indicial.ir.builder import rewritten
from indicial.ir.checker import check_pass, check_region
from indicial.ir.core import Node, Region, Value, bind, with_regions
from indicial.primitives.integers import overflows
from indicial.schedule.target import AnyTarget, Target
from indicial.transforms.log import Log
from indicial.transforms.loops.bulk import simplify_to_bulk
from indicial.transforms.loops.deferral import with_products_deferred
from indicial.transforms.pairs import as_real_pairs
from indicial.transforms.prune import without_rules
from indicial.transforms.simplify import simplify
from indicial.transforms.vectorise import vectorise


@dataclass(frozen=True)
class Options:
    simplify: bool = True
    fuse: bool = True  # Otherwise every operation is a loop nest of its own.
    threads: int | None = None  # None is whatever `set_num_threads` chose.
    parallel_work: int = Target.parallel_work  # The fewest operations that threads share.
    optimistic: bool = True  # See `schedule.optimism`.
    check: bool = False  # Validates the program after each pass.
    target: Target | None = None  # Stands in for the device's own, apart from the choices above.

    def applied_to(self, own: AnyTarget) -> AnyTarget:
        target = self.target or own
        assert isinstance(target, type(own)), "The target is for another kind of device."
        return replace(target, fuse=self.fuse, parallel_work=self.parallel_work)


def optimise(region: Region, options: Options, log: Log | None = None) -> Region:
    """An equal program, with no `build`, and no rules for derivatives."""
    passes: dict[str, Callable[[Region], Region]] = {
        "drop rules": without_rules,
        "vectorise": lambda program: vectorise(program, log),
        "simplify": lambda program: (
            simplify_to_bulk(program, log, rounds=2) if options.simplify else program
        ),
        "defer products": with_products_deferred if options.simplify else lambda program: program,
        "spell out overflows": _without_overflows,
    }
    for name, run in passes.items():
        before, region = region, run(region)
        if options.check:
            check_pass(name, before, region)
    return region


def for_machine(region: Region, options: Options, log: Log | None = None) -> Region:
    """The program as a back end takes it: optimised, and with no complex values."""
    region = optimise(region, options, log)
    if region.has_complex:  # Taking them apart leaves unused parts, and views of views.
        region = simplify(as_real_pairs(region), log, rounds=2)
        if options.check:
            check_region(region)
    return region


def _without_overflows(region: Region) -> Region:
    def apply(node: Node, operands: list[Value]) -> list[Value]:
        if node.primitive is overflows:
            a, b = operands
            return [overflows.spelt_out(a, b, **node.params)]
        return bind(node.primitive, operands, **with_regions(node.params, _without_overflows))

    return rewritten(region, "no overflows", apply) if overflows in region.primitives else region
