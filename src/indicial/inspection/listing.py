"""The loop IR as short code that reads like Python."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence

from indicial.index import expr as ex
from indicial.ir.printer import INFIX
from indicial.schedule.loops import (
    ANY_SIZE,
    Block,
    Branch,
    Buffer,
    Call,
    Check,
    Constant,
    For,
    Item,
    Let,
    LetIndex,
    Load,
    Procedure,
    Register,
    Repeat,
    Reserve,
    Scalar,
    Store,
    When,
)
from indicial.schedule.names import uses
from indicial.schedule.optimism import is_doubt
from indicial.schedule.scalars import number

FOLDED_WIDTH = 44  # A longer expression gets a name, even if it is used once.
_ASSIGNMENTS = {None: "=", "add": "+=", "multiply": "*="}


def procedures_of(main: Procedure) -> list[Procedure]:
    """`main`, and then each procedure that it can reach."""
    found = [main]
    for procedure in found:
        calls = (item.target for item in procedure.body.walk() if isinstance(item, Call))
        found += dict.fromkeys(p for p in calls if isinstance(p, Procedure) and p not in found)
    return found


class Listing:
    """Names everything on first sight. A value that is used once is written where it is used."""

    def __init__(self, main: Procedure) -> None:
        self.procedures = procedures_of(main)
        self._names: dict[Hashable, str] = {main: "main"}
        self._counts: Counter[str] = Counter()
        self._folded: dict[int, tuple[str, bool]] = {}  # Its text, and whether that is infix.
        items = [item for procedure in self.procedures for item in procedure.body.walk()]
        self._uses = Counter(name for item in items for name in _each_use(item))
        for procedure in self.procedures:
            for prefix, buffers in (("in", procedure.operands), ("out", procedure.results)):
                for buffer in buffers:
                    self.name(buffer, prefix)

    def name(self, thing: Buffer | Procedure | int, prefix: str = "t") -> str:
        if thing not in self._names:
            self._names[thing] = f"{prefix}{self._counts[prefix]}"
            self._counts[prefix] += 1
        return self._names[thing]

    def declare(self, buffers: Iterable[Buffer]) -> str:
        text = ", ".join(f"{self.name(buffer)}: {buffer.type}" for buffer in buffers)
        return text.replace(f"[{ANY_SIZE}]", "[...]")

    def lines(self, titles: dict[Item, str]) -> list[str]:
        """Every procedure. An instruction that has a title gets it as a comment above it."""
        lines = []
        for procedure in self.procedures:
            given = [self.declare(procedure.operands)]
            given += (self.name(x.name, "n") for x in procedure.numbers)
            head = f"def {self.name(procedure, 'function')}({', '.join(given)})"
            lines += [f"{head}:", *(f"    {self.declare([x])}" for x in procedure.results)]
            lines += self._indented(procedure.body, titles)
            lines.append(f"    return {', '.join(map(self.name, procedure.results))}".rstrip())
        return lines

    def _indented(self, block: Block, titles: dict[Item, str]) -> list[str]:
        return [f"    {line}" for line in self._block(block, titles)] or ["    pass"]

    def _block(self, block: Block, titles: dict[Item, str]) -> Iterator[str]:
        for buffer in block.locals:
            by_rows = list(buffer.order) == sorted(buffer.order)
            yield self.declare([buffer]) + ("" if by_rows else f"  # axes in order {buffer.order}")
        foldable = self._foldable(block)
        for item in block.items:
            if item in titles:
                yield f"# {titles[item]}"
            if isinstance(item, Let | LetIndex | Load):
                text, is_infix = self._value(item)
                if item.result.name in foldable and len(text) <= FOLDED_WIDTH:
                    self._folded[item.result.name] = text, is_infix
                else:
                    yield f"{self.name(item.result.name, 'v')} = {text}"
            else:
                yield from self._statement(item, titles)

    def _foldable(self, block: Block) -> set[int]:
        """The registers whose one use comes before anything is written."""
        found: set[int] = set()
        waiting: set[int] = set()
        for item in block.items:
            found |= waiting & uses(item)
            if not isinstance(item, Let | LetIndex | Load):
                waiting = set()
            elif self._uses[item.result.name] == 1:
                waiting.add(item.result.name)
        return found

    def _register(self, name: int, *, nested: bool = True) -> str:
        text, is_infix = self._folded.get(name) or (self.name(name, "v"), False)
        return f"({text})" if is_infix and nested else text

    def _scalar(self, x: Scalar, *, nested: bool = False) -> str:
        return str(number(x)) if isinstance(x, Constant) else self._register(x.name, nested=nested)

    def _index(self, e: ex.Expr) -> str:
        return ex.show(e, self._register)

    def _element(self, buffer: Buffer, indices: Sequence[ex.Expr]) -> str:
        place = ", ".join(map(self._index, indices))
        return self.name(buffer) + (f"[{place}]" if place else "")

    def _all(self, guards: Sequence[ex.Expr]) -> str:
        return " and ".join(map(self._index, guards))

    def _value(self, item: Let | LetIndex | Load) -> tuple[str, bool]:
        if isinstance(item, LetIndex):
            return self._index(item.value), item.value.atom is None
        if isinstance(item, Load):
            text = self._element(item.buffer, item.indices)
            return (
                (f"{text} if {self._all(item.guards)} else 0", True)
                if item.guards
                else (text, False)
            )
        if item.op in INFIX:
            return f" {INFIX[item.op]} ".join(self._scalar(x, nested=True) for x in item.args), True
        function = item.result.dtype.name if item.op == "cast" else item.op
        return f"{function}({', '.join(map(self._scalar, item.args))})", False

    def _statement(self, item: Item, titles: dict[Item, str]) -> Iterator[str]:
        match item:
            case Store():
                yield self._store(item)
            case Check() if is_doubt(item):
                yield f"if {self._scalar(item.active)}: start_again_carefully()"
            case Check():
                test = f"check({item.lo} <= {self._index(item.value)} <= {item.hi})"
                always = isinstance(item.active, Constant)
                yield test if always else f"if {self._scalar(item.active)}: {test}"
            case Block():
                yield from self._block(item, titles)
            case For():
                stop = item.size if item.limit is None else self._index(item.limit)
                start = "" if item.start == ex.ZERO else f"{self._index(item.start)}, "
                ways = [f"{item.lanes} lanes"] * (item.lanes > 1)
                ways += [f"{item.tasks} threads"] * (item.tasks > 1)
                comment = f"  # {', '.join(ways)}" if ways else ""
                yield f"for {self.name(item.name, 'i')} in range({start}{stop}):{comment}"
                yield from self._indented(item.body, titles)
            case When():
                yield f"if any({self._scalar(item.test)}):" + "  # rare" * item.rare
                yield from self._indented(item.body, titles)
            case Branch():
                yield f"if {self._scalar(item.test)}:"
                yield from self._indented(item.if_true, titles)
                yield "else:"
                yield from self._indented(item.if_false, titles)
            case Repeat():
                yield from self._repeat(item, titles)
            case Call(target=target):
                is_own = isinstance(target, Procedure)
                name = (
                    self.name(target, "function") if isinstance(target, Procedure) else target.name
                )
                results, operands = (
                    ", ".join(
                        self._element(buffer, () if is_own else item.indices) for buffer in part
                    )
                    for part in (item.results, item.operands)
                )
                operands += "".join(f", {self._index(e)}" for e in item.numbers)
                operands += f", tile={self._index(item.tile)}" if item.tile else ""
                yield f"{results} = {name}({operands})" if results else f"{name}({operands})"
            case Reserve():
                source = f", copy_of={self.name(item.source)}" if item.source else ""
                yield f"grow({self.name(item.tape)}, rows={self._index(item.last + 1)}{source})"

    def _store(self, item: Store) -> str:
        factors = [item.value] if item.scale is None else [item.value, item.scale]
        value = " * ".join(self._scalar(x, nested=len(factors) > 1) for x in factors)
        sign = _ASSIGNMENTS.get(item.combiner, f"{item.combiner}=")
        text = f"{self._element(item.buffer, item.indices)} {sign} {value}"
        return f"if {self._all(item.guards)}: {text}" if item.guards else text

    def _repeat(self, item: Repeat, titles: dict[Item, str]) -> Iterator[str]:
        endless = item.limit.lo == ex.INT_MAX
        steps = "count()" if endless else f"range({self._index(item.limit)})"
        yield f"for {self.name(item.name, 'step')} in {steps}:"
        if item.go is not None:
            yield f"    if not {self.name(item.go)}: break"
        yield from self._indented(item.body, titles)
        if item.swaps:
            sides = (item.rotation.keys(), item.rotation.values())
            yield "    {} = {}".format(*(", ".join(map(self.name, side)) for side in sides))


def _each_use(item: Item) -> Iterable[int]:
    if isinstance(item, Let):
        return [x.name for x in item.args if isinstance(x, Register)]
    twice = isinstance(item, Store) and item.value is item.scale
    return [*uses(item)] * (1 + twice)
