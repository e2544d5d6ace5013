"""Dividing an episode's groups among hosts, devices and chunks."""

import dataclasses
from pathlib import Path

import jax
import numpy as np
import psutil

from jslr.data.batch import PADDING, Episode
from jslr.training.step import Learner, State

# Shares of memory for saved activations. A GPU saves few, and needs room to compute the rest.
_GPU_SHARE = 0.55
_CPU_SHARE = 0.45
_CGROUP_LIMIT = Path("/sys/fs/cgroup/memory.max")


@dataclasses.dataclass(frozen=True)
class Partition:
    groups: int
    chunks: int  # on each device, one after the other
    chunk_groups: int

    @classmethod
    def plan(cls, groups: int, most_per_chunk: int) -> "Partition":
        per_device = -(-groups // jax.device_count())
        if most_per_chunk >= per_device:
            return cls(groups, 1, per_device)
        # An empty group costs as much as a full one, so take the size that needs the fewest.
        size = min(range(most_per_chunk, 0, -1), key=lambda size: -per_device % size)
        return cls(groups, -(-per_device // size), size)

    @property
    def local_groups(self) -> np.ndarray:
        """The groups that this host loads, with PADDING where the division leaves a remainder."""
        numbers = np.arange(jax.device_count() * self.chunks * self.chunk_groups)
        numbers[self.groups :] = PADDING
        return numbers.reshape(jax.process_count(), -1)[jax.process_index()]

    def arrange(self, episode: Episode) -> Episode:
        """From this host's groups to (devices, chunks, groups, ...)."""
        leading = jax.local_device_count(), self.chunks, self.chunk_groups
        return jax.tree.map(lambda x: x.reshape(*leading, *x.shape[1:]), episode)


def groups_that_fit(learner: Learner, state: State, group: Episode, groups: int) -> int:
    """How many of a device's `groups` to take at once; `group` is a sample of one."""

    def pullback(state: State, chunk: Episode) -> object:
        def embed(params: object) -> jax.Array:
            return learner.embed(params, state.batch_stats, chunk)[0]

        return jax.vjp(embed, state.params["encoder"])[1]

    saved = jax.tree.leaves(jax.eval_shape(pullback, state, group))
    fitting = int(_memory_budget() // sum(x.size * x.dtype.itemsize for x in saved))
    if fitting >= groups:
        return groups
    # Once chunks are needed, larger ones gain nothing on a CPU and little on a GPU.
    return 1 if jax.default_backend() == "cpu" else max(1, fitting // 2)


def _memory_budget() -> float:
    """From the total rather than the free memory, so that a resumed run plans the same."""
    if stats := jax.local_devices()[0].memory_stats():
        return _GPU_SHARE * stats["bytes_limit"]
    total = psutil.virtual_memory().total
    if _CGROUP_LIMIT.is_file() and (limit := _CGROUP_LIMIT.read_text().strip()).isdigit():
        total = min(total, int(limit))
    return _CPU_SHARE * total / jax.local_device_count()
