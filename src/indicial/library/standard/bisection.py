"""Finds values' places in a sorted table, by bisection without branches."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from indicial.frontend.arrays.array import Array, is_traced, wrap
from indicial.frontend.arrays.conversion import as_array, value_of
from indicial.frontend.arrays.promotion import where
from indicial.index.expr import capacity
from indicial.index.maps import is_open
from indicial.ir.core import Value
from indicial.ir.types import INT64, is_complex, is_float
from indicial.library.standard.creation import arange, zeros
from indicial.library.standard.elementwise import isnan, maximum
from indicial.library.standard.joining import concat
from indicial.primitives import control

UNROLLED_STEPS = 5  # With no more, a search fuses with the work around it.
NARROWED_STEPS = 7  # With fewer, there is too little to save by `in_runs`.
RUN = 512  # Neighbours that are sought together.
FEWEST_RUNS = 32  # Fewer save less time than they take to compile.


def places(table: Array, sought: Array, side: str) -> Array:
    """As `searchsorted` gives them, for arrays of one dtype. The table's NaNs are last."""
    if is_complex(table.dtype):
        passes = _precedes if side == "left" else lambda entry, x: ~_precedes(x, entry)
        return _Search(table, passes, None).of_each(sought)
    search = _Search(table, operator.lt if side == "left" else operator.le, table.size)
    if side == "left" and is_float(table.dtype):
        numbers = search._replace(passes=lambda entry, _: ~isnan(entry))
        search = search._replace(place_of_nan=numbers.bisected(zeros(())))
    return search.of_each(sought)


def _precedes(a: Array, b: Array) -> Array:
    """Complex numbers rank by which parts are NaN, then the real part, then the other."""

    def keys(z: Array) -> list[Array]:
        re, im = z.real, z.imag
        return [2 * isnan(re) + isnan(im), *(where(isnan(x), 0, x) for x in (re, im))]

    (nans, re, im), (other_nans, other_re, other_im) = keys(a), keys(b)
    by_parts = where(re == other_re, im < other_im, re < other_re)
    return where(nans == other_nans, by_parts, nans < other_nans)


class _Search(NamedTuple):
    """A value's place is the number of the table's first entries that it passes."""

    table: Array
    passes: Callable[[Array, Array], Array]
    place_of_nan: Any  # None if `passes` knows.

    @property
    def steps(self) -> int:
        return capacity(self.table.size).bit_length()

    def of_each(self, sought: Array) -> Array:
        if self.steps <= UNROLLED_STEPS or not sought.ndim:
            return self.bisected(sought)
        is_many = not is_open(sought.shape) and sought.size >= FEWEST_RUNS * RUN
        if is_many and self.steps >= NARROWED_STEPS and not is_complex(sought.dtype):
            return self.in_runs(sought.reshape(-1)).reshape(sought.shape)

        def of_element(*at: Value) -> list[Value]:
            return [value_of(self.bisected(sought.get(tuple(map(wrap, at)))))]

        return wrap(control.build(sought.shape, of_element)[0])  # So it runs in chunks.

    def in_runs(self, sought: Array) -> Array:
        """Neighbours are often close, as on a grid. Then a run needs little of the table."""

        def of_run(k: Value) -> list[Value]:
            run = sought.get(wrap(k) * RUN + arange(RUN))
            least, most = run.min(), run.max()
            first, last = where(isnan(least), 0, self.bisected(least)), self.bisected(most)
            return [value_of(self.bisected(run, first, maximum(last - first, 0)))]

        found = wrap(control.build((sought.size // RUN,), of_run)[0]).reshape(-1)
        rest = sought[found.size :]
        return concat([found, self.of_each(rest)]) if rest.size else found

    def bisected(self, x: Array, first: Any = 0, span: Any = None) -> Array:
        """The place is from `first` to `first + span`, and each step halves that."""
        span = self.table.size if span is None else span
        span = as_array(span) if is_traced(span) else span  # A length can't be shifted.

        def further(found: Any, t: Array | int) -> Array:
            stride = ((span >> t) + 1) >> 1
            entry = self.table.get(found + (stride - 1))
            return where(self.passes(entry, x), found + stride, found)

        def step(t: Value, carries: list[Value]) -> list[Value]:
            goes_on = value_of(span >> wrap(t) > 3) if is_traced(span) else np.array(True)
            return [goes_on, value_of(further(wrap(carries[0]), wrap(t) + 1))]

        found = further(zeros((), INT64) + first, 0)
        if self.steps <= UNROLLED_STEPS:
            found = reduce(further, range(1, self.steps), found)
        else:
            found = wrap(control.loop(self.steps - 1, True, [value_of(found)], step)[0])
        return found if self.place_of_nan is None else where(isnan(x), self.place_of_nan, found)
