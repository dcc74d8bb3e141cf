"""Products on a CPU: a tile of accumulators in registers, fed from packed panels of columns.

for each batch, part of the rows and group of panels:     (shared among threads)
    for each run of terms:
        pack the panels
        for each block of rows:
            pack the block, if the product is large
            for each panel, and each strip of a few rows:     (see `strips`)
                for each term: sums += left[row, term] · panel[term]     (in vectors)

Unless the product is large, a part is one block.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from indicial.index import expr as ex
from indicial.index import maps
from indicial.index.expr import ONE, ZERO, Expr
from indicial.ir.types import Type
from indicial.schedule.chains import Chain, with_chains
from indicial.schedule.fusion import Group, Piece
from indicial.schedule.loops import Access, Block, Buffer, Item, Load, Scalar, Store
from indicial.schedule.names import defines
from indicial.schedule.nests import Arranger
from indicial.schedule.overlaps import Overlapped
from indicial.schedule.products import (
    is_deep,
    recipe,
    step_along,
    stopping_early,
    stride_along,
    unflatten,
)
from indicial.schedule.rewrite import Rewriter
from indicial.schedule.scalars import Code
from indicial.schedule.statements import Statement
from indicial.schedule.strips import (
    MOST_STRIPS,
    LoopWriter,
    Placing,
    StripWriter,
    Tile,
    call_shared,
    pieces,
    shared_strips,
)
from indicial.schedule.substitution import Substitution
from indicial.schedule.target import NEVER, CpuTarget
from indicial.schedule.triangles import Span, Triangles


class CpuArranger(Arranger[CpuTarget]):
    def product(self, statement: Statement) -> Sequence[Item]:
        return _ProductWriter(statement, self.target).loops()

    def joined(self, units: list[Group | Piece], temporaries: list[Buffer]) -> list[Group | Piece]:
        def in_tiles(chain: Chain) -> Block | None:
            tiles = Overlapped(chain, self.target)
            within = CpuArranger(replace(self.target, chained_bytes=NEVER), self.scale)
            return Block(tiles.loops(within.arrange)) if tiles.tile else None

        large = any(buffer.nbytes >= self.target.chained_bytes for buffer in temporaries)
        if len(units) < 2 or not (large and self.target.fuse):
            return units
        return list(with_chains(units, set(temporaries), self.target, in_tiles))

    def tile_size(self, group: Group, sliced: dict[Buffer, int]) -> int:
        """What fits in cache, unless the products would then spend their time packing."""
        target, size, packing, reread = self.target, group.size, 0.0, 0
        for statement, axis in group.axes.items():
            if product := statement.product:
                for role in (
                    x for x in (product.rows, product.columns, product.terms) if axis in x
                ):
                    whole = statement.size // statement.count(role)  # Each tile goes through these.
                    packing, reread = packing + whole * size, max(reread, whole)
        fewest = int(target.fewest_tile_rows * packing / sum(s.size for s in group.axes))
        step_bytes = max((buffer.nbytes for buffer in sliced), default=1) / size
        step_size = max((buffer.size for buffer in sliced), default=1) / size
        if reread * step_bytes / step_size > target.tiled_bytes:  # They come from memory each time.
            fewest = max(fewest, min(int(reread / step_size / 2), 16 * fewest))
        threads, cached = target.threads, int(target.tile_bytes / step_bytes)
        share = size // threads
        if threads > 1 and any(s.ends(axis) for s, axis in group.axes.items()):
            share = min(share, max(share // target.tiles_each, fewest))
        most = max(min(max(cached, fewest), share), 1)
        divisors = (t for t in range(most, most // 2, -1) if size % t == 0)
        return min(divisors, key=lambda t: -(-size // (t * threads)) * (t + 1), default=most)


def _even_split(total: int, most: int, multiple: int = 1) -> tuple[int, int]:
    """The fewest pieces of at most about `most`, and their size."""
    pieces = -(-total // max(most, 1))
    size = -(-total // (pieces * multiple)) * multiple
    return -(-total // size), size


def _register_tile(rows: int, columns: int, lanes: int, target: CpuTarget) -> tuple[int, int]:
    """The height and width that take fewest cycles, at two loads and two multiply-adds a cycle."""

    def cycles(tile: tuple[int, int]) -> float:
        height, vectors = tile
        step = max(height * vectors, 1.5 * (height + vectors), 8) + 1
        return -(-rows // height) * -(-columns // (vectors * lanes)) * step

    tiles = [(h, v) for v in (1, 2, 4) for h in range(1, target.tallest_strip + 1)]
    fitting = [(h, v) for h, v in tiles if (h + 1) * v + 2 <= target.vector_registers]
    height, vectors = min(fitting, key=cycles)
    return height, vectors * lanes


class _Rows(NamedTuple):
    """Where a block of the left factor is. See `Placing`."""

    buffer: Buffer
    start: Expr
    strip_step: int
    row_step: int
    term_step: int


class _ProductWriter:
    def __init__(self, statement: Statement, target: CpuTarget) -> None:
        statement, self.stops = stopping_early(statement)
        self.triangles = Triangles.of(statement, is_optimistic=target.is_optimistic)
        is_sloping, statement = self.triangles.statement is not statement, self.triangles.statement
        product, store = statement.product, statement.store
        assert product is not None and store is not None
        self.statement, self.product, self.store, self.target = statement, product, store, target
        self.dtype = dtype = store.buffer.dtype
        roles = product.rows, product.columns, product.terms
        m, n, k = self.m, self.n, self.k = list(map(statement.count, roles))
        self.rows, self.columns, self.terms = map(self._length, roles)
        self.batch = {a: size for a, size in statement.axes.items() if a not in product.axes}
        lanes = target.vector_bytes // dtype.itemsize
        self.height, self.width = _register_tile(m, n, lanes, target)
        if self.columns.is_constant:  # A narrower vector needs no mask.
            self.width = min(self.width, n)
        self.tile = Tile(dtype, self.height, self.width)
        self.panels = -(-n // self.width)
        self.most_terms = max(target.panel_bytes // (self.width * dtype.itemsize), 1)
        self.is_streamed, self.is_uneven = self._is_streamed(), is_sloping or product.is_mirrored
        most = min(self.most_terms, target.streamed_terms) if self.is_streamed else self.most_terms
        _, self.run = _even_split(k, most, math.gcd(8, k))

        self.row_step, self.term_step = (
            stride_along(statement, product.left, axes) for axes in roles[::2]
        )
        self.result_step, across = (step_along(statement, store, axes) for axes in roles[:2])
        is_plain = across == 1 and None not in (self.row_step, self.term_step, self.result_step)
        self.is_shared = is_plain and not statement.bounds and not self.stops
        self.is_shared &= self.is_streamed or (m >= target.shared_rows and k >= target.shared_terms)
        self.is_large = self.is_shared and min(m, n, k) >= target.large_side
        self.is_large &= max(m, n) * k * dtype.itemsize > target.cached_bytes
        (self._divide_large if self.is_large else self._divide)()

        # The last panel overlaps the one before, so that it can be read without a mask.
        self.overlaps = self.columns.is_constant and n >= self.width
        self.panel_step = self._step_in_place()
        self.code = Code()
        self.packed = Buffer(Type(dtype, (self.group, self.run, self.width)))
        self.loop = LoopWriter(self.code, {self.packed, store.buffer})
        self.strips = StripWriter(self.loop, self.tile)

    def _is_streamed(self) -> bool:
        """With few rows and a right factor in memory, short runs read that along its own rows."""
        target, product = self.target, self.product
        is_along = stride_along(self.statement, product.right, product.columns) == 1
        is_wide = self.panels >= target.streamed_panels and not is_deep(self.statement)
        is_far = self.n * self.k * self.dtype.itemsize > target.streamed_bytes
        return is_along and is_wide and is_far and self.height < self.m < target.shared_rows

    def _divide(self) -> None:
        target, self.group, self.blocks = self.target, 1, 1
        most = max(target.row_block_bytes // (self.run * self.dtype.itemsize), 20 * self.height)
        most = min(most, MOST_STRIPS * self.height)
        jobs = math.prod(self.batch.values()) * self.panels
        is_uneven = jobs < 4 * target.threads and jobs % target.threads
        if is_uneven and not (self.product.tiled or is_deep(self.statement)):
            most = min(most, max(-(-self.m // target.threads), 4 * self.height))
        self.parts, self.block_rows = _even_split(self.m, most, self.height)
        if self.is_shared and self.is_streamed:  # As wide as keeps the result in cache.
            most = target.grouped_bytes // (self.m * self.width * self.dtype.itemsize)
            groups = -(-self.panels // (max(most, 1) * target.threads)) * target.threads
            self.group = -(-self.panels // groups)
        elif self.is_shared:
            # Neighbouring panels are packed together, which reads memory in order.
            most = target.grouped_bytes // (self.run * self.width * self.dtype.itemsize)
            shares = 1 if self.product.tiled or target.threads == 1 else 8 * target.threads
            _, self.group = _even_split(self.panels, min(most, jobs * self.parts // shares))

    def _divide_large(self) -> None:
        """A panel stays in the first cache, a block in the second, and a group in the third."""
        target, itemsize = self.target, self.dtype.itemsize
        most = target.large_grouped_bytes // (self.run * self.width * itemsize)
        if self.is_uneven and not self.product.tiled and target.threads > 1:
            most = min(most, self.panels // (4 * target.threads))  # Its jobs are unequal.
        groups, self.group = _even_split(self.panels, most)
        jobs = math.prod(self.batch.values()) * groups
        threads = 1 if self.product.tiled or jobs >= 8 * target.threads else target.threads
        parts = min(threads // math.gcd(jobs, threads), max(4 * self.m // target.large_side, 1))
        most = min(target.row_block_bytes // (self.run * itemsize), MOST_STRIPS * self.height)
        self.blocks, self.block_rows = _even_split(-(-self.m // parts), most, self.height)
        self.parts = -(-self.m // (self.blocks * self.block_rows))

    def _step_in_place(self) -> int | None:
        """The right factor's step along the terms, if so few rows use it that packing can't pay."""
        statement, product, target = self.statement, self.product, self.target
        is_cached = self.n * self.k * self.dtype.itemsize <= target.cached_bytes
        is_seldom_read = (
            self.m <= (target.unpacked_strips if is_cached or self.is_streamed else 1) * self.height
        )
        is_even = self.overlaps and stride_along(statement, product.right, product.columns) == 1
        if is_seldom_read and is_even:
            return stride_along(statement, product.right, product.terms)
        return None

    def _length(self, axes: Sequence[int]) -> Expr:
        """Of these axes, taken as one, as it runs."""
        if axes and axes[0] in self.stops:
            return self.stops[axes[0]] * self.statement.count(axes[1:])
        return Expr(self.statement.count(axes))

    def _outer_bounds(self) -> dict[str, Any]:
        """The bounds that enclosing loops can use. Emits what they and the stops read."""
        statement = self.statement
        changing = statement.looked_up.union(statement.axes)
        fixed = (item for item in statement.body[:-1] if defines(item) not in changing)
        self.code.draft.items += fixed if statement.bounds else ()
        kinds = {"needed": self.store.needed}
        kinds["effective"] = () if self.product.overwrites else self.store.effective
        return {
            kind: tuple(gap for gap in bounds if changing.isdisjoint(gap.variables))
            for kind, bounds in kinds.items()
        }

    def loops(self) -> Sequence[Item]:
        self.outer_bounds, up_to = self._outer_bounds(), self.loop.up_to
        groups = -(-self.panels // self.group)
        count = self._length(tuple(self.batch)) * (self.parts * groups)
        part_strips = Expr(self.blocks * self.block_rows // self.height)
        if not self.rows.is_constant:  # The parts shrink, so that each thread still has a share.
            part_strips = pieces(self.rows, self.parts * self.height)
        runs = ex.maximum(pieces(self.terms, self.run), ONE)
        uneven = not self.columns.is_constant
        options: dict[str, Any] = {"locations": self.statement.locations}
        options["takes_turns"] = uneven or self.is_uneven
        if not all(self.statement.slicings(self.store, axis) for axis in self.batch):
            options |= {"shared": {self.store.buffer: "add"}, "serial": self.store.ordered}
        with up_to(count, **options) as job:
            *in_batch, part, group = maps.unravel(job, (*self.batch.values(), self.parts, groups))
            self.in_batch = dict(zip(self.batch, in_batch, strict=True))
            self.first_panel = group * self.group
            self.own_panels = ex.minimum(Expr(self.group), self.panels - self.first_panel)
            first_row = part * part_strips * self.height
            strips = ex.minimum(part_strips, pieces(self.rows - first_row, self.height))
            if uneven or not self.rows.is_constant:  # A job past the end needn't pack its panel.
                runs *= ex.minimum(ex.less(group * self.width, self.columns), ex.less(0, strips))
            shared = {self.store.buffer: "add"} if is_deep(self.statement) else {}
            with up_to(runs, shared=shared, serial=not shared) as run:
                self.first_term = run * self.run
                self.own_terms = ex.minimum(Expr(self.run), self.terms - self.first_term)
                if self.panel_step is None:
                    self._pack_panels()
                if self.is_shared:
                    self._shared_blocks(first_row)
                else:
                    with up_to(strips) as strip:
                        self._own_strip(first_row + strip * self.height)
        return self.code.draft.items

    def _first_column(self, panel: Expr) -> Expr:
        """Of this panel of the job's group."""
        start = (self.first_panel + panel) * self.width
        return ex.minimum(start, Expr(self.n - self.width)) if self.overlaps else start

    def _rows_needed(self, panel: Expr) -> Expr:
        return self._first_column(panel) + self.width if self.product.is_mirrored else Expr(self.m)

    def _repeated_lanes(self, panel: Expr) -> Expr:
        """Those that mustn't be stored, as the panel before has added them already."""
        if self.product.overwrites and self.k <= self.run:
            return ZERO
        start = (self.first_panel + panel) * self.width
        return ex.maximum(start + self.width - self.n, ZERO) if self.overlaps else ZERO

    def _place(self, row: Expr, term: Expr, column: Expr = ZERO) -> dict[int, Expr]:
        """The term counts from the first of its run."""
        product, statement = self.product, self.statement
        return (
            self.in_batch
            | unflatten(statement, product.rows, row)
            | unflatten(statement, product.terms, self.first_term + term)
            | unflatten(statement, product.columns, column)
        )

    def _address(self, access: Access, row: Expr, column: Expr) -> Expr:
        return ex.substitute(access.buffer.address(access.indices), self._place(row, ZERO, column))

    def _factor(self, factor: Scalar, values: dict[int, Expr], *guards: Expr) -> Scalar:
        substitution = Substitution(values)
        rewriter = Rewriter(self.code, substitution)
        for item in recipe(self.statement, factor):
            if isinstance(item, Load):
                buffer, indices, own = substitution.place(item)
                loaded = self.code.load(buffer, indices, maps.conjunction((*own, *guards)))
                rewriter.define(item.result, loaded)
            else:
                rewriter.emit(item)
        return substitution.scalar(factor)

    def _pack_panels(self) -> None:
        """A factor that runs along the terms is read several at a time, and so transposed."""
        runs_along = stride_along(self.statement, self.product.right, self.product.terms) == 1
        together = math.gcd(8, self.run, self.k) if runs_along and self.terms.is_constant else 1
        count = ex.minimum(Expr(self.run // together), (self.terms - self.first_term) // together)
        self.code.draft.locals.append(self.packed)
        outer, inner = (self.own_panels, count) if runs_along else (count, self.own_panels)
        with self.loop.in_order(outer) as a, self.loop.in_order(inner) as b:
            panel, step = (a, b) if runs_along else (b, a)
            with self.loop.lanes(self.width) as lane:
                column = self._first_column(panel) + lane
                inside = ex.less(column, self.columns)
                for term in (step * together + k for k in range(together)):
                    value = self._factor(
                        self.product.right, self._place(ZERO, term, column), inside
                    )
                    self.code.store(Store(self.packed, (panel, term, lane), value))

    def _block(self, first_row: Expr, rows: Expr) -> _Rows:
        """A large product's is copied, in its own order, so that each strip lies together."""
        if not self.is_large:
            return self._block_in_place(first_row)
        copied = self._block_by_rows if self.term_step == 1 else self._block_by_terms
        return copied(first_row, rows)

    def _local(self, shape: maps.Shape, padding: int = 0) -> Buffer:
        buffer = Buffer(Type(self.dtype, shape), padding=padding)
        self.code.draft.locals.append(buffer)
        self.loop.written.add(buffer)
        return buffer

    def _block_by_rows(self, first_row: Expr, rows: Expr) -> _Rows:
        loop, width = self.loop, self.width
        block = self._local((self.block_rows, -(-self.run // width) * width), padding=width)
        vectors = pieces(self.own_terms, width)
        with loop.in_order(rows) as row, loop.in_order(vectors) as step, loop.lanes(width) as lane:
            term = step * width + lane
            inside = ex.less(self.first_term + term, self.k)
            value = self._factor(self.product.left, self._place(first_row + row, term), inside)
            self.code.store(Store(block, (row, term), value))
        return _Rows(block, ZERO, self.height * block.strides[0], block.strides[0], 1)

    def _block_by_terms(self, first_row: Expr, rows: Expr) -> _Rows:
        loop, height = self.loop, self.height
        block = self._local((self.block_rows // height, self.run, height))
        terms, strips = self.own_terms, pieces(rows, height)
        with loop.in_order(terms) as term, loop.in_order(strips) as strip, loop.lanes(height) as k:
            row = first_row + strip * height + k
            value = self._factor(self.product.left, self._place(row, term), ex.less(row, self.m))
            self.code.store(Store(block, (strip, term, k), value))
        return _Rows(block, ZERO, block.strides[0], 1, height)

    def _block_in_place(self, first_row: Expr) -> _Rows:
        (load,) = recipe(self.statement, self.product.left)
        assert isinstance(load, Load) and self.row_step is not None and self.term_step is not None
        steps = self.height * self.row_step, self.row_step, self.term_step
        return _Rows(load.buffer, self._address(load, first_row, ZERO), *steps)

    def _panel(self, panel: Expr) -> tuple[Buffer, Expr, int]:
        """Its memory, where it starts, and the step to its next term."""
        if self.panel_step is None:
            return self.packed, panel * (self.run * self.width), self.width
        (load,) = recipe(self.statement, self.product.right)
        assert isinstance(load, Load)
        return load.buffer, self._address(load, ZERO, self._first_column(panel)), self.panel_step

    def _shared_blocks(self, start: Expr) -> None:
        needed = self._rows_needed(Expr(self.group - 1)) - start
        with self.loop.in_order(ex.clamp(pieces(needed, self.block_rows), 0, self.blocks)) as block:
            first = start + block * self.block_rows
            rows = ex.minimum(Expr(self.block_rows), self.m - first)
            left = self._block(first, rows)
            by_rows = any(self.product.rows[0] in gap.variables for gap in self.triangles.bounds)
            strips = pieces(rows, self.height) if by_rows else ONE
            with self.loop.in_order(self.own_panels) as panel, self.loop.in_order(strips) as strip:
                count = (
                    ex.minimum(Expr(self.height), rows - strip * self.height) if by_rows else rows
                )
                own = left._replace(start=left.start + strip * left.strip_step)
                self._shared_strips(own, Span(first + strip * self.height, count), panel)

    def _shared_strips(self, left: _Rows, rows: Span, panel: Expr) -> None:
        right, panel_start, panel_step = self._panel(panel)
        (is_needed, terms), repeated = self._span(rows, panel), self._repeated_lanes(panel)
        at = Placing(
            rows=ex.minimum(rows.size, self._rows_needed(panel) - rows.first) * is_needed,
            first_lane=repeated,
            lanes=min(self.width, self.n) - repeated,
            terms=terms.size,
            left_start=left.start + terms.first * left.term_step,
            strip_step=Expr(left.strip_step),
            row_step=Expr(left.row_step),
            term_step=Expr(left.term_step),
            panel_start=panel_start + terms.first * panel_step,
            panel_step=Expr(panel_step),
            result_start=self._address(self.store, rows.first, self._first_column(panel)),
            result_step=Expr(self.result_step or 0),
            is_begun=self.first_term if self.product.overwrites else ONE,
            keeps_zeros=Expr(int(self.product.keeps_zeros)),
        )
        every_lane = at.lanes == Expr(self.width)
        procedure = shared_strips(self.tile, self.most_terms + 8, every_lane=every_lane)
        call_shared(self.code, procedure, (left.buffer, right, self.store.buffer), at)

    def _span(self, rows: Span, panel: Expr) -> tuple[Expr, Span]:
        """Whether a tile is needed, and which terms of the run."""
        width, run = Expr(self.width), Span(self.first_term, self.own_terms)
        own, columns = (self.first_panel + panel) * self.width, self._first_column(panel)
        terms = self.triangles.terms(rows, Span(columns, width), run)
        return self.triangles.is_needed(rows, Span(own, width)), terms

    def _own_strip(self, first_row: Expr) -> None:
        is_needed, terms = self._span(Span(first_row, Expr(self.height)), ZERO)
        with self.loop.in_order(is_needed), self.loop.lanes(self.width) as lane:
            self._own_tile(first_row, lane, terms)

    def _own_tile(self, first_row: Expr, lane: Expr, terms: Span) -> None:
        code, result, column = self.code, self.store.buffer, self._first_column(ZERO) + lane

        def left(k: Expr, term: Expr) -> Scalar:
            row = ex.minimum(first_row + k, self.rows - 1)  # Spare rows repeat the last.
            return self._factor(self.product.left, self._place(row, terms.first + term))

        def right(term: Expr) -> Scalar:
            if self.panel_step is None:
                return code.load(self.packed, (ZERO, terms.first + term, lane))
            return self._factor(self.product.right, self._place(ZERO, terms.first + term, column))

        totals = self.strips.totals(left, right, terms.size, Expr(int(self.product.keeps_zeros)))
        for k, value in enumerate(totals):
            row = first_row + k
            at = tuple(ex.substitute(i, self._place(row, ZERO, column)) for i in self.store.indices)
            inside = maps.in_bounds((row, column), (self.m, self.n))
            inside = maps.conjunction((*inside, ex.less(self._repeated_lanes(ZERO) - 1, lane)))
            combiner = None if self.product.overwrites else "add"
            if combiner is None:
                is_begun = maps.conjunction((*inside, ex.less(0, self.first_term)))
                value = code.let("add", [code.load(result, at, is_begun), value], self.dtype)
            code.store(Store(result, at, value, combiner, inside, unique=True, **self.outer_bounds))
