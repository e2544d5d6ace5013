"""Process-wide set-up for the commands: the compilation cache, the allocator and other hosts."""

import ctypes
import os
import platform

import jax
import platformdirs

from jslr.errors import require

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # from glibc's malloc.h


def set_up() -> None:
    keep_freed_memory()
    enable_compilation_cache()


def enable_compilation_cache() -> None:
    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = platformdirs.user_cache_path("jslr") / "xla"
        jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def keep_freed_memory() -> None:
    """Stops glibc from returning large blocks to the kernel.

    A CPU step allocates its working memory anew, and faulting those pages in again costs
    more than all its element-wise arithmetic.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, -1)
        mallopt(_M_ARENA_MAX, 1)  # other arenas map every block over 64 MB afresh


def join_hosts(coordinator: str | None, processes: int | None, process_id: int | None) -> None:
    """Starts `jax.distributed` when asked to, or in an `srun` step with several tasks."""
    given = [value is not None for value in (coordinator, processes, process_id)]
    require(
        all(given) or not any(given),
        "Give --coordinator, --num-processes and --process-id together.",
    )
    if coordinator or int(os.environ.get("SLURM_STEP_NUM_TASKS", "1")) > 1:
        jax.distributed.initialize(coordinator, processes, process_id)
