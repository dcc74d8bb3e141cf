"""What the scheduler is told about the machine, and about how hard to try."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    vector_bytes: int
    vector_registers: int
    threads: int
    parallel_work: int  # Roughly the fewest operations that are worth sharing among threads.
    fuse: bool = True
