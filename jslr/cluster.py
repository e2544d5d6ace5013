"""Joining the other processes of a run, each with its own GPUs."""

import os
import re
from collections.abc import Mapping

import jax

from jslr.errors import require


def join_hosts(coordinator: str | None, processes: int | None, process_id: int | None) -> None:
    """Starts `jax.distributed` when asked to, or in an `srun` step with several tasks."""
    given = [value is not None for value in (coordinator, processes, process_id)]
    require(
        all(given) or not any(given),
        "Give --coordinator, --num-processes and --process-id together.",
    )
    if coordinator or int(os.environ.get("SLURM_STEP_NUM_TASKS", "1")) > 1:
        jax.distributed.initialize(
            coordinator, processes, process_id, local_device_ids=_own_gpus(os.environ)
        )


def _own_gpus(env: Mapping[str, str]) -> list[int] | None:
    """A SLURM task's GPUs, numbered among those that it sees. None leaves the choice to JAX.

    JAX takes the one GPU numbered SLURM_LOCALID. A task that sees only its own has no such GPU,
    and a task with several would leave the rest idle.
    """
    if "SLURM_STEP_TASKS_PER_NODE" not in env or env.get("JAX_LOCAL_DEVICE_IDS"):
        return None
    tasks = _tasks_by_node(env["SLURM_STEP_TASKS_PER_NODE"])[int(env.get("SLURM_NODEID", 0))]
    visible = len([name for name in env.get("CUDA_VISIBLE_DEVICES", "").split(",") if name])
    if not visible:
        return [] if tasks == 1 else None  # JAX reads an empty list as no restriction
    sees_only_its_own = (
        visible < max(tasks, int(env.get("SLURM_GPUS_ON_NODE", 0)))
        or env.get("SLURM_GPUS_PER_TASK", "").rpartition(":")[2] == str(visible)  # [type:]count
    )
    if sees_only_its_own:
        return list(range(visible))
    each, task = visible // tasks, int(env["SLURM_LOCALID"])
    return list(range(task * each, (task + 1) * each))


def _tasks_by_node(text: str) -> list[int]:
    """SLURM writes 2, 2, 2, 1 as "2(x3),1"."""
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", text)
    return [int(tasks) for tasks, nodes in runs for _ in range(int(nodes or 1))]
