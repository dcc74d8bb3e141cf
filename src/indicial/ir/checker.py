"""Validates a program's scopes and types, so that a faulty pass is named at once."""

from indicial.ir.core import Region, Var, type_of
from indicial.ir.printer import Printer


class IllFormedError(AssertionError):
    """A pass of the compiler made a program that breaks the IR's rules."""


def check_region(region: Region, seen: set[Region] | None = None) -> None:
    seen = set() if seen is None else seen
    if region in seen:
        return
    seen.add(region)
    defined: set[Var] = set()

    def define(variables: tuple[Var, ...]) -> None:
        if not defined.isdisjoint(variables) or len(set(variables)) < len(variables):
            raise IllFormedError("a variable is defined twice")
        defined.update(variables)

    define(region.inputs)
    for node in region.nodes:
        try:
            if not defined.issuperset(node.inputs):
                raise TypeError("an operand is out of scope")
            types = node.primitive.infer([type_of(v) for v in node.inputs], **node.params)
            if types != [type_of(v) for v in node.outputs]:
                raise TypeError(f"its results should be {', '.join(map(str, types))}")
        except TypeError as fault:
            raise IllFormedError(f"`{next(Printer().node(node))}`: {fault}") from None
        for inner in node.regions:
            check_region(inner, seen)
        define(node.outputs)
    if not defined.issuperset(region.outputs):
        raise IllFormedError("a result is out of scope")


def check_pass(name: str, before: Region, after: Region) -> None:
    """Blames the pass if its program is ill-formed, or has another signature."""
    try:
        check_region(after)
        for old, new in (
            (before.input_types, after.input_types),
            (before.output_types, after.output_types),
        ):
            if old != new:
                was, now = (", ".join(map(str, types)) for types in (old, new))
                raise IllFormedError(f"it changed ({was}) to ({now})")
    except IllFormedError as fault:
        raise IllFormedError(f"The pass `{name}` broke the program: {fault}") from None
