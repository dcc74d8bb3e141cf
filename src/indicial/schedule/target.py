"""What the scheduler is told about the machine, with every threshold that is tuned to one.

The constants that stay beside their code aren't for tuning. They bound the time to compile or the
rounding error, or are the units of a cost model.
"""

from dataclasses import dataclass
from typing import TypeVar

KB, MB = 1 << 10, 1 << 20
NEVER = 1 << 62  # As a threshold.
LINE_BYTES = 64  # Of a cache.


@dataclass(frozen=True, kw_only=True)
class Target:
    """For the steps that all back ends share. Work is counted in operations."""

    fuse: bool = True
    parallel_work: int = 40_000  # Roughly the least that is worth sharing among threads.

    # What is stored, and where.
    reread_bytes: int = 32 * KB  # One cheap step from a larger array is taken at each read.
    rereads: int = 4  # With more reads than this, it is stored after all.
    reused_bytes: int = 2 * MB  # A larger array is computed where its successor will be.
    register_carry_bytes: int = 128  # A larger carry stays in memory.
    swapped_bytes: int = 1 * KB  # A larger carry swaps with its next value, and isn't copied.
    swaps_carries: bool = False  # Whether a carry may take over the memory of another.
    large_bytes: int = 2 * MB  # See `most_stored`.
    huge_bytes: int = 64 * MB

    # Fusion.
    short_axis: int = 8  # A shorter one goes inside any axis that is twice as long.
    cached_bytes: int = 512 * KB  # A larger buffer misses the cache when read across its grain.
    tiled_bytes: int = 1 * MB  # Products are tiled only to keep a larger buffer out of memory.
    chained_bytes: int = NEVER  # Likewise stencils. See `chains`.

    # Products.
    smallest_side: int = 6  # With fewer rows, columns or terms, a product is a plain loop.
    reordering_rows: int = 192  # With so many, it would pack its other factor several times.
    reordering_uses: int = NEVER  # Of each element, for a copy in a better order to pay.
    contiguous_batch: int = NEVER  # With one so long, a plain loop runs in vectors along it.
    large_side: int = 192  # Of a product that packs both its factors, each about once.
    mirrors_products: bool = False  # Whether half of a large `a @ a.T` is copied from the other.
    skips_triangles: bool = False  # Whether a product may leave out the zeros of a factor.
    fused_reads: int = 4  # Of each element. With fewer, a multiply-add only waits on memory.

    # Loops.
    unrolled_length: int = 700  # The most instructions that unrolling may make of a nest.
    split_steps: int = 4  # Of a loop that is worth more copies of its body.
    short_row: int = 16  # Rows that can be no longer run side by side, under a mask.
    ragged_steps: int = 64  # The least that is guessed for the length of a long ragged row.
    skipped_work: int = 18  # Less isn't worth a branch that may be mispredicted.

    def most_stored(self, scale: int) -> int:
        """The bytes beyond which a temporary is oversized, and so is computed again for each use.

        `scale` is the size of the largest operand or result of its region.
        """
        return min(max(self.large_bytes, 8 * scale), max(self.huge_bytes, 2 * scale))


AnyTarget = TypeVar("AnyTarget", bound=Target)


@dataclass(frozen=True, kw_only=True)
class CpuTarget(Target):
    vector_bytes: int
    vector_registers: int
    threads: int = 1
    reread_bytes: int = 4 * KB
    swapped_bytes: int = 256
    swaps_carries: bool = True
    mirrors_products: bool = True
    skips_triangles: bool = True
    is_optimistic: bool = False  # See `optimism`.

    # Chains of stencils.
    chained_bytes: int = 512 * KB
    halo_bytes: int = 128  # One along a vector's lanes is a multiple of this.
    most_halo_rows: int = 8  # With more, a tile outgrows the cache. Two chains are quicker.
    halos_in_tile: int = 8  # A shorter one computes too much twice. Data in cache need twice this.

    # Products.
    reordering_uses: int = 24
    contiguous_batch: int = 32
    tile_bytes: int = 256 * KB  # Of the largest temporary in a tile of fused products.
    fewest_tile_rows: int = 48  # Over so many rows, packing the other factor pays off.
    tiles_each: int = 9  # For each thread, so that they still share evenly if the axis ends early.
    panel_bytes: int = 32 * KB  # Of the packed columns, which should stay in the first cache.
    row_block_bytes: int = 256 * KB  # Half of a second-level cache.
    grouped_bytes: int = 64 * KB  # Of the panels that a product packs at once.
    large_grouped_bytes: int = 1 * MB
    shared_rows: int = 16  # With fewer of either, a product is quicker with code of its own.
    shared_terms: int = 48
    streamed_terms: int = 16  # So many rows of a factor can be fetched ahead at once.
    streamed_panels: int = 32  # Shorter rows end before that begins.
    streamed_bytes: int = 8 * MB  # A smaller factor may be in a cache.
    unpacked_strips: int = 6  # So few read a panel where it lies.
    tallest_strip: int = 8  # Enough sums to hide a multiply-add's latency. More only add code.

    # Vectors.
    first_cache_bytes: int = 32 * KB
    lane_local_bytes: int = 16 * KB  # Of a loop's locals, of which each lane has its own.
    lane_sums_bytes: int = 32 * KB  # Of the lanes' own copies of an array that they all add to.
    long_chain: int = 48  # Of dependent integer operations. Only more lanes can fill its waits.
    waiting_chain: int = 12  # Of operations in an inner loop. Longer, its steps hardly overlap.
    busy_chains: int = 4  # Independent ones, which can keep the arithmetic units busy.
    repacking_reuse: int = 6  # How often each element must be used for a repacked copy to pay.
    serial_runs: int = 8  # A loop may become serial if those around it have so many steps.

    # Threads.
    copy_work: int = 6  # Of clearing and merging one element of a private copy.
    library_threads_work: int = 30_000  # From here BLAS may start threads, to compete with ours.
    tasks_bytes: int = 256 * MB  # The most that the temporaries of all a loop's tasks may take.
    most_turns: int = 4096  # More uneven steps even out, and would share lines of the cache.
    leading: int = 2  # A loop needs so many times `parallel_work` to be shared for its own sake.
    shifting: int = 16  # One whose ends move from run to run needs so many times.
    following: int = 16  # A loop this many times too small is still divided if its data are.

    # Emitting.
    selected_work: int = 8  # Both sides of a branch that does no more are run.
    short_step: int = 500  # A longer step has other work to do while it waits for a result.
    ahead_bytes: int = 512  # So far ahead, a loop fetches rows that are at most half as long.
    outlined_work: int = 4000  # A nest this large is a function of its own, which compiles faster.
    longest_nest: int = 500  # Instructions. So are the loops inside a longer one.
    summed_at_once: int = 32  # A long sum is a tree with this many terms at each node.
