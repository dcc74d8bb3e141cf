"""Whole-tape operations, as loops over rows, so that tapes need no rules of their own."""

from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np

from indicial.ir.core import Value, Var, type_of
from indicial.ir.types import INT64, UNBOUNDED, Type
from indicial.primitives import elementwise as el
from indicial.primitives import indexing
from indicial.primitives.control import COUNTER, loop
from indicial.primitives.scatter import put


def row(tape: Value, position: Value) -> Value:
    return indexing.take(tape, position, tape.shape.index(UNBOUNDED))


def fill(tape: Value, start: Value | int, count: Value, make: Callable[[Value], Value]) -> Value:
    """Writes `make(k)` to row `start + k`, for each k below `count`."""

    def step(k: Value, carries: list[Value]) -> list[Value]:
        axis = tape.shape.index(UNBOUNDED)
        return [np.array(True), put(carries[0], el.add(k, start), make(k), "place", axis)]

    return loop(count, True, [tape], step)[0]


def is_blank(value: Value) -> bool:
    return isinstance(value, Var) and bool(value.node and value.node.primitive is indexing.empty)


def rowwise(function: Callable[..., Value], values: Sequence[Value], result: Type) -> Value:
    """Applies an elementwise or broadcasting function to arrays, or row by row to tapes."""
    if not result.is_tape:
        return function(*values)
    blank = indexing.empty(result)
    if all(map(is_blank, values)):
        return blank
    count = reduce(el.maximum, map(indexing.length, values))
    return fill(blank, 0, count, lambda k: function(*(row(tape, k) for tape in values)))


def add(a: Value, b: Value) -> Value:
    return rowwise(el.add, [a, b], type_of(a))


class Recorder:
    """Keeps values from each step of a loop, in extra carries.

    An inner loop's tape is appended to one long tape, with its start and length on two more.
    """

    def __init__(self, types: Sequence[Type], trips: int | None) -> None:
        self.types, self.rows = types, UNBOUNDED if trips is None else trips

    def blank(self) -> list[Value]:
        carries: list[Value] = []
        for type_ in self.types:
            if type_.is_tape:
                places = indexing.empty(COUNTER.batched(self.rows))
                carries += [indexing.empty(type_), np.zeros((), INT64), places, places]
            else:
                carries.append(indexing.empty(type_.batched(self.rows)))
        return carries

    def write(self, carries: Sequence[Value], t: Value, values: Sequence[Value]) -> list[Value]:
        remaining, written = iter(carries), []
        for value in values:
            if type_of(value).is_tape:
                tape, start, starts, lengths = (next(remaining) for _ in range(4))
                length = indexing.length(value)
                written += [
                    fill(tape, start, length, partial(row, value)),
                    el.add(start, length),
                    put(starts, t, start, "place"),
                    put(lengths, t, length, "place"),
                ]
            else:
                written.append(put(next(remaining), t, value, "place"))
        return written

    def read(self, carries: Sequence[Value], t: Value) -> list[Value]:
        remaining, values = iter(carries), []
        for type_ in self.types:
            if type_.is_tape:
                tape, _, starts, lengths = (next(remaining) for _ in range(4))
                values.append(_section(tape, indexing.take(starts, t), indexing.take(lengths, t)))
            else:
                values.append(indexing.take(next(remaining), t))
        return values


def _section(tape: Value, start: Value, length: Value) -> Value:
    blank = indexing.empty(type_of(tape))
    return fill(blank, 0, length, lambda k: row(tape, el.add(start, k)))
