"""What a config asks for: its episodes, its learner and its rates."""

import math
from collections.abc import Sequence

import jax
import numpy as np
from ml_collections import ConfigDict

from jslr import console
from jslr.data.batch import PADDING, Episode
from jslr.data.dataset import Split
from jslr.data.inputs import check_modality, input_for
from jslr.data.loader import EpisodeLoader
from jslr.data.mixture import Mixture, ingredients
from jslr.errors import require
from jslr.models.build import build_encoder, member_count
from jslr.models.gpu import choice
from jslr.pose.normalise import REVISION
from jslr.recognition.model import Description
from jslr.target import Target
from jslr.training.optimizer import Optimizer
from jslr.training.step import Learner, Rates, State
from jslr.training.task import task_for

_STATISTICS_RATE = 0.1


class Recipe:
    """Building one checks the config. It is quick: no clip is read and nothing is compiled."""

    def __init__(
        self,
        config: ConfigDict,
        splits: Sequence[Split],
        target: Target,
        origin: Description | None = None,
    ) -> None:
        """`splits` are the training clips of each dataset that the config names.

        A run goes on reading clips as its `origin` does: itself so far, or the model it starts as.
        """
        require(0 <= config.seed < 2**32, "seed must be from 0 to 2**32 - 1.")
        require(config.episode.group_size >= 2, "episode.group_size must be at least 2.")
        require(config.compute.chunk_groups >= 0, "compute.chunk_groups must be 0 or more.")
        self.config, self.target = config, target
        self.clips = Mixture(splits, ingredients(config.data), origin.parts if origin else ())
        self.revision = origin.revision if origin else REVISION
        self.input = input_for(config, self.clips.parts, self.revision)
        for split in splits:
            check_modality(split, self.input.modality)
        self.sampler, objective, self._labels = task_for(config, self.clips)
        batches = config.epochs * len(self.clips) / self.sampler.most_clips
        self.steps = math.ceil(batches) if config.epochs > 0 else config.steps
        self._optimizer = Optimizer(**config.optimizer)
        self.learner = Learner(
            build_encoder(config, target),
            self.input.augmentation(config.augment),
            objective,
            self._optimizer.transform(member_count(config) > 1),
        )
        self.kernels = config.compute.kernels
        choice.check_setting(self.kernels, self.learner.encoder, target)
        self._init = jax.jit(self.learner.init)

    def open_loader(self) -> EpisodeLoader:
        return EpisodeLoader(
            self.input.open(*self.clips.splits, visible=self.clips.visible_parts),
            self._labels,
            self.sampler,
            self.input.sampling,
            self.config.episode.group_size,
            self.config.seed,
        )

    def abstract_state(self, loader: EpisodeLoader) -> State:
        return self._init.eval_shape(np.uint32(0), one_group(loader).clips)

    def initial_state(self, loader: EpisodeLoader) -> State:
        """On the host."""
        with console.compiling("the initial weights"):
            return jax.device_get(self._init(np.uint32(self.config.seed), one_group(loader).clips))

    def rates(self, step: int) -> Rates:
        # A plain mean at first, so that short runs keep nothing of the initial statistics.
        statistics = max(_STATISTICS_RATE, 1 / step)
        return Rates(np.float32(self._optimizer.rate(step, self.steps)), np.float32(statistics))


def one_group(loader: EpisodeLoader, indexed: bool = False) -> Episode:
    """An empty group, which has the shapes of any other and needs no clip read."""
    return loader.episode(0, np.array([PADDING]), indexed)
