"""The tiles and terms that a product can leave out because of a diagonal.

Only a triangle of its result may be needed, or a factor may be 0 outside one. That is a *sloping*
bound, on two of its rows, columns and terms. Plain `*` makes NaN of 0·∞, so for such a product
only an optimistic program leaves terms out, and it doubts a factor that isn't finite.
"""

from dataclasses import replace
from typing import NamedTuple

from indicial.index import bounds as bd
from indicial.index import expr as ex
from indicial.index.bounds import Bounds
from indicial.index.expr import ONE, ZERO, Expr
from indicial.schedule.statements import Statement


class Span(NamedTuple):
    first: Expr
    size: Expr


def sloping(statement: Statement, bounds: Bounds) -> Bounds:
    assert statement.product is not None
    roles = {role[0] for role in statement.product[:3] if len(role) == 1}
    others = statement.inner_names - roles
    return tuple(
        gap
        for gap in bounds
        if len(own := gap.variables & roles) == 2 and others.isdisjoint(gap.variables)
        if all(gap.stride(axis) for axis in own) and not gap.overflows
    )


class Triangles(NamedTuple):
    statement: Statement  # Without these bounds.
    needed: Bounds
    effective: Bounds

    @classmethod
    def of(cls, statement: Statement, *, is_optimistic: bool) -> "Triangles":
        product, store = statement.product, statement.store
        assert product is not None and store is not None
        needed, effective = (sloping(statement, x) for x in (store.needed, store.effective))
        if not (needed or effective):
            return cls(statement, (), ())
        store = replace(
            store,
            needed=tuple(gap for gap in store.needed if gap not in needed),
            effective=tuple(gap for gap in store.effective if gap not in effective),
        )
        on_terms = tuple(gap for gap in effective if not gap.variables.isdisjoint(product.terms))
        may_skip = is_optimistic or product.keeps_zeros
        rest = replace(statement, body=[*statement.body[:-1], store])
        return cls(rest, needed, on_terms if may_skip else ())

    @property
    def bounds(self) -> Bounds:
        return self.needed + self.effective

    def is_needed(self, rows: Span, columns: Span) -> Expr:
        result = ONE
        for gap in self._widest(self.needed, rows, columns):
            result = ex.minimum(result, ex.less(0, gap))
        return result

    def terms(self, rows: Span, columns: Span, run: Span) -> Span:
        """Those of the run that matter to the tile, counted from its first."""
        if not self.effective:
            return Span(ZERO, run.size)
        assert self.statement.product is not None
        (axis,), gaps = self.statement.product.terms, self._widest(self.effective, rows, columns)
        start, stop = (
            ex.minimum(ex.maximum(end - run.first, ZERO), run.size)
            for end in bd.interval(gaps, axis, self.statement.axes[axis])
        )
        return Span(start, ex.maximum(stop - start, ZERO))

    def _widest(self, bounds: Bounds, rows: Span, columns: Span) -> Bounds:
        """Each gap at the corner of the tile where it is largest."""
        assert self.statement.product is not None
        sides = list(zip(self.statement.product[:2], (rows, columns), strict=True))

        def corner(gap: Expr) -> dict[int, Expr]:
            slopes = ((role[0], gap.stride(role[0]) or 0, span) for role, span in sides)
            return {axis: x.first + (x.size - 1) * int(slope > 0) for axis, slope, x in slopes}

        return tuple(ex.substitute(gap, corner(gap)) for gap in bounds)
