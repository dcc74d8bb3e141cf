"""Finds the statements that are matrix products, and says how their factors are read."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from indicial.index import bounds as bd
from indicial.index import expr as ex
from indicial.index import maps
from indicial.index.expr import Expr
from indicial.ir.types import is_float
from indicial.schedule import statements
from indicial.schedule.loops import Access, Block, Indices, Item, Load, Scalar, Store, fresh_name
from indicial.schedule.names import defines, uses
from indicial.schedule.rewrite import Rewriter
from indicial.schedule.scalars import Code
from indicial.schedule.statements import Product, Statement
from indicial.schedule.substitution import Assuming
from indicial.schedule.target import Target


def as_product(
    statement: Statement, factors: Sequence[Scalar], keeps_zeros: bool, target: Target
) -> Statement:
    """The statement marked as a product, if it is large enough in every direction."""
    store = statement.store
    if store is None or not is_float(store.buffer.dtype):
        return statement
    kept = [name for dim in store.buffer.order for name in store.indices[dim].variables]
    a, b = (set().union(*map(uses, recipe(statement, x))) for x in factors)

    def role(axes: Iterable[int]) -> tuple[int, ...]:
        """Only its first axis can stop early, so any before a long one that does join the batch."""
        found = tuple(axes)
        starts = (k for k, axis in enumerate(found) if _has_length(statement, axis, target))
        return found[max(starts, default=0) :]

    sides = [
        (role(k for k in kept if k in a and k not in b), factors[0]),
        (role(k for k in kept if k in b and k not in a), factors[1]),
    ]
    terms = role(k for k in statement.axes if k not in kept)
    if min(map(statement.count, (sides[0][0], sides[1][0], terms))) < target.smallest_side:
        return statement
    if kept[-1] in a & b and statement.axes[kept[-1]] >= target.contiguous_batch:
        return statement
    (rows, left), (columns, right) = sorted(sides, key=lambda side: kept.index(side[0][-1]))
    return replace(statement, product=Product(rows, columns, terms, left, right, keeps_zeros))


def _has_length(statement: Statement, axis: int, target: Target) -> bool:
    if axis not in statement.axes or not statement.bounds:
        return False
    is_long = statement.axes[axis] >= target.reordering_rows
    return statement.is_ragged(axis, target) or (is_long and bool(statement.ends(axis)))


def stride_along(statement: Statement, factor: Scalar, axes: Sequence[int]) -> int | None:
    """The step from one of the factor's elements to the next, if it is a plain and even load."""
    items = recipe(statement, factor)
    load = items[0] if len(items) == 1 else None
    return step_along(statement, load, axes) if isinstance(load, Load) else None


def step_along(statement: Statement, access: Access, axes: Sequence[int]) -> int | None:
    """The step in memory along these axes, taken as one, if it is even and has no guards."""
    if access.guards:
        return None
    address, name = access.buffer.address(access.indices), fresh_name()
    if len(axes) == 1:
        return address.stride(axes[0])
    values = unflatten(statement, axes, ex.variable(name, statement.count(axes)))
    return ex.substitute(address, values).stride(name)


def stopping_early(statement: Statement) -> tuple[Statement, dict[int, Expr]]:
    """Where the first of its batch, row, column and term axes can each stop, as it runs.

    The statement has lost the masks and guards that this settles, so it must not go further.
    """
    product = statement.product
    assert product is not None
    batch = tuple(axis for axis in statement.axes if axis not in product.axes)
    body, stops = Block(statement.body), {}
    for axis, *_ in filter(None, (batch, product.rows, product.columns, product.terms)):
        if ends := statement.ends(axis):
            stops[axis] = bd.interval(ends, axis, statement.axes[axis])[1]
            body = Assuming(ends, axis, body.summary.writes)(body)
    if not stops:
        return statement, stops
    rewriter = Rewriter(code := Code())
    rewriter.splice(body)
    new = rewriter.substitution
    product = product._replace(left=new.scalar(product.left), right=new.scalar(product.right))
    stops = {axis: new.expr(stop) for axis, stop in stops.items()}
    if not any(isinstance(item, Store) for item in code.draft.items):
        return statement, {}
    return replace(statement, body=code.draft.items, product=product), stops


def is_deep(statement: Statement) -> bool:
    """Whether the product is mostly terms, so that threads had better share those."""
    product, store = statement.product, statement.store
    assert product is not None and store is not None
    sides = statement.count(product.rows) + statement.count(product.columns)
    return statement.count(product.terms) > 32 * sides and not (store.ordered or product.tiled)


def is_often_packed(statement: Statement, target: Target) -> bool:
    """Whether many rows meet a small right factor. A large one is packed about once."""
    assert statement.product is not None
    rows, columns, terms = map(statement.count, statement.product[:3])
    return rows >= target.reordering_rows and min(rows, columns, terms) < target.large_side


def with_mirror(statement: Statement, target: Target) -> list[Statement]:
    """A large `a @ a.T` needs only its upper triangle, and then a copy of that to the lower."""
    product, store = statement.product, statement.store
    if not (target.mirrors_products and product and store and _is_symmetric(statement)):
        return [statement]
    if statement.bounds or min(map(statement.count, product[:3])) < target.large_side:
        return [statement]
    names = [index.variable for index in store.indices]
    row, column = names.index(product.rows[0]), names.index(product.columns[0])

    def mirror(code: Code, at: Indices) -> None:
        across = list(at)
        across[row], across[column] = at[column], at[row]
        value, is_below = code.load(store.buffer, tuple(across)), ex.less(at[column], at[row])
        code.store(Store(store.buffer, at, value, guards=(is_below,), unique=True))

    half = replace(statement, product=product._replace(is_mirrored=True))
    return [half, *statements.statement(store.buffer.shape, mirror, statement.location)]


def _is_symmetric(statement: Statement) -> bool:
    product = statement.product
    assert product is not None
    match recipe(statement, product.left) + recipe(statement, product.right), *product[:2]:
        case [Load(guards=()) as a, Load(guards=()) as b], (row,), (column,):
            size = statement.axes[column]
            turned = tuple(ex.substitute(i, {row: ex.variable(column, size)}) for i in a.indices)
            return a.buffer is b.buffer and statement.axes[row] == size and turned == b.indices
    return False


def recipe(statement: Statement, scalar: Scalar) -> list[Item]:
    """The instructions that compute one of its registers."""
    needed, items = {getattr(scalar, "name", None)}, []
    for item in reversed(statement.body):
        if defines(item) in needed - {None}:
            needed |= uses(item)
            items.append(item)
    return items[::-1]


def unflatten(statement: Statement, axes: Sequence[int], flat: Expr) -> dict[int, Expr]:
    sizes = tuple(statement.axes.get(axis, 1) for axis in axes)
    strides = maps.c_strides(sizes)  # The first needs no `%`: its callers keep `flat` in range.
    digits = (flat // s % n if k else flat // s for k, (s, n) in enumerate(zip(strides, sizes)))
    return dict(zip(axes, digits, strict=True))
