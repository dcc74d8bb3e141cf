"""The cores and memory that this process may use. A container may get less than it can see."""

import math
import os
from collections.abc import Collection
from pathlib import Path

CONTROL_GROUP = Path("/sys/fs/cgroup")  # Linux. Each limit has a file in version 2, or else in 1.


def allowed_cores() -> Collection[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return range(os.cpu_count() or 1)


def usable_cores() -> int:
    quota = _limit("cpu.max") or _limit("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    cores = len(allowed_cores())
    return min(cores, math.ceil(quota[0] / quota[-1])) if quota else cores


def usable_bytes() -> int:
    limit = _limit("memory.max") or _limit("memory/memory.limit_in_bytes")
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE"), *limit])


def _limit(*names: str) -> list[int]:
    """The numbers in these files, or none if one is missing or sets no limit."""
    try:
        numbers = [
            int(word) for name in names for word in (CONTROL_GROUP / name).read_text().split()
        ]
    except (OSError, ValueError):
        return []
    return numbers if all(number > 0 for number in numbers) else []
