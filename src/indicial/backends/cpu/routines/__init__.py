"""Native code for the primitives that are library calls.

Each is written by the function with its name, from a `RoutineWriter`, a `FlatArray` for each
operand and result, and the primitive's parameters.
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from indicial.backends.cpu.assembly import Function, Module, Operand
from indicial.backends.cpu.maths import special
from indicial.backends.cpu.routines import (
    banded,
    compressed,
    determinants,
    fourier,
    fourier_tables,
    gaps,
    lapack,
    partitions,
    pocketfft,
    quicksort,
    rows,
    schur,
    small,
)
from indicial.backends.cpu.routines.abreast import abreast
from indicial.backends.cpu.routines.writer import RoutineWriter, flat_array
from indicial.backends.cpu.values import Value
from indicial.ir.types import INT64, NDArray, Type
from indicial.primitives.linalg.routine import MatrixRoutine
from indicial.primitives.linalg.solvers import solve
from indicial.primitives.routine import Routine
from indicial.transforms.pairs.memory import OnMemory

__all__ = ["NativeRoutine", "address_of", "emit_routine"]

_WRITERS: dict[str, Callable[..., None]] = {
    "argpartition": partitions.argpartition,
    "partition": partitions.partition,
    "sort": quicksort.sort,
    "argsort": rows.argsort,
    "cumulative_sum": rows.cumulative_sum,
    "largest": rows.largest,
    "banded_lu": banded.banded_lu,
    "cholesky": lapack.cholesky,
    "cofactors": determinants.cofactors,
    "determinant": determinants.determinant,
    "eig": lapack.eig,
    "eigh": lapack.eigh,
    "fourier": fourier.fourier,
    "lower_product": lapack.lower_product,
    "lu": lapack.lu,
    "over_gaps": gaps.over_gaps,
    "pivoting": determinants.pivoting,
    "qr": lapack.qr,
    "row_products": compressed.row_products,
    "schur": schur.schur,
    "solve": lapack.solve,
    "solve_banded": banded.solve_banded,
    "solve_triangular": lapack.solve_triangular,
    "svd": lapack.svd,
    "sylvester": schur.sylvester,
    "triangular_root": schur.triangular_root,
}

_SMALL_WRITERS: dict[str, Callable[..., None]] = {
    "cholesky": small.cholesky,
    "determinant": partial(determinants.determinant, lu=small.lu),
    "lu": small.lu,
    "qr": small.qr,
    "solve": small.solve,
    "solve_triangular": small.solve_triangular,
    "svd": lapack.tall_svd,
}


class NativeRoutine(NamedTuple):
    name: str
    scratch_bytes: int
    symbols: dict[str, int | NDArray]  # What it takes from outside: an address, or a table.


def address_of(symbol: str) -> int | NDArray:
    """Of what compiled code takes from outside. Cached code knows it only by name."""
    if symbol.startswith(fourier_tables.PREFIX):
        return fourier_tables.contents(symbol)
    for library in (special, pocketfft, quicksort):
        if symbol.startswith(library.PREFIX):
            return int(library.address_of(symbol))
    return lapack.address_of(symbol)


def emit_routine(
    module: Module,
    primitive: Routine,
    operands: Sequence[Type],
    results: Sequence[Type],
    params: Mapping[str, Any],
    *,
    numbers: Sequence[str] = (),
) -> NativeRoutine:
    """Defines `void @name(ptr operand…, ptr result…, ptr scratch)` for one application.

    The arrays are C-ordered, and don't overlap unless the primitive works `in_place`. A parameter
    follows for each of `numbers`: "stop" is where the row ends, and "tile" is which one to do.
    """
    if isinstance(primitive, OnMemory) and isinstance(primitive.routine, MatrixRoutine):
        operands = primitive.originals(operands)  # These are written once for both kinds.
        primitive = primitive.routine
        results = primitive.infer(operands, **params)
    types = (*operands, *results)
    variant = repr((list(map(str, types)), sorted(params.items()), numbers)).encode()
    name = f"indicial.{primitive.name}.{hashlib.blake2b(variant, digest_size=8).hexdigest()}"
    pointers = [f"%array{k}" for k in range(len(types))]
    parameters = ", ".join(f"ptr {pointer}" for pointer in (*pointers, "%scratch"))
    parameters += "".join(f", i64 %{number}" for number in numbers)
    code = Function(module, f"define internal void @{name}({parameters}) nounwind noinline")
    writer = RoutineWriter(code)
    arrays = [flat_array(code, at, *type_) for at, type_ in zip(pointers, types, strict=True)]
    given: dict[str, Any] = {x: Value(code, Operand(f"%{x}", INT64)) for x in numbers}
    write = _WRITERS[primitive.name]
    if isinstance(primitive, MatrixRoutine) and primitive.is_small(operands, **params):
        write = _SMALL_WRITERS[primitive.name]
    if "tile" in numbers:
        given["tiling"] = primitive.tiling(operands, **params)
    if "tile" in numbers and isinstance(primitive, MatrixRoutine):
        parts = arrays[: len(operands)], arrays[len(operands) :]
        lanes, unread = given["tiling"].together, int(primitive is solve)
        abreast(writer, partial(write, **params), *parts, given["tile"], lanes, unread)
    else:
        write(writer, *arrays, **params, **given)
    code.do("ret void")
    module.require(name, lambda: code)
    return NativeRoutine(name, writer.scratch_bytes, writer.symbols)
