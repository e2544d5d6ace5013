"""Dividing an episode's groups among hosts, devices and chunks."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np
import psutil

from jslr.data.batch import PADDING, Episode
from jslr.errors import require
from jslr.training import hosts
from jslr.training.step import Learner, State

_USABLE_SHARE = 0.85  # of the free memory
# A step needs about half to twice the activations that it saves, by what the compiler makes of it.
_SURELY_FITS, _MAY_FIT = 0.5, 1.5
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


def groups_that_fit(groups: int, saved_per_group: int, whole_bytes: Callable[[], int]) -> int:
    """How many of a device's groups to take at once. `whole_bytes` compiles the step to know."""
    budget, saved = hosts.agreed(_memory_budget()), groups * saved_per_group
    if saved <= _SURELY_FITS * budget or (
        saved <= _MAY_FIT * budget and hosts.agreed(whole_bytes()) <= budget
    ):
        return groups
    # Once chunks are needed, larger ones gain nothing on a CPU and little on a GPU.
    on_cpu = jax.default_backend() == "cpu"
    return 1 if on_cpu else max(1, int(_SURELY_FITS * budget / saved_per_group / 2))


def check_fits(saved_per_chunk: int, step_bytes: Callable[[], int]) -> None:
    """A GPU reports a lack of memory itself; on a CPU the process would be killed."""
    free = _memory_budget() / _USABLE_SHARE + psutil.swap_memory().free
    if jax.default_backend() == "cpu" and saved_per_chunk > _SURELY_FITS * free:
        needed = step_bytes()
        require(
            needed <= free,
            f"A step needs {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB is free. "
            "Lower episode.group_size or frames.count, or use a GPU.",
        )


def saved_bytes(learner: Learner, state: State, group: Episode) -> int:
    """What the backward pass keeps of one group."""

    def pullback(state: State, chunk: Episode) -> object:
        def embed(params: object) -> jax.Array:
            return learner.embed(params, state.batch_stats, chunk)[0]

        return jax.vjp(embed, state.params["encoder"])[1]

    return sum(
        x.size * x.dtype.itemsize for x in jax.tree.leaves(jax.eval_shape(pullback, state, group))
    )


def _memory_budget() -> float:
    if stats := jax.local_devices()[0].memory_stats():
        return _USABLE_SHARE * stats["bytes_limit"]
    free = psutil.virtual_memory().available
    if _CGROUP_LIMIT.is_file() and (limit := _CGROUP_LIMIT.read_text().strip()).isdigit():
        free = min(free, int(limit) - psutil.Process().memory_info().rss)
    return _USABLE_SHARE * free / jax.local_device_count()
