"""How many threads are worth starting."""

import os


def usable_cores() -> int:
    """The cores that this process may run on, which SLURM or `taskset` can make few."""
    if hasattr(os, "sched_getaffinity"):  # macOS has no affinity
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
