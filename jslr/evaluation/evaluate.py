"""Choosing the clips and the protocol for an evaluation."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jslr.data.dataset import Dataset, Split
from jslr.data.episodes import EpisodeSize
from jslr.data.labels import UNKNOWN, label_numbers
from jslr.errors import require
from jslr.evaluation import episodic
from jslr.evaluation.accuracy import Result
from jslr.evaluation.breakdowns import summarise
from jslr.evaluation.embeddings import Embeddings
from jslr.evaluation.geometry import embedding_metrics
from jslr.evaluation.model import Model
from jslr.evaluation.protocols import Scorer
from jslr.evaluation.synonyms import Synonyms
from jslr.models.similarity import classifier_logits
from jslr.training.run import Run


def default_protocol(run: Run, split: Split) -> str:
    names = [split.dataset.labels[label] for label in set(split.labels)]
    return "global" if (label_numbers(names, run.labels) != UNKNOWN).any() else "episodic"


def default_episode(run: Run, split: Split) -> EpisodeSize:
    size = run.config.episode
    return episodic.largest_episode(split.labels, split.recordings, size.way, size.shot)


def choose_split(run: Run, data: Path | None, name: str | None) -> Split:
    """By default the test split, else val, else all of a dataset that the run never saw."""
    dataset = Dataset(data) if data else run.training_dataset()
    if name is None:
        name = next(name for name in ("test", "val", "train") if name in dataset.splits)
        require(
            name != "train" or dataset.fingerprint != run.dataset_fingerprint,
            f"{dataset.path} has only the clips that the run trained on. Name other clips with "
            "--data, or score these with --split train.",
        )
    return dataset.split(name)


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """One split under one checkpoint. It is embedded once, whichever protocols follow."""

    model: Model
    split: Split
    support_path: Path | None = None
    synonyms: Synonyms | None = None

    @property
    def clips(self) -> Embeddings:
        return self.model.embed_split(self.split)

    @property
    def default_protocol(self) -> str:
        return "global" if self.support_path else default_protocol(self.model.run, self.split)

    @property
    def support(self) -> Embeddings:
        if (
            self.support_path
            and self.support_split.dataset.fingerprint != self.model.run.dataset_fingerprint
        ):
            return self.model.embed_split(self.support_split)
        # The run keeps its prototypes, so its dataset is opened only if they are missing.
        return self.model.training_dictionary(lambda: self.support_split.dataset).examples

    @functools.cached_property
    def support_split(self) -> Split:
        if self.support_path:
            return Dataset(self.support_path).split("train")
        own = self.split.dataset.fingerprint == self.model.run.dataset_fingerprint
        return (self.split.dataset if own else self.model.run.training_dataset()).split("train")

    def global_(self, disjoint: str | None = None) -> Result:
        result = self._scorer.global_(self.clips, self.support, disjoint)
        return self._labelled(result | ({"head": self.head()} if self.model.classifier else {}))

    def head(self) -> Result:
        """Through the linear layer of a run that trained as a classifier."""
        require(self.model.classifier, "Only a run with objective.name 'classifier' has a head.")
        clips, labels = self.clips, self.model.run.labels
        blocks = iter([(slice(None), classifier_logits(self.model.classifier, clips.vectors))])
        unknown = np.zeros(len(labels), int), np.zeros(len(clips), bool)
        result = summarise(
            "head", clips, self._scorer.ranked(clips, blocks, labels, *unknown), np.array(labels)
        )
        return self._labelled(
            {
                key: value
                for key, value in result.items()
                if key not in ("by_shots", "queries_with_twin")
            }
        )

    def full(self, disjoint: str | None = None) -> Result:
        if disjoint:
            return self._labelled(
                self._scorer.global_(self.clips, self.clips, disjoint) | {"protocol": "full"}
            )
        return self._labelled(self._scorer.full(self.clips))

    def kfold(self) -> Result:
        return self._labelled(self._scorer.kfold(self.clips))

    def episodic(
        self, ways: Sequence[int] = (), shots: Sequence[int] = (), episodes: int = 1000
    ) -> Result:
        """The first setting's result, with every setting's under `grid`."""
        usual = default_episode(self.model.run, self.split)
        grid = [
            episodic.score_episodic(
                self.clips, self.model.similarity, EpisodeSize(way, shot, usual.query), episodes
            )
            for way, shot in itertools.product(ways or [usual.way], shots or [usual.shot])
        ]
        return self._labelled(grid[0] | {"grid": grid})

    def geometry(self) -> dict[str, float]:
        return embedding_metrics(self.clips, self.model.similarity)

    @property
    def _scorer(self) -> Scorer:
        return Scorer(self.model.similarity, self.synonyms)

    def _labelled(self, result: Result) -> Result:
        synthetic = self.split.dataset.origin.synthetic
        return result | {"split": self.split.name, "step": self.model.step, "synthetic": synthetic}
