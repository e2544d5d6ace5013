"""Choosing the clips and the protocol for an evaluation."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jslr.data.dataset import Dataset, Split
from jslr.data.episodes import EpisodeSize
from jslr.errors import UserError, choose, require
from jslr.evaluation import episodic
from jslr.evaluation.accuracy import Result
from jslr.evaluation.breakdowns import summarise
from jslr.evaluation.exposure import Exposure
from jslr.evaluation.geometry import embedding_metrics
from jslr.evaluation.protocols import Scorer
from jslr.evaluation.support import OWN_TRAIN, SAME_SPLIT, TRAINED, Support, default_support
from jslr.evaluation.synonyms import Synonyms
from jslr.models.similarity import classifier_logits
from jslr.recognition.embeddings import Embeddings
from jslr.recognition.model import Description, Model


def default_episode(model: Description, split: Split) -> EpisodeSize:
    size = model.config.episode
    return episodic.largest_episode(split.labels, split.recordings, size.way, size.shot)


def choose_split(model: Model, data: Path | None, name: str | None) -> Split:
    """By default the test split, else val, else all of a dataset that the model never saw."""
    dataset = Dataset(data) if data else model.training_dataset()
    if name is None:
        name = next(name for name in ("test", "val", "train") if name in dataset.splits)
        require(
            name != "train" or dataset.fingerprint not in model.description.fingerprints,
            f"{dataset.path} has only the clips that the model trained on. Name other clips with "
            "--data, or score these with --split train.",
        )
    return dataset.split(name)


@dataclasses.dataclass
class Evaluation:
    """One split under one checkpoint. It is embedded once, whichever protocols follow."""

    model: Model
    split: Split
    support_path: Path | None = None
    synonyms: Synonyms | None = None
    adapts: bool = False

    @property
    def clips(self) -> Embeddings:
        return self.model.embed_split(self.split)

    @functools.cached_property
    def chosen_support(self) -> Support:
        if self.support_path:
            return Support("the train split of --support", "it was asked for")
        return default_support(self.model.description, self.split)

    @property
    def default_protocol(self) -> str:
        return "episodic" if self.chosen_support.source == SAME_SPLIT else "global"

    @functools.cached_property
    def support(self) -> Embeddings:
        own = self.model.description.fingerprints[0]
        if not self.support_path and self.chosen_support.source != OWN_TRAIN:
            dataset = self.split.dataset
            return self.model.training_examples(dataset if dataset.fingerprint == own else None)
        if self.support_split.dataset.fingerprint == own:
            return self.model.training_examples(self.support_split.dataset)
        return self.model.embed_split(self.support_split)

    @functools.cached_property
    def support_split(self) -> Split:
        if self.support_path:
            return Dataset(self.support_path).split("train")
        own = self.split.dataset.fingerprint == self.model.description.fingerprints[0]
        at_hand = own or self.chosen_support.source == OWN_TRAIN
        return (self.split.dataset if at_hand else self.model.training_dataset()).split("train")

    def score(
        self,
        protocol: str | None = None,
        disjoint: str | None = None,
        ways: Sequence[int] = (),
        shots: Sequence[int] = (),
        episodes: int = 1000,
    ) -> Result:
        """Under any protocol, with the embedding's metrics."""
        require(disjoint in (None, "signer", "source"), "disjoint must be signer or source.")
        if protocol == "global" and not self.support_path:
            self.chosen_support = Support(TRAINED, "--protocol global asks for them")
        protocol = protocol or ("episodic" if ways or shots else self.default_protocol)
        scorers = {
            "global": lambda: self.global_(disjoint),
            "episodic": lambda: self.episodic(ways, shots, episodes, disjoint),
            "full": lambda: self.full(disjoint),
            "kfold": self.kfold,
            "head": self.head,
        }
        scorer = choose(scorers, protocol, "The protocol")
        for flag, given, protocols in (
            ("--way and --shot", ways or shots, ["episodic"]),
            ("--support", self.support_path, ["global"]),
            ("--disjoint", disjoint, ["global", "full", "episodic"]),
            ("--metric adapted", self.adapts, ["global", "episodic", "kfold"]),
            ("--synonyms", self.synonyms, ["global", "full", "kfold", "head"]),
        ):
            require(
                not given or protocol in protocols,
                f"{flag} can be used with --protocol {' or '.join(protocols)}, not {protocol}.",
            )
        return scorer() | self.geometry()

    def global_(self, disjoint: str | None = None) -> Result:
        result = self._scorer.global_(self.clips, self.support, disjoint)
        return self._labelled(result | ({"head": self.head()} if self.model.classifier else {}))

    def head(self) -> Result:
        """Through the linear layer of a run that trained as a classifier."""
        require(self.model.classifier, "Only a run with objective.name 'classifier' has a head.")
        clips, labels = self.clips, self.model.description.labels
        blocks = iter([(slice(None), classifier_logits(self.model.classifier, clips.vectors))])
        unknown = np.zeros(len(labels), int), np.zeros(len(clips), bool)
        outcome = self._scorer.ranked(clips, blocks, labels, *unknown)
        result = summarise("head", clips, outcome, np.array(labels), self._scorer.exposure)
        return self._labelled({key: value for key, value in result.items() if key != "by_shots"})

    def full(self, disjoint: str | None = None) -> Result:
        if disjoint:
            return self._labelled(
                self._scorer.global_(self.clips, self.clips, disjoint) | {"protocol": "full"}
            )
        return self._labelled(self._scorer.full(self.clips))

    def kfold(self) -> Result:
        return self._labelled(self._scorer.kfold(self.clips))

    def episodic(
        self,
        ways: Sequence[int] = (),
        shots: Sequence[int] = (),
        episodes: int = 1000,
        disjoint: str | None = None,
    ) -> Result:
        """The first setting's result, with every setting's under `grid`."""
        usual = default_episode(self.model.description, self.split)
        settings = list(itertools.product(ways or [usual.way], shots or [usual.shot]))
        grid, skipped = [], []
        for way, shot in settings:
            size = EpisodeSize(way, shot, usual.query)
            try:
                grid.append(
                    episodic.score_episodic(
                        self.clips,
                        self.model.similarity,
                        size,
                        episodes,
                        self._scorer.exposure,
                        disjoint,
                        self.adapts,
                    )
                )
            except UserError as error:
                skipped.append({"way": way, "shot": shot, "reason": str(error)})
        if not grid:
            raise UserError(str(skipped[0]["reason"]))
        return self._labelled(grid[0] | {"grid": grid, "skipped": skipped})

    def geometry(self) -> Result:
        return embedding_metrics(self.clips.usable, self.model.similarity)

    @functools.cached_property
    def _scorer(self) -> Scorer:
        exposure = Exposure.of(self.model, self.split.dataset)
        return Scorer(self.model.similarity, self.synonyms, exposure, self.adapts)

    def _labelled(self, result: Result) -> Result:
        support, protocol = self.chosen_support, result["protocol"]
        if protocol == "head":
            support = Support("none", "the classifier's own layer names the sign")
        elif protocol != "global" and support.source != SAME_SPLIT:
            support = Support(SAME_SPLIT, f"the {protocol} protocol takes them")
        return result | {
            "support": support.source,
            "support_reason": support.reason,
            "metric": "adapted" if self.adapts and protocol != "head" else "plain",
            "split": self.split.name,
            "step": self.model.step,
            "synthetic": self.split.dataset.origin.synthetic,
        }
