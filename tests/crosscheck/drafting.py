"""What the writer of programs is built on: its choices, names and scopes."""

import itertools
import math
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

MOST_WORK = 700  # How often the innermost body may run.
_SCOPED = ("arrays", "tables", "floats", "integers")


class Named(NamedTuple):
    text: str
    shape: tuple[int, ...]


@dataclass
class Block:
    """What is in scope in one function's body, and the lines written so far."""

    arrays: list[Named]
    tables: list[Named]  # Arrays of integers.
    floats: list[str]
    integers: list[str] = field(default_factory=list)
    work: int = 1
    in_statement: bool = False
    lines: list[str] = field(default_factory=list)


class Draft:
    def __init__(self, draw):
        self.draw, self.names = draw, itertools.count()
        self.fuel = 2 + draw(11)  # How many compound forms are left.
        self.dtypes = self.choose(["f8"], ["f8"], ["f8"], ["f8", "f4"])
        self.length = self.choose(3, 1, 2, 5, 4, 17, 37, 70, 6 + draw(64))
        self.shape = self.choose((2, 3), (3, 3), (1, 4), (4, 1), (7, 6), (6, 19), (33, 3))
        arrays = [Named("x", (self.length,)), Named("m", self.shape)]
        self.block = Block(arrays, [Named("k", (6,)), Named("u", (5,))], ["s"])

    def choose(self, *options):
        return options[self.draw(len(options))]

    def recent(self, items):
        """One of the items, with the later ones likelier."""
        return items[-1 - min(self.draw(len(items)), self.draw(len(items)))]

    def form(self, simple, compound):
        if self.fuel <= 0:
            return self.choose(*simple)()
        chosen = self.choose(*simple, *compound)
        self.fuel -= chosen in compound
        return chosen()

    def size(self, work=1):
        room = MOST_WORK // (self.block.work * work)
        return max(min(self.choose(2, 3, 1, 4, 5, 3, 8, 17, 37, 6 + self.draw(65)), room), 1)

    def sizes(self):
        first, style = self.size(), self.draw(24)
        if style == 23 and self.block.work <= 8:
            return (2, *(self.choose(1, 1, 2) for _ in range(8)), 3)
        return (first, self.size(first)) if style % 3 == 2 else (first,)

    def dtype(self):
        return repr(self.choose(*self.dtypes))

    def name(self, prefix):
        return f"{prefix}{next(self.names)}"

    def let(self, text, prefix):
        name = self.name(prefix)
        self.block.lines.append(f"{name} = {text}")
        return name

    def let_array(self, text, shape):
        self.block.arrays.append(Named(self.let(text, "a"), tuple(shape)))
        return self.block.arrays[-1]

    @contextmanager
    def inside(self, repeats, **added):
        outer = self.block
        lists = {key: [*getattr(outer, key), *added.get(key, ())] for key in _SCOPED}
        self.block = replace(outer, **lists, work=outer.work * max(repeats, 1), lines=[])
        yield self.block
        self.block = outer

    def function(self, parameters, result, repeats=1, **added):
        """A lambda if it is one expression. Otherwise a `def` is written, and this is its name."""
        with self.inside(repeats, **added) as block:
            text = result()
        if not block.lines:
            return f"lambda {', '.join(parameters)}: {text}"
        name = self.name("body")
        lines = [*block.lines, f"return {text}"]
        self.block.lines += [f"def {name}({', '.join(parameters)}):", *(f"    {x}" for x in lines)]
        return name

    def of_indices(self, shape, result):
        names = [self.name("i") for _ in shape]
        return self.function(names, result, math.prod(shape), integers=names)
