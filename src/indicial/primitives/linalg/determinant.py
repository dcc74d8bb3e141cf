"""The determinant, whose derivatives exist at singular matrices too."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from indicial.index import maps
from indicial.index.maps import IndexMap, Shape
from indicial.ir.core import Value, bind, concrete
from indicial.ir.types import NDArray, Type
from indicial.primitives import elementwise as el
from indicial.primitives.control import cond
from indicial.primitives.indexing import gather
from indicial.primitives.linalg.factorisations import svd
from indicial.primitives.linalg.matrix import Matrix
from indicial.primitives.linalg.routine import MatrixRoutine
from indicial.primitives.linalg.solvers import left_divide, lu
from indicial.primitives.operation import Tangent
from indicial.primitives.reduction import reduce, reduce_all

SMALL = 3  # Up to this size, cofactors are written out as polynomials.
WEAK_PIVOT = 1e-5  # With a pivot this far below the largest, det(A) A⁻ᵀ differentiates badly.


class Determinant(MatrixRoutine):
    """The sign, and the determinant or with `logarithm` that of its magnitude."""

    name = "determinant"

    def __call__(self, a: Value, logarithm: bool = False) -> list[Value]:
        return bind(self, [a], logarithm=logarithm)

    def results(self, shapes: Sequence[Shape], /, **_: Any) -> Sequence[Shape | Type]:
        return (), ()

    def apply(self, operands: Sequence[NDArray], /, **params: Any) -> Sequence[Any]:
        sign, logarithm = np.linalg.slogdet(operands[0])
        return sign, logarithm if params["logarithm"] else np.linalg.det(operands[0])

    def jvp(
        self,
        operands: Sequence[Value],
        tangents: Sequence[Any],
        results: Sequence[Value],
        /,
        *,
        logarithm: bool,
    ) -> list[Tangent]:
        a, da = Matrix(operands[0]), Matrix(tangents[0])
        slopes = left_divide(a, a.identity()).T if logarithm else _cofactors(a, results[1])
        return [None, reduce((slopes * da).value, [len(a.shape) - 2, len(a.shape) - 1])]


determinant = Determinant()


def _det(a: Matrix) -> Value:
    return determinant(a.value)[1]


def _cofactors(a: Matrix, det: Value) -> Matrix:
    if a.shape[-1] <= SMALL:
        return _small_cofactors(a)
    factors, last = lu(a.value), [len(a.shape) - 2]
    pivots = el.absolute(factors.diagonal())
    floor = el.multiply(reduce(pivots, last, "maximum"), WEAK_PIVOT)
    any_weak = reduce_all(el.less_equal(reduce(pivots, last, "minimum"), floor), "maximum")
    branches = (
        lambda: [_cofactors_by_svd(a).value],
        lambda: [(left_divide(a, a.identity(), factors).T * a.filled(det)).value],
    )
    known = concrete(any_weak)  # Tracing the long branch would take longer than the short one runs.
    return Matrix((cond(any_weak, *branches) if known is None else branches[not known]())[0])


def _small_cofactors(a: Matrix) -> Matrix:
    n = a.shape[-1]
    *batch, i, j = maps.axes(a.shape)

    def rolled(down: int, across: int) -> Matrix:
        return Matrix(
            gather(a.value, IndexMap(a.shape, (*batch, (i + down) % n, (j + across) % n)))
        )

    if n == 3:
        return rolled(1, 1) * rolled(2, 2) - rolled(1, 2) * rolled(2, 1)
    return rolled(1, 1) * (a.identity() * 2.0) - rolled(1, 1) if n == 2 else a.identity()


def _cofactors_by_svd(a: Matrix) -> Matrix:
    """Turns the matrix, by constant rotations, so that its weakest directions come last.

    Those form a small block whose cofactors need no division. If the leading block is singular
    too, the result vanishes to second order through that block's determinant and the small one's
    cofactors, so any inverse serves for the determinant's first three derivatives.
    """
    fixed, k = Matrix(el.stop_gradient(a.value)), a.shape[-1] - SMALL
    _, values, left, right = svd(fixed.value)
    u, vt = Matrix(left), Matrix(right)
    # The rotations' rounding stays out of the value: this is exactly diagonal.
    turned = a.by_column(values) * a.identity() + u.T @ (a - fixed) @ vt.T
    lead = turned[:k, :k]
    negligible = el.less_equal(a.by_column(values).value, _noise(a, values))
    patched = lead + (Matrix(el.cast(negligible, values.dtype)) * a.identity())[:k, :k]
    inverse = left_divide(patched, lead.identity())
    across, down = inverse @ turned[:k, k:], turned[k:, :k] @ inverse
    schur = turned[k:, k:] - turned[k:, :k] @ across
    rows, columns = u[:, k:] - u[:, :k] @ down.T, vt[k:, :] - across.T @ vt[:k, :]
    total = rows @ _small_cofactors(schur) @ columns
    total += u[:, :k] @ inverse.T @ vt[:k, :] * a.filled(_det(schur))
    return total * a.filled(el.multiply(_det(lead), determinant((u @ vt).value)[0]))


def _noise(a: Matrix, values: Value) -> Value:
    """A singular value this small would overflow in the inverse's derivatives."""
    return a.filled(el.multiply(reduce(values, [len(values.shape) - 1], "maximum"), 1e-60)).value
