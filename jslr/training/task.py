"""What a config asks to be learnt: how clips are drawn, and the loss on them."""

import dataclasses
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict

from jslr.data.dataset import Split
from jslr.data.episodes import BatchSampler, ClassIndex, EpisodeSampler, EpisodeSize, twin_families
from jslr.errors import require
from jslr.models.build import member_count
from jslr.models.similarity import Similarity
from jslr.training.objectives import ClassifierLoss, Objective, PrototypeLoss


class Task(NamedTuple):
    sampler: BatchSampler | EpisodeSampler
    objective: Objective
    labels: np.ndarray  # each clip's class, as the objective numbers them


def task_for(config: ConfigDict, split: Split) -> Task:
    episode, options, similarity = config.episode, config.objective, Similarity(**config.similarity)
    size = EpisodeSize(episode.way, episode.shot, episode.query)
    labels = np.unique(split.labels, return_inverse=True)[1]
    if options.name == "classifier":
        loss = ClassifierLoss(int(labels.max()) + 1, options.smoothing)
        return Task(BatchSampler(len(split), size, config.seed), loss, labels)

    require(options.name == "prototypes", "objective.name must be prototypes or classifier.")
    index = ClassIndex(split.labels, split.recordings)
    if episode.shrink:
        size = dataclasses.replace(size, way=int(np.clip((index.counts > 1).sum(), 2, size.way)))
    if options.merge_twins:
        labels = twin_families(labels, split.recordings)
    classes, members = int(labels.max()) + 1, member_count(config)
    objective = PrototypeLoss(
        size.way, similarity, classes, options.smoothing, options.proxies, members
    )
    return Task(EpisodeSampler(index, size, split.dataset.labels), objective, labels)
