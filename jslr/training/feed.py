"""A step's input, as one plan wants it: shapes to compile for, and arrays on the devices."""

from typing import Any

import jax
import numpy as np

from jslr.data.loader import EpisodeLoader
from jslr.data.poses import PoseBank
from jslr.footprint import MOST_VALUES
from jslr.target import abstract
from jslr.training.plan import Plan
from jslr.training.recipe import Recipe, one_group
from jslr.training.step import Batch

_BANK_SHARE = 0.125  # of a device's memory; a larger bank would crowd out the activations


def bank_that_fits(loader: EpisodeLoader, memory: float) -> PoseBank | None:
    """With the poses on the devices, an episode travels as places in them."""
    bank = loader.source
    if not isinstance(bank, PoseBank) or bank.frames.size > MOST_VALUES:
        return None
    return bank if bank.frames.nbytes <= _BANK_SHARE * memory else None


class Feed:
    """No method waits for another host, so any thread may call them."""

    def __init__(
        self, recipe: Recipe, loader: EpisodeLoader, bank: PoseBank | None, plan: Plan
    ) -> None:
        self._recipe, self._loader, self._bank, self._plan = recipe, loader, bank, plan
        self._groups = plan.local_groups(loader.groups, recipe.target)
        self._replicated, self._divided = recipe.target.replicated, recipe.target.divided

    def abstract_bank(self) -> Any:
        return abstract(self._bank.frames, self._replicated) if self._bank else None

    def abstract_batch(self) -> Batch:
        leading = len(self._recipe.target.devices) * self._plan.chunks, self._plan.chunk_groups
        return Batch(
            abstract(one_group(self._loader, self._bank is not None), self._divided, leading),
            abstract(self._recipe.rates(1), self._replicated),
        )

    def placed_bank(self) -> jax.Array | None:
        if self._bank is None:
            return None
        if self._recipe.target.is_cpu:
            # JAX shares the host's memory only where it is aligned, as that of its own arrays is.
            self._bank.frames = np.asarray(jax.device_put(self._bank.frames))
        return self.replicate(self._bank.frames)

    def host_batch(self, step: int) -> Batch:
        """This host's share of a step's episode, as (chunks of its devices, groups, ...)."""
        episode = self._loader.episode(step, self._groups, self._bank is not None)
        size = self._plan.chunk_groups
        chunks = jax.tree.map(lambda x: x.reshape(-1, size, *x.shape[1:]), episode)
        return Batch(chunks, self._recipe.rates(step))

    def placed_batch(self, step: int) -> Batch:
        episode, rates = self.host_batch(step)
        return Batch(
            jax.make_array_from_process_local_data(self._divided, episode), self.replicate(rates)
        )

    def replicate(self, tree: Any) -> Any:
        """`jax.device_put` would first compare the values of all hosts."""
        return jax.make_array_from_process_local_data(self._replicated, tree)
