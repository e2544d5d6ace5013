"""Process-wide set-up for JAX, and what deep code may know of the program that it is traced for."""

import os
import warnings

import jax
import platformdirs

GPU_POOL_SHARE = 0.9  # of a card's memory in training, where JAX would take 0.75
_POOL_VARIABLES = "XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION"

# "cpu" or "gpu" inside a function that `Target.jit` traces, else None. JAX keys its caches by it.
traced_platform = jax.make_user_context(None)


def enable_compilation_cache() -> None:
    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = platformdirs.user_cache_path("jslr") / "xla"
        jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")


def enlarge_gpu_pool() -> None:
    """Call it before JAX first looks for devices. A share that the user has set stays."""
    if not any(os.environ.get(name) for name in _POOL_VARIABLES):
        os.environ[_POOL_VARIABLES[0]] = str(GPU_POOL_SHARE)
