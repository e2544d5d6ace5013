"""What a config asks to be learnt: how clips are drawn, and the loss on them."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from jslr import own_classes
from jslr.data import episodes
from jslr.data.mixture import Mixture
from jslr.errors import choose
from jslr.models.build import member_count
from jslr.models.similarity import Similarity
from jslr.training.objectives import ClassifierLoss, Objective, PrototypeLoss

LOSSES: dict[str, type] = {"prototypes": PrototypeLoss, "classifier": ClassifierLoss}


class Task(NamedTuple):
    sampler: episodes.Sampler
    objective: Objective
    labels: np.ndarray  # each clip's class, as the objective numbers them


def task_for(config: ConfigDict, clips: Mixture) -> Task:
    options, labels = config.objective.to_dict(), clips.labels
    name, merging = options.pop("name"), options.pop("merge_twins", False)
    sampler, kind = _sampler(config, clips), _loss_class(name)
    if name == "classifier":
        options.pop("proxies", None)
        options.pop("leave_one_out", None)
    elif merging:
        labels = episodes.twin_families(labels, clips.recordings)
    # A preset's keys that are switched off mean nothing to a loss that lacks them.
    for key in {"smoothing", "proxies", "leave_one_out"} - {
        field.name for field in dataclasses.fields(kind)
    }:
        if not options.get(key):
            options.pop(key, None)
    offered = {
        "way": sampler.size.way,
        "classes": int(labels.max()) + 1,
        "similarity": Similarity(**config.similarity),
        "members": member_count(config),
    }
    return Task(sampler, own_classes.instance(kind, "objective", options, offered), labels)


def _loss_class(name: str) -> type:
    def is_loss(kind: type) -> bool:
        methods = "init", "__call__"
        return dataclasses.is_dataclass(kind) and all(method in dir(kind) for method in methods)

    if not own_classes.is_own(name):
        return choose(LOSSES, name, "objective.name")
    wanted = "a dataclass with the methods init and __call__"
    return own_classes.import_class(name, "objective.name", wanted, is_loss)


def _sampler(config: ConfigDict, clips: Mixture) -> episodes.Sampler:
    """A dataset's episode draws among its own signs, with clips from any that shares them."""
    size = episodes.EpisodeSize(config.episode.way, config.episode.shot, config.episode.query)
    index, samplers = episodes.ClassIndex(clips.labels, clips.recordings), list[Any]()
    for own in clips.clips:
        if config.objective.name == "classifier":
            samplers.append(episodes.BatchSampler(own, size, config.seed))
            continue
        classes = np.unique(clips.labels[own])
        usable = int(np.clip((index.counts[classes] > 1).sum(), 2, size.way))
        fitted = dataclasses.replace(size, way=usable) if config.episode.shrink else size
        samplers.append(episodes.EpisodeSampler(index, fitted, clips.names, classes=classes))
    weights = [setting.weight for setting in clips.settings]
    return samplers[0] if len(samplers) == 1 else episodes.MixedSampler(samplers, weights)
