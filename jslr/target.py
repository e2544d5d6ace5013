"""The devices that programs are compiled for, which need not be present."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from jslr import host_memory, runtime

AXIS = "devices"
COMPILER_OPTIONS: dict[str, dict[str, Any]] = {
    # With this pass, XLA drops the barriers of `barriers.stored` before it fuses.
    "cpu": {"xla_disable_hlo_passes": "cse_barrier_expander"},
    "gpu": {
        # XLA would give 3-D convolutions channels first, and transpose around each of them.
        "xla_gpu_force_conv_nhwc": True,
        # This pass pads both operands of a weight's gradient. cuBLAS splits such sums by itself.
        "xla_disable_hlo_passes": "splitk-rewriter",
    },
}


@dataclasses.dataclass(frozen=True)
class Target:
    platform: str  # "cpu" or "gpu"
    kind: str  # such as "NVIDIA H100 80GB HBM3"
    devices: tuple[Any, ...]  # of all hosts
    memory: float  # the bytes that programs and their arrays may take on each device
    extra_options: Mapping[str, Any] = dataclasses.field(default_factory=dict, hash=False)
    absent: bool = False  # programs compile for it, but cannot run

    @classmethod
    def present(cls, devices: Sequence[Any] | None = None) -> "Target":
        """These devices, or all that JAX finds, with the memory that is free now."""
        devices = tuple(devices or jax.devices())
        local = _local(devices)
        if local[0].platform == "cpu":
            memory = host_memory.free_bytes() / len(local)
        else:
            memory = min(map(_free_in_pool, local))
        return cls(local[0].platform, local[0].device_kind, devices, memory)

    def __str__(self) -> str:
        return f"{len(self.devices)} x {self.kind}"

    @property
    def is_cpu(self) -> bool:
        return self.platform == "cpu"

    @property
    def local_devices(self) -> list[Any]:
        return _local(self.devices)

    @property
    def mesh(self) -> jax.sharding.Mesh:
        return jax.sharding.Mesh(np.array(self.devices), (AXIS,))

    @property
    def replicated(self) -> jax.NamedSharding:
        return jax.NamedSharding(self.mesh, jax.P())

    @property
    def divided(self) -> jax.NamedSharding:
        """Along the first axis."""
        return jax.NamedSharding(self.mesh, jax.P(AXIS))

    @property
    def compiler_options(self) -> dict[str, Any]:
        return {**COMPILER_OPTIONS.get(self.platform, {}), **self.extra_options}

    def jit(self, function: Callable[..., Any], dtype: Any, **options: Any) -> Any:
        """`jax.jit` for this target, of a function that computes in `dtype`."""
        rounds_to_tf32 = not self.is_cpu and np.dtype(dtype) == np.float32

        @functools.wraps(function)
        def traced(*args: Any) -> Any:
            with contextlib.ExitStack() as stack:
                stack.enter_context(runtime.traced_platform(self.platform))
                if rounds_to_tf32:
                    stack.enter_context(jax.default_matmul_precision("highest"))
                return function(*args)

        return jax.jit(traced, compiler_options=self.compiler_options or None, **options)


def abstract(tree: Any, sharding: Any, leading: tuple[int, ...] = ()) -> Any:
    """Shapes to compile for. `leading` takes the place of each array's first axis."""

    def shape_of(x: Any) -> jax.ShapeDtypeStruct:
        shape = (*leading, *x.shape[1:]) if leading else x.shape
        return jax.ShapeDtypeStruct(shape, jax.dtypes.result_type(x.dtype), sharding=sharding)

    return jax.tree.map(shape_of, tree)


def _local(devices: Sequence[Any]) -> list[Any]:
    return [device for device in devices if device.process_index == jax.process_index()]


def _free_in_pool(device: Any) -> float:
    """An allocator without a pool knows no limit, so only running out will tell."""
    stats = device.memory_stats() or {}
    return (stats.get("bytes_limit") or math.inf) - stats.get("bytes_in_use", 0)
