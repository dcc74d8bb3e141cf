"""Lays out a temporary whose last axes are short with a longer axis last, to run in vectors."""

from indicial.index.maps import Shape
from indicial.ir.core import Node, Region, Var, type_of
from indicial.primitives.control import loop
from indicial.primitives.indexing import gather
from indicial.primitives.routine import Routine
from indicial.primitives.scatter import scatter
from indicial.transforms.analysis import readers


def memory_order(region: Region, value: Var) -> tuple[int, ...] | None:
    """Its axes from the outermost to the contiguous one, if C order isn't best."""
    dim = _vector_axis(value.shape)
    if dim is None or type_of(value).is_tape or not _is_read_along(region, value, dim):
        return None
    return (*(d for d in range(len(value.shape)) if d != dim), dim)


def _vector_axis(shape: Shape) -> int | None:
    last = next((size for size in reversed(shape) if size > 1), 0)
    if last >= 16 or last == 8:
        return None
    long = (d for d, size in enumerate(shape) if size >= 4 * last and (size > 32 or size % 8 == 0))
    return max(long, default=None)


def _is_read_along(region: Region, value: Var, dim: int) -> bool:
    """Whether every use of it, and of its later versions, can step through that axis."""
    pending = [value]
    while pending:
        for node, k in readers(region)[pending.pop()]:
            if node is None:
                continue
            if node.primitive is loop:
                body = node.params["body"]
                if not _is_read_along(body, body.inputs[k - 1], dim):
                    return False
                pending += node.outputs[k - 2 : k - 1]
            elif node.regions or isinstance(node.primitive, Routine):
                return False
            elif k == 0 and node.primitive in (gather, scatter):
                if not _steps_through(node, dim):
                    return False
                pending += node.outputs if node.primitive is scatter else ()
    return True


def _steps_through(node: Node, dim: int) -> bool:
    index = node.params["map"].indices[dim]
    return any(index.stride(axis) == 1 for axis in index.variables)
