"""The sizes that steer the transforms of a program. `state.tuning` holds those in force."""

from typing import NamedTuple


class Tuning(NamedTuple):
    """The defaults suit a CPU. They are needed before there is a target, as `grad` vectorises."""

    chunk_bytes: int = 1 << 12  # How much of a batched loop's carries is worked on at a time.
    held_bytes: int = 1 << 21  # The most that is stored whole, unless an operand is as large.
    product_lanes: int = 48  # A smaller chunk makes poor rows for a matrix product.
    fewest_ragged: int = 64  # Fewer ragged rows run abreast.
    hoisted_bytes: int = 1 << 20  # A larger value leaves a loop only if an operand is as large.
    wide_step: int = 1 << 14  # A loop's step with an array of so many elements needs no company.
    wide_branch: int = 1 << 8  # Nor does one with so many in a branch, which few steps may take.
    short_strip: int = 64  # Elements abreast, in an inner loop whose run-time count may be small.
    longest_masked: int = 1 << 20  # A run-time count with a looser bound is taken in strips.
    strip_bytes: int = 1 << 15  # Of what a recurrence records at a time, for work that is abreast.
    recorded_size: int = 16  # The most elements in one value that it records.
    divided_work: int = 24  # Less work on single numbers isn't worth taking out of a recurrence.
    skewed_work: int = 50  # A table whose steps do less isn't worth filling by diagonals.
    band_rows: int = 32  # So many of its rows advance together.
    fewest_compressed: float = 1 << 10  # A sparse matrix with fewer entries is fused as a scatter.
    patience: int = 1 << 20  # Steps of a `while` before the lanes that wait for it are rehearsed.
    smallest_product: int = 6  # With fewer rows, columns or terms, a product is a plain loop.
    deferred_bytes: int = 1 << 16  # A loop adds smaller products to their sum as it makes them.
    deferred_terms: int = 128  # Of the product that larger ones wait to become.
