"""Matrix products: a tile of accumulators in registers, fed from a packed panel of columns."""

import math
from collections.abc import Sequence
from dataclasses import replace

from indicial.index import expr as ex
from indicial.index import maps
from indicial.index.expr import Expr
from indicial.ir.types import BOOL, Type, is_float
from indicial.schedule.loops import (
    Block,
    Buffer,
    For,
    Index,
    Item,
    Let,
    Load,
    Register,
    Scalar,
    Store,
    When,
    defines,
    fresh_name,
    uses,
)
from indicial.schedule.rewrite import Rewriter
from indicial.schedule.scalars import Code, zero
from indicial.schedule.statements import Product, Statement
from indicial.schedule.target import Target

SMALLEST_SIDE = 6
PANEL_BYTES = 1 << 14  # Half of a first-level cache.
ROW_BLOCK_BYTES = 1 << 18  # Half of a second-level cache.


def _recipe(statement: Statement, scalar: Scalar) -> list[Item]:
    """The instructions that compute one of its registers."""
    needed, items = {getattr(scalar, "name", None)}, []
    for item in reversed(statement.body):
        if defines(item) in needed - {None}:
            needed |= uses(item)
            items.append(item)
    return items[::-1]


def as_product(statement: Statement, factors: Sequence[Scalar], keeps_zeros: bool) -> Statement:
    """The statement marked as a product, if it is large enough in every direction."""
    store = statement.store
    if store is None or not is_float(store.buffer.dtype):
        return statement
    kept = [name for index in store.indices for name in index.variables]
    a, b = (set().union(*map(uses, _recipe(statement, x))) for x in factors)
    sides = [
        (tuple(k for k in kept if k in a and k not in b), factors[0]),
        (tuple(k for k in kept if k in b and k not in a), factors[1]),
    ]
    terms = tuple(k for k in statement.axes if k not in kept)
    if min(_count(statement, axes) for axes in (sides[0][0], sides[1][0], terms)) < SMALLEST_SIDE:
        return statement
    (rows, left), (columns, right) = sorted(sides, key=lambda side: kept.index(side[0][-1]))
    return replace(statement, product=Product(rows, columns, terms, left, right, keeps_zeros))


def _count(statement: Statement, axes: Sequence[int]) -> int:
    return math.prod(statement.axes.get(axis, 1) for axis in axes)


def _unflatten(statement: Statement, axes: Sequence[int], flat: Expr) -> dict[int, Expr]:
    sizes = tuple(statement.axes.get(axis, 1) for axis in axes)
    strides = maps.c_strides(sizes)  # The first needs no `%`: its callers keep `flat` in range.
    digits = (flat // s % n if k else flat // s for k, (s, n) in enumerate(zip(strides, sizes)))
    return dict(zip(axes, digits, strict=True))


def needs_copy(statement: Statement) -> bool:
    """Whether the left factor is more than a load that steps evenly through the terms."""
    product = statement.product
    assert product is not None
    *others, load = _recipe(statement, product.left)
    if others or not isinstance(load, Load) or load.guards:
        return True
    name = fresh_name()
    terms = _unflatten(
        statement, product.terms, ex.variable(name, _count(statement, product.terms))
    )
    return ex.substitute(load.buffer.address(load.indices), terms).stride(name) is None


def _even_split(total: int, most: int, multiple: int = 1) -> tuple[int, int]:
    """The fewest pieces of at most about `most`, and their size."""
    pieces = -(-total // max(most, 1))
    size = -(-total // (pieces * multiple)) * multiple
    return -(-total // size), size


def product_loops(statement: Statement, target: Target) -> list[Item]:
    """
    for each batch, block of rows and panel of columns:     (shared among threads)
        for each run of terms:
            pack the panel
            for each few rows:
                for each term: accumulators += left[row, term] · panel[term]     (in vectors)
    """
    product, store = statement.product, statement.store
    assert product is not None and store is not None
    dtype = store.buffer.dtype
    batch = [axis for axis in statement.axes if axis not in product.axes]
    m, n, k = (_count(statement, axes) for axes in (product.rows, product.columns, product.terms))
    native = target.vector_bytes // dtype.itemsize
    width = native if n <= native else 2 * native
    _, height = _even_split(m, (target.vector_registers - 4) // 2 * (2 * native // width))
    panels = -(-n // width)
    runs, run = _even_split(k, PANEL_BYTES // (width * dtype.itemsize))
    most = max(ROW_BLOCK_BYTES // (k * dtype.itemsize), 20 * height)
    if _count(statement, batch) * panels < 2 * target.threads and not product.tiled:
        most = min(most, max(m // target.threads, 4 * height))
    row_blocks, block_rows = _even_split(m, most, height)

    code = Code()
    panel = Buffer(Type(dtype, (run, width)))
    sums = [Buffer(Type(dtype, ())) for _ in range(height)]
    jobs = (*(statement.axes[axis] for axis in batch), row_blocks, panels)
    job, run_name, strip_name = fresh_name(), fresh_name(), fresh_name()
    *in_batch, row_block, panel_number = maps.unravel(ex.variable(job, math.prod(jobs)), jobs)
    first_term = ex.variable(run_name, runs) * run
    first_row = row_block * block_rows + ex.variable(strip_name, block_rows // height) * height

    def loop(size: int, fill: object, **options: object) -> For:
        name = options.pop("name", None) or fresh_name()
        with code.nested(frozenset((panel, store.buffer, *sums)), name) as body:
            fill(ex.variable(name, size))  # type: ignore[operator,arg-type]
        return For(name, size, body, settled=True, **options)  # type: ignore[arg-type]

    def over_terms(fill: object) -> None:
        limit = None if runs * run == k else ex.minimum(Expr(run), k - first_term)
        code.add(loop(run, fill, serial=True, limit=limit))

    def place(row: Expr, term: Expr, column: Expr) -> dict[int, Expr]:
        values = dict(zip(batch, in_batch, strict=True))
        for axes, flat in ((product.rows, row), (product.terms, term), (product.columns, column)):
            values.update(_unflatten(statement, axes, flat))
        return values

    def factor(scalar: Scalar, values: dict[int, Expr], guards: Sequence[Expr] = ()) -> Scalar:
        rewriter = Rewriter(code, values)
        for item in _recipe(statement, scalar):
            if isinstance(item, Load):
                buffer, indices, own = rewriter.place(item)
                rewriter.define(
                    item.result, code.load(buffer, indices, maps.conjunction((*own, *guards)))
                )
            else:
                rewriter.emit(item)
        return rewriter.scalar(scalar)

    def pack(term: Expr) -> None:
        def lanes(lane: Expr) -> None:
            column = panel_number * width + lane
            values = place(ex.ZERO, first_term + term, column)
            value = factor(product.right, values, [ex.within(column, n)])
            code.store(Store(panel, (term, lane), value))

        code.add(loop(width, lanes, lanes=width))

    def multiply(lane: Expr, careful: bool) -> None:
        def step(term: Expr) -> None:
            right = code.load(panel, (term, lane))
            for r, total in enumerate(sums):
                row = ex.minimum(first_row + r, Expr(m - 1))
                left, old = (
                    factor(product.left, place(row, first_term + term, ex.ZERO)),
                    code.load(total, ()),
                )
                if careful:
                    # 0·∞ becomes 0·0, and all else rounds as it does on the quick path.
                    vanishes = code.let(
                        "equal", [code.let("mul0", [left, right], dtype), zero(dtype)], BOOL
                    )
                    new = code.let(
                        "where", [vanishes, old, code.let("fma", [left, right, old], dtype)], dtype
                    )
                else:
                    new = code.let("fma", [left, right, old], dtype)
                code.store(Store(total, (), new))

        for total in sums:
            code.store(Store(total, (), zero(dtype)))
        over_terms(step)

    def tile(lane: Expr) -> None:
        code.block.locals += sums
        multiply(lane, careful=False)
        if product.keeps_zeros:
            probe: Scalar = zero(dtype)
            for total in sums:
                probe = code.let("add", [probe, code.load(total, ())], dtype)
            test = code.let("isnan", [probe], BOOL)
            with code.nested(None) as again:
                multiply(lane, careful=True)
            code.add(When(test, again, rare=True))
        column = panel_number * width + lane
        for r, total in enumerate(sums):
            values = place(first_row + r, ex.ZERO, column)
            indices = tuple(ex.substitute(index, values) for index in store.indices)
            guards = maps.conjunction([ex.within(first_row + r, m), ex.within(column, n)])
            code.store(
                Store(store.buffer, indices, code.load(total, ()), "add", guards, unique=True)
            )

    def one_run(_: Expr) -> None:
        code.block.locals.append(panel)
        over_terms(pack)
        strips = block_rows // height
        limit = ex.minimum(Expr(strips), (m + height - 1 - row_block * block_rows) // height)
        strip = lambda _: code.add(loop(width, tile, lanes=width))
        code.add(
            loop(strips, strip, name=strip_name, limit=None if limit == Expr(strips) else limit)
        )

    def one_job(_: Expr) -> None:
        code.add(loop(runs, one_run, name=run_name, serial=True))

    locations = (statement.location,) if statement.location else ()
    return [loop(math.prod(jobs), one_job, name=job, locations=locations)]
