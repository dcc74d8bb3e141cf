"""Tiny budgets and vectors, so that small programs are tiled, chunked and recomputed."""

from dataclasses import asdict, replace

from indicial.ir.tuning import Tuning
from indicial.schedule import CpuTarget

_NARROW = CpuTarget(vector_bytes=16, vector_registers=16)
_BUDGETS = {name: size // 4096 for name, size in asdict(_NARROW).items() if name.endswith("_bytes")}

TUNING = Tuning(
    chunk_bytes=16, held_bytes=512, hoisted_bytes=256, deferred_bytes=0, deferred_terms=5
)
TARGET = replace(
    _NARROW,
    **_BUDGETS | {"vector_bytes": 16, "large_bytes": 2, "chained_bytes": 8, "huge_bytes": 64},
    halos_in_tile=1,
    fewest_tile_rows=6,
    shared_rows=7,
    shared_terms=6,
    large_side=8,
    reordering_uses=2,
    streamed_terms=2,
    streamed_panels=1,
    longest_nest=20,
    summed_at_once=2,
    outlined_work=1,
)
