"""Programs as short, readable code."""

from collections.abc import Iterator, Sequence
from typing import Any

from indicial.index import expr as ex
from indicial.index.maps import IndexMap
from indicial.ir.builder import constant, literal
from indicial.ir.core import Node, Region, Value, type_of

_INFIX = {
    "add": "+", "subtract": "-", "multiply": "*", "divide": "/", "floor_divide": "//",
    "remainder": "%", "power": "**", "equal": "==", "not_equal": "!=", "less": "<",
    "less_equal": "<=", "bitwise_and": "&", "bitwise_or": "|",
}  # fmt: skip
_UNSHOWN = {"body", "branches", "failure", "grows", "run", "rule", "backward", "type", "types"}


class Printer:
    """Names each value on first sight, and keeps the name."""

    def __init__(self) -> None:
        self._names: dict[int, tuple[Value, str]] = {}

    def name(self, value: Value) -> str:
        if (scalar := literal(value)) is not None:
            return str(scalar)
        return self._names.setdefault(id(value), (value, f"v{len(self._names)}"))[1]

    def names(self, values: Sequence[Value]) -> str:
        return ", ".join(map(self.name, values))

    def declare(self, values: Sequence[Value]) -> str:
        return ", ".join(f"{self.name(v)}: {type_of(v)}" for v in values)

    def region(self, region: Region, title: str) -> Iterator[str]:
        yield f"def {title}({self.declare(region.inputs)}):"
        for node in region.nodes:
            if node.primitive is not constant:
                yield from (f"    {line}" for line in self.node(node))
        yield f"    return {self.names(region.outputs)}".rstrip()

    def node(self, node: Node) -> Iterator[str]:
        text = self._expression(node)
        yield f"{self.declare(node.outputs)} = {text}" if node.outputs else text
        titles = ("if_true", "if_false") if len(node.regions) == 2 else ("body",)
        for region, title in zip(node.regions, titles, strict=False):
            if id(region) in self._names:  # A shared region is written out once.
                yield f"    # the {title} above that takes {self.names(region.inputs)}"
                continue
            self._names[id(region)] = (region, title)  # type: ignore[assignment]
            yield from (f"    {line}" for line in self.region(region, title))

    def _expression(self, node: Node) -> str:
        name, inputs, params = node.primitive.name, node.inputs, node.params
        if name in _INFIX:
            return f" {_INFIX[name]} ".join(map(self.name, inputs))
        if "map" in params:
            arrays = {"gather": 1, "scatter": 2}.get(name, 0)
            parts = [*map(self.name, inputs[:arrays]), self._map(params["map"], inputs[arrays:])]
            parts += [repr(params["combiner"])] if "combiner" in params else []
            return f"{name}({', '.join(parts)})"
        options = [
            f"{k}={_show(v)}" for k, v in params.items() if k not in _UNSHOWN and v is not None
        ]
        return f"{name}({', '.join([*map(self.name, inputs), *options])})"

    def _map(self, map: IndexMap, operands: Sequence[Value]) -> str:
        def show(e: ex.Expr) -> str:
            return ex.show(e, operand=lambda k: self.name(operands[k]))

        axes = ", ".join(f"i{k}" for k in range(len(map.shape)))
        guards = " if " + " and ".join(show(g) for g in map.guards) if map.guards else ""
        return f"[{axes}] -> [{', '.join(show(e) for e in map.indices)}]{guards}"


def _show(value: Any) -> str:
    return repr(value) if isinstance(value, str) else str(value)


def show(region: Region, title: str = "program") -> str:
    return "\n".join(Printer().region(region, title))
