"""Draws whole programs, as source text that runs under Indicial and under `plain_loops` alike.

Every choice is `draw(n)`, a number below n, and 0 is always the simplest, so that shrinking the
numbers shrinks the program. Floats are compared only with odd constants, so that rounding decides
nothing.
"""

import math
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from crosscheck.drafting import MOST_WORK, Draft, Named


class Case(NamedTuple):
    """`source` defines `f(x, m, s, k, u)`, for `x` of size `size` and `m` of shape `shape`."""

    source: str
    size: int
    shape: tuple[int, int]
    dtype: str

    def arguments(self):
        random = np.random.default_rng(self.size)
        x, m = random.uniform(-1, 1, self.size), random.uniform(-1, 1, self.shape)
        k = random.integers(-self.size, self.size, 6, np.int32)
        u = random.integers(0, self.size, 5, np.uint8)
        return x, m.astype(self.dtype), 0.7, k, u

    def __repr__(self):
        return f'Case("""\n{self.source}""", {self.size}, {self.shape}, {self.dtype!r})'


class Writer(Draft):
    def case(self):
        results = [
            self.choose(self.array, self.array, self.let_real)() for _ in range(1 + self.draw(2))
        ]
        texts = [result.text for result in results] + [self.integer()] * (self.draw(5) == 4)
        lines = [*self.block.lines, f"return {', '.join(texts)},"]
        source = "def f(x, m, s, k, u):\n" + "".join(f"    {line}\n" for line in lines)
        return Case(source, self.length, self.shape, self.dtypes[-1])

    # Integers and conditions.

    def integer(self, depth=2):
        def index():
            return self.recent(self.block.integers) if self.block.integers else constant()

        def constant():
            return str(self.choose(1, 0, 2, 3, -1, 7))

        def data():
            table = self.recent(self.block.tables)
            read = f"{table.text}[{self.index(table.shape[0], depth - 1)}]"
            return f"ix.cast({read}, 'i8')" if table.text == "u" else read

        def arithmetic():
            template = self.choose(
                "({} + {})", "({} - {})", "({} * {})", "ix.minimum({}, {})", "({} // (abs({}) + 1))"
            )
            return template.format(self.integer(depth - 1), self.integer(depth - 1))

        def by_constant():
            sign, constant = self.choose("//", "%", "*"), self.choose(2, 3, 4, -2, 6, -3)
            return f"({self.integer(depth - 1)} {sign} {constant})"

        def choice():
            return f"ix.where({self.test()}, {self.integer(depth - 1)}, {self.integer(depth - 1)})"

        def winner():
            array = self.recent(self.block.arrays[:2])  # The arguments, whose elements all differ.
            shape = (self.size(),)
            return f"ix.argmax({self.of_indices(shape, lambda: self.read(array))}, {shape})"

        def table():
            shape = (self.size(),)
            body = self.of_indices(shape, lambda: f"ix.cast({self.integer()} % 9, 'i8')")
            self.block.tables.append(Named(self.let(f"ix.build({body}, {shape})", "t"), shape))
            return data()

        if depth <= 0:
            return self.choose(index, index, index, constant)()
        simple = [index, index, index, constant, data, arithmetic, by_constant] * 3
        return self.form(simple, [choice, winner, table])

    def index(self, size, depth=2):
        """An index into an axis. Very rarely it may be out of range."""
        text, style = self.integer(depth), self.draw(60)
        if style == 59:
            return text
        return f"{text} % {size}" + (f" - {1 + style % size}" if style % 6 == 5 else "")

    def key(self, shape):
        return ", ".join(self.index(size) for size in shape)

    def test(self):
        def on_integers():
            return f"({self.integer(1)} {self.choose('<', '==', '>=', '!=')} {self.integer(1)})"

        def on_data():
            return f"({self.read()} > {self.choose(0.137, -0.291)})"

        def on_value():
            return f"({self.typed(self.dtype())} < 0.371)"

        def both():
            return f"({self.test()} {self.choose('&', '|')} {self.test()})"

        def exists():
            shape = (self.size(),)
            return f"ix.any({self.of_indices(shape, self.test)}, {shape})"

        return self.form([on_integers, on_data] * 2, [on_value, both, exists])

    # Floats.

    def read(self, array=None):
        array = array or self.recent(self.block.arrays)
        return f"{array.text}[{self.key(array.shape)}]"

    def let_real(self):
        self.block.floats.append(self.let(self.real(), "v"))
        return Named(self.block.floats[-1], ())

    def typed(self, dtype):
        return f"ix.cast({self.real()}, {dtype})"

    def real(self):
        def variable():
            return self.recent(self.block.floats)

        def counted():
            return f"({self.integer(1)} % 5 * 0.25 + {self.read()})"

        def filled():
            array = self.recent(self.block.arrays)
            key = "".join(f"{self.integer()}, " for _ in array.shape)
            return f"ix.get({array.text}, ({key}), {self.choose(0, 0.5)})"

        def unary():
            return self.choose(*_UNARY).format(self.real())

        def binary():
            return self.choose(*_BINARY).format(self.real(), self.real())

        def shared():
            name = self.let_real().text
            return f"({name} * ix.cos({name}) + {self.real()})"

        def of_new_array():
            return self.read(self.array())

        def choice():
            return f"ix.where({self.test()}, {self.real()}, {self.real()})"

        def branch():
            dtype = self.dtype()
            branches = [self.function([], lambda: self.typed(dtype)) for _ in range(2)]
            return f"ix.cond({self.test()}, {', '.join(branches)})"

        def guarded_read():
            array, at = self.block.arrays[0], self.let(self.integer(), "j")
            test = f"({at} >= 0) & ({at} < {array.shape[0]})"
            return f"ix.cond({test}, lambda: ix.sqrt(x[{at}] + 1.5), lambda: ix.cast(s, 'f8'))"

        def poisoned():
            """What isn't chosen is NaN or infinite, and so are its slopes."""
            if self.draw(2):
                v = self.let_real().text
                return f"ix.where({v} > 0.137, ix.sqrt({v}) * ix.log({v}), {self.real()})"
            i, j = (self.let(self.index(self.length), "j") for _ in range(2))
            gap = f"((x[{i}] - x[{j}]) ** 2 + ({i} - {j}) % {self.length})"
            term = self.choose("{1} / {0}", "{1} * {0} ** -3", "{1} / ix.sqrt({0})")
            same = f"({i} - {j}) % {self.length} == 0"
            return f"ix.where({same}, 0.0, {term.format(gap, self.typed(repr('f8')))})"

        def triangular():
            size = min(self.size(), math.isqrt(MOST_WORK // self.block.work) or 1)

            def masked():
                i, j = self.block.integers[-2:]
                sign, offset = self.choose("<", ">=", "!=", "=="), self.choose("", " + 1", " - 2")
                return f"ix.where({i} {sign} {j}{offset}, {self.real()}, 0.0)"

            shape = (size, size + self.choose(0, 0, 1))
            return f"(ix.sum({self.of_indices(shape, masked)}, {shape}) / {size * size})"

        def of_nothing():
            if self.draw(2):
                array = self.recent(self.block.arrays)
                return self.choose(
                    "ix.sin({0}[:0] * {1}).sum()", "ix.get({0}.reshape(-1)[:0] * {1}, 0, 0.5)"
                ).format(array.text, self.real())
            shape = self.choose((0,), (3, 0), (0, 3))
            body = self.of_indices(shape, self.real)
            return f"ix.cast(ix.{self.choose('sum', 'prod')}({body}, {shape}), 'f8')"

        simple = [self.read, variable, self.read, counted, filled]
        compound = [unary, binary, binary, binary, shared, of_new_array, choice, branch]
        compound += [guarded_read, self.reduction, self.reduction, self.scalar_loop, self.call]
        compound += [triangular, of_nothing, poisoned]
        return self.form(simple, compound)

    def reduction(self):
        kind = self.choose("sum", "sum", "max", "min", "prod", "inferred", "logsumexp")
        shape = self.sizes()
        if kind == "inferred" and self.length * self.block.work <= MOST_WORK:
            i = self.name("i")
            body = self.function(
                [i], lambda: f"x[{i}] * {self.real()}", self.length, integers=[f"({i} + 0)"]
            )
            return f"(ix.sum({body}, ix.inferred({self.length})) / {self.length})"
        if kind == "prod":
            body = self.of_indices(shape, lambda: f"1 + 0.2 * ix.sin({self.real()})")
            return f"ix.tanh(0.5 * ix.prod({body}, {shape}))"
        if kind == "logsumexp":
            body = self.of_indices(shape, lambda: self.typed(self.dtype()))
            return f"ix.sin(ix.logsumexp({body}, {shape}))"
        if kind in ("max", "min"):
            return f"ix.{kind}({self.of_indices(shape, self.real)}, {shape})"
        return f"(ix.sum({self.of_indices(shape, self.real)}, {shape}) / {math.prod(shape)})"

    def call(self):
        transform, argument = self.choose("jit", "checkpoint"), self.name("v")
        dtype = self.dtype()
        body = self.function([argument], lambda: self.typed(dtype), floats=[argument])
        return f"ix.{transform}({body})({self.typed(dtype)})"

    # Loops.

    def loop(self, first, step, **carried):
        """A `fori_loop` or a `while_loop`, whose one carry is named in `carried`."""
        ((carry,),) = carried.values()
        carry, t, most = getattr(carry, "text", carry), self.name("t"), min(self.size(), 5)
        trips = self.choose(lambda: str(most), lambda: f"{self.integer()} % {most + 1}")()
        if self.draw(3) < 2:
            start = self.choose(lambda: "0", lambda: self.let(self.integer(1), "j"))()
            body = self.function([t, carry], step, most, integers=[t], **carried)
            return f"ix.fori_loop({start}, {start} + {trips}, {body}, {first})"

        def advanced():
            self.block.lines.append(f"{t}, {carry} = state")
            return f"({t} + 1, {step()})"

        body, limit = (
            self.function(["state"], advanced, most, integers=[t], **carried),
            self.let(trips, "j"),
        )
        small = self.choose("", " & (state[1] < 0.613)") if "floats" in carried else ""
        return f"ix.while_loop(lambda state: (state[0] < {limit}){small}, {body}, (0, {first}))[1]"

    def scalar_loop(self):
        dtype, carry = self.dtype(), self.name("c")

        def step():
            template = self.choose(
                "ix.sin({0}) + 0.5 * {1}", "ix.tanh({0} * {1}) + 0.1", "{1} + 0 * {0}"
            )
            return f"ix.cast({template.format(carry, f'ix.sin({self.real()})')}, {dtype})"

        return self.loop(self.typed(dtype), step, floats=[carry])

    def array_loop(self):
        first, dtype = self.recent(self.block.arrays), self.dtype()
        carry = Named(self.name("c"), first.shape)

        def step():
            if self.draw(4) == 3:
                return f"ix.cast(ix.sin({carry.text} + {self.real()}), {dtype})"
            for _ in range(1 + self.draw(2)):
                self.mutate(carry, dtype)
            return carry.text

        text = self.loop(f"ix.cast({first.text}, {dtype})", step, arrays=[carry])
        return self.let_array(text, first.shape)

    def scan(self):
        xs, dtype = self.recent(self.block.arrays), self.dtype()
        if xs.shape[0] * self.block.work > MOST_WORK:
            return xs
        carry, item = self.name("c"), self.name("e")

        def step():
            return f"(ix.cast(ix.sin({carry} + {self.real()}), {dtype}), {self.typed(dtype)})"

        body = self.function([carry, item], step, xs.shape[0], **_with_row(item, xs, [carry]))
        both = self.let(
            f"ix.scan({body}, {self.typed(dtype)}, {xs.text}, reverse={self.choose(False, True)})",
            "p",
        )
        return self.let_array(f"{both}[1] + {both}[0]", xs.shape[:1])

    # Arrays.

    def array(self):
        compound = [self.built_of_arrays, self.gathered, self.scattered, self.view, self.bulk]
        compound += [self.scan, self.product, self.convolution, self.mapped]
        if not self.block.in_statement:  # An assignment there would take the statement's indices.
            compound += [self.assigned, self.array_loop] * 2
        return self.form([self.built] * 3, compound)

    def source(self):
        return self.array() if self.fuel > 0 and self.draw(2) else self.recent(self.block.arrays)

    def built(self):
        shape = self.sizes()
        body = self.of_indices(shape, lambda: self.typed(self.dtype()))
        return self.let_array(f"ix.build({body}, {shape})", shape)

    def built_of_arrays(self):
        shape, rows = (self.size(),), []

        def row():
            rows.append(self.array())
            return rows[0].text

        return self.let_array(
            f"ix.build({self.of_indices(shape, row)}, {shape})", shape + rows[0].shape
        )

    def places(self, count):
        return "(" + "".join(f"{self.integer()}, " for _ in range(count)) + ")"

    def gathered(self):
        array, shape = self.source(), self.sizes()
        count = 1 + self.draw(len(array.shape))
        body = self.of_indices(shape, lambda: self.places(count))
        return self.let_array(
            f"ix.gather({array.text}, {body}, {shape})", shape + array.shape[count:]
        )

    def scattered(self):
        array, shape = self.source(), self.sizes()
        count = 1 + self.draw(len(array.shape))
        body = self.of_indices(array.shape[:count], lambda: self.places(len(shape)))
        text = f"ix.sin(ix.scatter({array.text}, {body}, {shape}))"
        return self.let_array(text, shape + array.shape[count:])

    def view(self, array=None):
        array = array or self.source()
        half = (array.shape[0] + 1) // 2
        if self.draw(4) == 3:
            start = f"{self.integer()} % {array.shape[0] - half + 1}"
            return self.let_array(
                f"ix.window({array.text}, {start}, {half})", (half, *array.shape[1:])
            )
        suffix = self.choose("[::-1]", ".T", "[::2]", ".reshape(-1)", "[..., -2:]", "[None]")
        return self.let_array(
            array.text + suffix, eval(f"a{suffix}", {"a": np.empty(array.shape)}).shape
        )

    def bulk(self):
        array = self.source()
        text = self.choose(
            "({0} * {1})", "({0} - ix.tanh({0}[::-1] + {1}))",
            "ix.where({0} > 0.173, {0} * {0}, {1})",
            "({0} - {0}.mean(axis=0) * {1})", "ix.concat([{0}, {0} * {1}])[1:][:len({0})]",
            "ix.sin({0}.cumsum(axis=-1) * 0.25 + {1})", "ix.maximum({0}, 0.9 * {1} + 0.013)",
        ).format(array.text, self.real())  # fmt: skip
        return self.let_array(text, array.shape)

    def factor(self, shape, dtype):
        """An operand of a product. Most have elements that differ, so that a mix-up shows."""

        def element():
            at = " + ".join(
                f"{7 + 4 * d} * {i}" for d, i in enumerate(self.block.integers[-len(shape) :])
            )
            return f"ix.cast(ix.sin(({at}) % 101 * 0.37 + {self.real()}), {dtype})"

        body = self.of_indices(shape, self.choose(element, element, lambda: self.typed(dtype)))
        return self.let(f"ix.build({body}, {shape})", "w")

    def product(self):
        """A sum of products that is large enough to become a matrix product."""
        rows, columns, terms = (self.choose(6, 7, 9, side) for side in (13, 37, 17))
        batch, dtype = self.choose(1, 1, 2, 3), self.dtype()
        if self.block.work > 2:
            return self.built()
        a, b = self.factor((batch, rows, terms), dtype), self.factor((terms, columns), dtype)
        term = self.choose(
            "{a}[n, i, l] * {b}[l, j]", "{b}[l, j] * s * {a}[n, i, -1 - l]",
            "{a}[n, i, l] * {b}[(l + n) % {terms}, j]",
            "{a}[n, i, k[l % 6] % {terms}] * {b}[l, j]",
            "{a}[n, i, l] * {a}[n, j % {rows}, l]", "ix.where(l <= i, {a}[n, i, l], 0) * {b}[l, j]",
        ).format(**locals())  # fmt: skip
        shape = (batch, rows, columns)
        text = self.choose(
            f"ix.build(lambda n, i, j: ix.sum(lambda l: {term}, {terms}), {shape})", f"({a} @ {b})"
        )
        return self.let_array(self.choose("{} / 9", "ix.tanh({} / 9)").format(text), shape)

    def convolution(self):
        """A matrix product with an operand that is strided, and guarded at its edges."""
        inputs, outputs, width = self.choose(2, 3, 6), self.choose(6, 7, 2), self.choose(3, 4, 1)
        length, stride, padding = self.choose(8, 13, 19), self.choose(1, 2), self.choose(1, 0, 2)
        batch, dtype = self.choose(1, 2), self.dtype()
        if self.block.work > 2:
            return self.built()
        signal = self.factor((batch, inputs, length), dtype)
        kernel = self.factor((outputs, inputs, width), dtype)
        shape = (batch, outputs, (length + 2 * padding - width) // stride + 1)
        term = f"ix.get({signal}, (n, c, {stride} * p + q - {padding}), 0) * {kernel}[o, c, q]"
        total = f"ix.sum(lambda c, q: {term}, {inputs, width}) / 9"
        return self.let_array(f"ix.build(lambda n, o, p: {total}, {shape})", shape)

    def mapped(self):
        xs, item, dtype = self.source(), self.name("e"), self.dtype()
        if xs.shape[0] * self.block.work > MOST_WORK:
            return xs
        body = self.function(
            [item], lambda: self.typed(dtype), xs.shape[0], **_with_row(item, xs, [])
        )
        return self.let_array(f"ix.vmap({body})({xs.text})", xs.shape[:1])

    # Assignment.

    def assigned(self):
        source, dtype = self.source(), self.dtype()
        target = self.let_array(f"ix.cast({source.text}, {dtype})", source.shape)
        for _ in range(1 + self.draw(3)):
            self.mutate(target, dtype)
        return target

    def mutate(self, target, dtype):
        name, write = target.text, lambda line: self.block.lines.append(line)

        def value():
            return f"ix.cast(ix.sin({self.real()}), {dtype})"

        def element():
            write(f"{self.read(target)} {self.choose('=', '+=', '*=')} {value()}")

        def shifted():
            write(
                self.choose(
                    "{0}[1:] = {0}[:-1]", "{0}[:-1] -= 0.5 * {0}[1:]", "{0}[{0} < -0.213] = 0.5"
                ).format(name)
            )

        def through_view():
            view = self.view(target)
            write(f"{view.text}[{self.index(view.shape[0])}] = {value()}")

        def in_indices():
            operation, shape = self.choose("+=", "=", "-=", "*=", "maximum", "fold"), self.sizes()

            def pair():
                self.block.in_statement = True
                every = " + ".join(
                    self.block.integers[-len(shape) :]
                )  # `=` needs them on its left.
                keys = [f"({every} + {self.integer(1)}) % {size}" for size in target.shape]
                return f"(({', '.join(keys)},), {value()})"

            write(f"ix.statement({name}, {operation!r}, {self.of_indices(shape, pair)}, {shape})")

        def in_branches():
            own = Named(self.name("c"), target.shape)

            def branch():
                for _ in range(self.draw(3)):
                    self.mutate(own, dtype)
                return own.text

            branches = [self.function([own.text], branch, arrays=[own]) for _ in range(2)]
            write(f"{name}[...] = ix.cond({self.test()}, {', '.join(branches)}, {name})")

        self.form([element, element, shifted], [through_view, in_indices, in_indices, in_branches])


def _with_row(name, array, floats):
    """The scope in which `name` is one item of `array`."""
    if len(array.shape) == 1:
        return {"floats": [*floats, name]}
    return {"floats": floats, "arrays": [Named(name, array.shape[1:])]}


_UNARY = (
    "(-{})", "ix.sin({})", "ix.tanh({})", "ix.abs({} + 0.017)", "ix.exp(ix.cos({}))",
    "ix.log(1.5 + {} ** 2)", "ix.sqrt(1 + {} ** 2)", "(ix.sin({}) ** 3)",
)  # fmt: skip
_BINARY = (
    "({} + {})", "({} * {})", "({} - {})", "({} / (1 + {} ** 2))", "ix.maximum({}, {})",
    "ix.minimum({}, {})",
)  # fmt: skip


@st.composite
def cases(draw):
    return Writer(lambda count: draw(st.integers(0, count - 1))).case()
