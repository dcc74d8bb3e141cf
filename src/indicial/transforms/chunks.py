"""Runs a vectorised body on a chunk of its lanes at a time.

The scheduler can't fuse through a loop or a library call. Chunks keep what those make from being
stored whole, and keep a loop's carries in cache. They are independent, so threads share them, and
each runs only as long as its own longest lane. Reverse mode goes forward and back chunk by chunk.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from indicial.index import expr as ex
from indicial.index import maps
from indicial.ir.builder import stage_closed
from indicial.ir.core import Node, Region, Value, pick, state, type_of
from indicial.primitives import indexing
from indicial.primitives.control import call, custom, is_true, loop
from indicial.primitives.elementwise import COSTS
from indicial.primitives.reduction import contract
from indicial.primitives.routine import Routine
from indicial.primitives.scatter import put, scatter
from indicial.transforms.analysis import carries_in_place
from indicial.transforms.simplify import simplify

Batched = Callable[[Value, Sequence[Value]], list[Value]]  # Given indices, or just one.


def in_chunks(whole: Region, size: int, batched: Batched) -> Region:
    """`whole` applies `batched` to all `size` indices. It is returned if it is best left so."""
    lanes = chunk_size(whole, size)
    if lanes >= size:
        return whole

    def step(args: Sequence[Value], t: Value, results: list[Value]) -> list[Value]:
        if lanes == 1:
            pairs = zip(results, batched(t, args), strict=True)
            return [np.array(True), *(put(result, t, row, "place") for result, row in pairs)]
        start = indexing.read(0, t) * lanes
        first = ex.minimum(start, ex.Expr(size - lanes))  # The last chunk may overlap.
        parts = batched(indexing.iota((lanes,), first + maps.axes((lanes,))[0], [t]), args)
        written: list[Value] = [np.array(True)]
        for result, part in zip(results, parts, strict=True):
            new = indexing.gather(part, indexing.window(part.shape, 0, start - first, lanes), [t])
            place = indexing.window(result.shape, 0, start, lanes)
            written.append(scatter(result, new, place, [t], "place"))
        return written

    def chunked(*args: Value) -> list[Value]:
        blanks = [indexing.empty(type_) for type_ in whole.output_types]
        return loop(-(-size // lanes), True, blanks, partial(step, args))

    return stage_closed(chunked, whole.inputs)


def chunk_size(whole: Region, size: int) -> int:
    """How many of the `size` lanes that `whole` works on are best run at a time."""
    lanes, held, carried = size, _held_bytes(whole), _carried_bytes(whole)
    tuning = state.tuning
    if any(type_.is_tape for type_ in whole.output_types):
        return size
    has_small_chunks = tuning.chunk_bytes < tuning.held_bytes  # As on a CPU, and not on a GPU.
    if size >= tuning.fewest_ragged and has_small_chunks and _walks_ragged_rows(whole):
        return 1
    if carried >= 2 * tuning.chunk_bytes:
        lanes = size * tuning.chunk_bytes // carried
        if lanes < tuning.product_lanes and contract in simplify(whole, rounds=1).primitives:
            lanes = tuning.product_lanes if size >= 2 * tuning.product_lanes else size
    ends = (type_of(v).nbytes for v in (*whole.inputs, *whole.outputs))
    if held > max(tuning.held_bytes, tuning.chunk_bytes, 4 * max(ends, default=0)):
        lanes = min(lanes, size * max(tuning.held_bytes // 8, tuning.chunk_bytes) // held)
    return in_whole_vectors(lanes, size)


def in_whole_vectors(lanes: int, size: int) -> int:
    """More than half of `lanes`, in whole vectors of 8, dividing `size` if any such number does.

    With room for 50 lanes, 1000 run in chunks of 40. Nothing suitable divides 1001, so those run
    in chunks of a power of two, 32, of which the last overlaps the one before.
    """
    if lanes >= size or lanes < 16:
        return max(lanes, 1)
    whole_vectors = range(lanes // 8 * 8, lanes // 2, -8)
    power_of_two = 1 << (lanes.bit_length() - 1)
    return next((n for n in whole_vectors if size % n == 0), power_of_two)


def _walks_ragged_rows(whole: Region) -> bool:
    """Whether each lane has a loop of its own length, which does little but look values up.

    For example, each row of a sparse product adds `data[k] * x[column[k]]` over its own `k`.
    Side by side, all rows would wait for the longest, and vectors wouldn't speed up the look-ups.
    So such lanes are better run one at a time.
    """

    def bodies(region: Region) -> list[Region]:
        loops = (node.params["body"] for node in region.nodes if node.primitive is loop)
        return [body for body in loops if not is_true(body.outputs[0])]

    def is_indirect(node: Node) -> bool:
        return node.primitive is indexing.gather and any(x.shape for x in node.inputs[1:])

    return bool(bodies(whole)) and any(
        any(map(is_indirect, body.nodes)) and not any(p.name in COSTS for p in body.primitives)
        for body in bodies(simplify(whole, rounds=1))
    )


def holds_results(node: Node) -> bool:
    """Whether nothing can be fused through the node."""
    has_regions = bool(node.regions) and node.primitive is not custom
    return has_regions or isinstance(node.primitive, Routine)


def _held_bytes(region: Region) -> int:
    """The largest array that a node with a region or a library call makes."""
    sizes = [0]
    for node in region.nodes:
        if holds_results(node):
            sizes += [type_of(v).nbytes for v in node.outputs if not type_of(v).is_tape]
        sizes += map(_held_bytes, node.regions if node.primitive is not call else ())
    return max(sizes)


def _carried_bytes(region: Region) -> int:
    """The most that a loop replaces at each step."""
    sizes = [0]
    for node in region.nodes:
        if node.primitive is loop:
            replaced = [not flag for flag in carries_in_place(node.params["body"])]
            types = map(type_of, pick(node.outputs, replaced))
            sizes.append(sum(type_.nbytes for type_ in types if not type_.is_tape))
        sizes += map(_carried_bytes, node.regions if node.primitive is not call else ())
    return max(sizes)
