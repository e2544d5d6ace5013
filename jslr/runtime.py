"""Process-wide set-up for JAX: compilation, its cache, and other hosts."""

import os
from typing import TypeVar

import jax
import platformdirs

from jslr.errors import require

T = TypeVar("T")


def enable_compilation_cache() -> None:
    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = platformdirs.user_cache_path("jslr") / "xla"
        jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def compiler_options() -> dict[str, str]:
    """On a CPU, XLA drops optimisation barriers before it fuses, unless that pass is off."""
    on_cpu = jax.default_backend() == "cpu"
    return {"xla_disable_hlo_passes": "cse_barrier_expander"} if on_cpu else {}


def stored(values: T) -> T:
    """On a CPU, makes XLA store these values and their gradients, given `compiler_options`.

    It would otherwise fuse a costly sum into each of its readers, and compute it for each.
    """
    return jax.lax.optimization_barrier(values) if jax.default_backend() == "cpu" else values


def join_hosts(coordinator: str | None, processes: int | None, process_id: int | None) -> None:
    """Starts `jax.distributed` when asked to, or in an `srun` step with several tasks."""
    given = [value is not None for value in (coordinator, processes, process_id)]
    require(
        all(given) or not any(given),
        "Give --coordinator, --num-processes and --process-id together.",
    )
    if coordinator or int(os.environ.get("SLURM_STEP_NUM_TASKS", "1")) > 1:
        jax.distributed.initialize(coordinator, processes, process_id)
