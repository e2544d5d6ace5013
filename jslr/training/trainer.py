"""The loader and the step that a config describes."""

import functools
import math
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from jslr.data.batch import Episode
from jslr.data.dataset import Split
from jslr.data.inputs import check_modality, input_for
from jslr.data.loader import EpisodeLoader
from jslr.errors import require
from jslr.models.build import build_encoder, member_count
from jslr.training.optimizer import Optimizer
from jslr.training.partition import Partition, check_fits, groups_that_fit, saved_bytes
from jslr.training.step import Learner, Rates, State, parallel_step
from jslr.training.task import task_for

_STATISTICS_RATE = 0.1


class Trainer:
    """Building one checks the config; clips are read and the step compiled on first use."""

    def __init__(self, config: ConfigDict, split: Split, platform: str | None = None) -> None:
        require(0 <= config.seed < 2**32, "seed must be from 0 to 2**32 - 1.")
        require(config.episode.group_size >= 2, "episode.group_size must be at least 2.")
        require(config.compute.chunk_groups >= 0, "compute.chunk_groups must be 0 or more.")
        self._config, self._split = config, split
        self.input = input_for(config, split.usual_parts)
        check_modality(split, self.input.modality)
        self.sampler, objective, self._labels = task_for(config, split)
        batches = config.epochs * len(split) / self.sampler.most_clips
        self.steps = math.ceil(batches) if config.epochs > 0 else config.steps
        self._optimizer = Optimizer(**config.optimizer)
        self.learner = Learner(
            build_encoder(config, platform),
            self.input.augmentation(config.augment),
            objective,
            self._optimizer.transform(member_count(config) > 1),
        )
        self.chunk_limit = 0  # on the groups in a chunk, where a resumed run has one
        self.step = parallel_step(self.learner)

    @functools.cached_property
    def loader(self) -> EpisodeLoader:
        return EpisodeLoader(
            self.input.open(self._split),
            self._labels,
            self.sampler,
            self.input.sampling,
            self._config.episode.group_size,
            self._config.seed,
        )

    @functools.cached_property
    def partition(self) -> Partition:
        groups = self.loader.groups
        whole = Partition.plan(groups, groups)
        saved = saved_bytes(self.learner, self.abstract_state, self._one_group)
        most = self._config.compute.chunk_groups
        if not most and whole.chunk_groups > 1:
            most = groups_that_fit(whole.chunk_groups, saved, lambda: self._step_bytes(whole))
        plan = Partition.plan(groups, min(most or 1, self.chunk_limit or groups))
        if plan.chunk_groups == 1:  # no smaller chunk is left
            check_fits(saved, lambda: self._step_bytes(plan))
        return plan

    def _step_bytes(self, plan: Partition) -> int:
        episode = plan.arrange(self.loader.episode(0, plan.local_groups))
        compiled = self.step.lower(self.abstract_state, episode, self.rates(1)).compile()
        return compiled.memory_analysis().temp_size_in_bytes

    @functools.cached_property
    def abstract_state(self) -> State:
        return self._init.eval_shape(np.uint32(0), self._one_group.clips)

    def initial_state(self) -> State:
        return jax.device_get(self._init(np.uint32(self._config.seed), self._one_group.clips))

    def episode(self, step: int) -> Episode:
        """This host's share of a step's episode, arranged for `self.step`."""
        return self.partition.arrange(self.loader.episode(step, self.partition.local_groups))

    def rates(self, step: int) -> Rates:
        # A plain mean at first, so that short runs keep nothing of the initial statistics.
        statistics = max(_STATISTICS_RATE, 1 / step)
        return Rates(np.float32(self._optimizer.rate(step, self.steps)), np.float32(statistics))

    @functools.cached_property
    def _one_group(self) -> Episode:
        return self.loader.episode(0, np.array([0]))

    @functools.cached_property
    def _init(self) -> Any:
        return jax.jit(self.learner.init)
