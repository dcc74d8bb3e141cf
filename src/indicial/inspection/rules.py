"""The rules that fired, each with the code before it and after it."""

import itertools
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from indicial.errors import Location
from indicial.inspection.document import Field, Section, counted
from indicial.ir.builder import constant
from indicial.ir.core import Node, Var
from indicial.ir.printer import Printer
from indicial.transforms.log import Rewrite

LONGEST_EXCERPT = 24  # Lines. The rules nested in a longer one show the rest of it.


def each_rule(rewrites: Sequence[Rewrite]) -> Iterator[str]:
    for rewrite in rewrites:
        yield rewrite.rule
        yield from each_rule(rewrite.nested)


def place(location: Location) -> str:
    label = f", in {location.label}" if location.label else ""
    return f"{os.path.basename(location.file)}:{location.line}{label}"


def rules_section(title: str, rewrites: Sequence[Rewrite]) -> Section:
    counts = Counter(each_rule(rewrites))
    tally = [f"{count:>5} × {rule}" for rule, count in counts.most_common()]
    children = [_section(rewrite, Printer()) for rewrite in rewrites]
    return Section(title, counted(counts.total(), "rewrite"), [Field("", tally)], children)


def _section(rewrite: Rewrite, printer: Printer) -> Section:
    """Nested rules share a printer, so that a value has one name in all of them."""
    before = _excerpt(printer, [*_seen_through(rewrite), rewrite.before])
    after = _excerpt(printer, rewrite.after)
    made = rewrite.after[-1].outputs if after else ()
    if list(map(id, made)) != list(map(id, rewrite.results)) or not after:
        after.append(printer.names(rewrite.results) or "pass")
    fields = [Field("before", before), Field("after", after)]
    nested = [_section(inner, printer) for inner in rewrite.nested]
    return Section(rewrite.rule, place(rewrite.before.location), fields, nested)


def _seen_through(rewrite: Rewrite) -> list[Node]:
    """The makers of its operands that the rule looked into, which are part of its pattern."""
    values = [*rewrite.results, *(v for node in rewrite.after for v in node.inputs)]
    used = {v for v in values if isinstance(v, Var)}
    replaced = (v.node for v in rewrite.before.inputs if v not in used and v.node is not None)
    return [node for node in dict.fromkeys(replaced) if used.intersection(node.inputs)]


def _excerpt(printer: Printer, nodes: Iterable[Node]) -> list[str]:
    lines = (
        line for node in nodes if node.primitive is not constant for line in printer.node(node)
    )
    shown = list(itertools.islice(lines, LONGEST_EXCERPT))
    return shown if next(lines, None) is None else [*shown, "…"]
