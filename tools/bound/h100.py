"""An H100 SXM: its rates, and a target of cards that are not there."""

from jax.experimental import topologies

from jslr import runtime
from jslr.errors import UserError
from jslr.target import Target

KIND = "NVIDIA H100 80GB HBM3"
MEMORY = 84_929_347_584

MEMORY_RATE = 3.0e12  # bytes a second
LINK_RATE = 450e9  # bytes a second to the other cards: NVLink's nominal rate in one direction
LAUNCH_SECONDS = 2e-6
HALF_RATE, TF32_RATE, PLAIN_RATE = 790e12, 390e12, 60e12  # FLOP/s; the last without tensor cores

# Fields of XLA's GpuDeviceInfoProto.
_DEVICE = {
    "cuda_compute_capability": "{ major: 9 }",
    "clock_rate_ghz": 1.98,
    "core_count": 132,
    "fpus_per_core": 128,
    "memory_bandwidth": 3_352_320_000_000,
    "l2_cache_size": 50 * 2**20,
    "shared_memory_per_core": 228 * 2**10,
    "shared_memory_per_block": 48 * 2**10,
    "shared_memory_per_block_optin": 227 * 2**10,
    "registers_per_core_limit": 2**16,
    "registers_per_block_limit": 2**16,
    "threads_per_core_limit": 2048,
    "threads_per_block_limit": 1024,
    "threads_per_warp": 32,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
}


def absent_target(count: int = 1, card_bytes: int = MEMORY) -> Target:
    """Programs compile for it, but cannot run. Its pool is the one that `jslr train` takes."""
    fields = _DEVICE | {"device_memory_size": card_bytes}
    description = "\n".join(
        [
            'platform_name: "CUDA"',
            f'device_description_str: "{KIND}"',
            "runtime_version { major: 13 }",
            "dnn_version_info { major: 9 minor: 10 }",
            "gpu_device_info {",
            *(f"{name}: {value}" for name, value in fields.items()),
            "}",
        ]
    )
    try:
        topology = topologies.get_topology_desc(
            "h100", "cuda", target_config=description, topology=f"1x1x{count}"
        )
    except NotImplementedError as error:
        raise UserError(
            "Compiling for an H100 needs JAX's CUDA plugin, though no GPU. With Python 3.12 or "
            "later: pip install '.[cuda13]'"
        ) from error
    no_trials = {"xla_gpu_autotune_level": 0}  # they would need the card
    pool = runtime.GPU_POOL_SHARE * card_bytes
    return Target("gpu", KIND, tuple(topology.devices), pool, no_trials, absent=True)
