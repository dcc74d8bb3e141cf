"""Cholesky, eigenvalue, QR and singular value decompositions.

The rules come from differentiating each defining equation, with dQ = Q Ω for an orthogonal Q and
an antisymmetric Ω.
"""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from indicial.index.maps import Shape
from indicial.ir.core import Value, bind
from indicial.ir.types import INT64, NDArray, Type
from indicial.primitives.linalg.matrix import Matrix
from indicial.primitives.linalg.routine import MatrixRoutine
from indicial.primitives.linalg.solvers import divide_by_lower, left_divide
from indicial.primitives.operation import Tangent

STATUS = Type(INT64, ())


class Fallible(MatrixRoutine):
    """The first result is 0 on success. After a failure the others are NaN."""

    needs_finite = True

    @abstractmethod
    def factorise(self, a: NDArray, /, **params: Any) -> Sequence[NDArray]: ...

    def apply(self, operands: Sequence[NDArray], /, **params: Any) -> Sequence[Any]:
        (a,) = operands
        if not self.needs_finite or np.isfinite(a).all():
            with suppress(np.linalg.LinAlgError):
                return 0, *self.factorise(a, **params)
        return 1, *(np.nan for _ in self.results([a.shape], **params)[1:])


class Cholesky(Fallible):
    """The status and the lower factor, of a symmetric matrix."""

    name = "cholesky"
    needs_finite = False

    def __call__(self, a: Value) -> list[Value]:
        return bind(self, [a])

    def results(self, shapes: Sequence[Shape], /, **_: Any) -> Sequence[Shape | Type]:
        return STATUS, shapes[0]

    def factorise(self, a: NDArray, /, **_: Any) -> Sequence[NDArray]:
        return [np.linalg.cholesky(a)]

    def jvp(
        self, _: Any, tangents: Sequence[Any], results: Sequence[Value], /, **params: Any
    ) -> list[Tangent]:
        """L⁻¹ dA L⁻ᵀ = L⁻¹ dL + (L⁻¹ dL)ᵀ, whose first term is lower triangular."""
        l, da = Matrix(results[1]), Matrix(tangents[0])
        both = divide_by_lower(l, divide_by_lower(l, da).T)
        return [None, (l @ ((both.lower() + both.lower(strictly=True)) * 0.5)).value]


class Eigh(Fallible):
    """The status, the ascending eigenvalues and perhaps the vectors, of a symmetric matrix.

    The `triangle` that LAPACK works on, "L" or "U", decides only the vectors' signs.
    """

    name = "eigh"
    effort = 10

    def __call__(self, a: Value, vectors: bool = True, triangle: str = "L") -> list[Value]:
        return bind(self, [a], vectors=vectors, triangle=triangle)

    def results(self, shapes: Sequence[Shape], /, **params: Any) -> Sequence[Shape | Type]:
        return [STATUS, shapes[0][:1], *[shapes[0]] * params["vectors"]]

    def factorise(self, a: NDArray, /, **params: Any) -> Sequence[NDArray]:
        return (
            np.linalg.eigh(a, params["triangle"]) if params["vectors"] else [np.linalg.eigvalsh(a)]
        )

    def jvp(
        self,
        operands: Sequence[Value],
        tangents: Sequence[Any],
        results: Sequence[Value],
        /,
        *,
        vectors: bool,
        triangle: str,
    ) -> list[Tangent]:
        """Vᵀ dA V = dΛ + Ω Λ − Λ Ω"""
        _, values, basis = results if vectors else self(operands[0])
        v = Matrix(basis)
        moved = Matrix(tangents[0]) @ v
        if not vectors:
            return [None, v.column_dots(moved)]
        w = v.by_column(values)
        turn = (v.T @ moved).off_diagonal() / (w - w.T + w.identity())
        return [None, v.column_dots(moved), (v @ turn).value]


class Qr(MatrixRoutine):
    """Q and R. With `full`, Q is square."""

    name = "qr"
    effort = 4

    def __call__(self, a: Value, full: bool = False) -> list[Value]:
        return bind(self, [a], full=full)

    def results(self, shapes: Sequence[Shape], /, **params: Any) -> Sequence[Shape | Type]:
        m, n = shapes[0]
        width = m if params["full"] else min(m, n)
        return (m, width), (width, n)

    def apply(self, operands: Sequence[NDArray], /, **params: Any) -> Sequence[Any]:
        return np.linalg.qr(operands[0], "complete" if params["full"] else "reduced")

    def jvp(
        self, _: Any, tangents: Sequence[Any], results: Sequence[Value], /, **params: Any
    ) -> list[Tangent]:
        """Qᵀ dA R⁻¹ = Ω + dR R⁻¹, whose last term is upper triangular."""
        da, (whole_q, whole_r) = Matrix(tangents[0]), map(Matrix, results)
        k = min(da.shape[-2:])
        q, r, rest = whole_q[:, :k], whole_r[:k, :], whole_q[:, k:]
        moved = divide_by_lower(r[:, :k].T, da[:, :k].T).T
        within = q.T @ moved
        turn = within.lower(strictly=True) - within.lower(strictly=True).T
        dq, dr = moved + q @ (turn - within), (q.T @ da - turn @ r).upper()
        if rest.shape[-1]:
            dq, dr = dq.beside(_reflected_rest(q, dq)), dr.padded(whole_r.shape)
        return [dq.value, dr.value]


def _reflected_rest(q: Matrix, dq: Matrix) -> Matrix:
    """How the full Q's other columns change.

    A product of k reflections differs from I by rank k, so they are I₂ + (Q₁ − I₁) W, and being
    orthogonal to Q₁ fixes W.
    """
    k = q.shape[-1]
    offset = q - q.identity()
    system = -offset[:k, :].T
    w = -left_divide(system, q[k:, :].T)
    return dq @ w - offset @ left_divide(system, dq[k:, :].T - dq[:k, :].T @ w)


class Svd(Fallible):
    """The status, the descending singular values and perhaps U and Vᵀ, square if `full`."""

    name = "svd"
    effort = 25

    def __call__(self, a: Value, vectors: bool = True, full: bool = False) -> list[Value]:
        return bind(self, [a], vectors=vectors, full=full)

    def results(self, shapes: Sequence[Shape], /, **params: Any) -> Sequence[Shape | Type]:
        (m, n), k = shapes[0], min(shapes[0])
        bases = [(m, m), (n, n)] if params["full"] else [(m, k), (k, n)]
        return [STATUS, (k,), *bases * params["vectors"]]

    def factorise(self, a: NDArray, /, **params: Any) -> Sequence[NDArray]:
        if not params["vectors"]:
            return [np.linalg.svd(a, compute_uv=False)]
        u, s, vt = np.linalg.svd(a, params["full"])
        return s, u, vt

    def jvp(
        self,
        operands: Sequence[Value],
        tangents: Sequence[Any],
        results: Sequence[Value],
        /,
        **params: Any,
    ) -> list[Tangent]:
        """Uᵀ dA V = dS + Ωᵤ S − S Ωᵥ"""
        _, values, left, right = results if params["vectors"] else self(operands[0])
        da, whole_u, whole_v, k = (
            Matrix(tangents[0]),
            Matrix(left),
            Matrix(right).T,
            values.shape[-1],
        )
        u, v = whole_u[:, :k], whole_v[:, :k]
        moved = da @ v
        if not params["vectors"]:
            return [None, u.column_dots(moved)]
        p = u.T @ moved
        s, half = p.by_column(values), p.off_diagonal() * 0.5
        together = (half + half.T) / (s - s.T + s.identity())
        opposed = (half - half.T) / (s + s.T + s.identity())

        def change(whole: Matrix, turn: Matrix, image: Matrix, inside: Matrix) -> Matrix:
            basis, rest = whole[:, :k], whole[:, k:]
            total = basis @ turn
            if basis.shape[-2] > k:
                total += (image - basis @ inside) / basis.by_column(values)
            # Any basis of the rest would do, so it turns as little as stays orthogonal.
            return total.beside(-basis @ (total.T @ rest)) if rest.shape[-1] else total

        du = change(whole_u, together + opposed, moved, p)
        dv = change(whole_v, together - opposed, da.T @ u, p.T)
        return [None, u.column_dots(moved), du.value, dv.T.value]


cholesky, eigh, qr, svd = Cholesky(), Eigh(), Qr(), Svd()
