"""A dictionary made ready for queries: its prototypes, with a metric and doubts fitted to it."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from jslr.data.batch import Array
from jslr.data.labels import UNKNOWN, label_numbers
from jslr.models.similarity import Similarity
from jslr.recognition import calibration
from jslr.recognition.calibration import Trial
from jslr.recognition.dictionary import Dictionary
from jslr.recognition.embeddings import Embeddings
from jslr.recognition.metric import Metric
from jslr.recognition.model import marks
from jslr.recognition.scoring import Prototypes, highest

_FOLDS = 5
_MOST_TRIED = 600  # in a fold
_STRANGERS = 200
_RULED_OUT = 1e4


@dataclasses.dataclass(frozen=True)
class Sign:
    label: str
    probability: float


class Match(NamedTuple):
    logits: Array  # (queries, signs)
    probabilities: Array
    closeness: Array  # the best logit
    known: Array


class Matcher:
    def __init__(
        self,
        dictionary: Dictionary,
        similarity: Similarity,
        trained: Embeddings,
        trained_on: np.ndarray | None = None,
    ) -> None:
        """`trained` holds the model's own prototypes, which stand in for signs not enrolled."""
        self._examples, self._similarity = dictionary.examples, similarity
        # Training clips would flatter a fit, so the model's own calibration serves them.
        recordings = self._examples.recordings
        seen = 0 if trained_on is None else np.isin(marks(recordings), trained_on).mean()
        enrolled = bool((recordings != "").all() and seen < 0.5)
        # The papers' encoders use distances, and keep the papers' plain prototypes.
        self._adapts = enrolled and similarity.distance == "cosine"
        self._metric, self.prototypes = self._fitted(self._examples)
        self.labels, self.calibration = self.prototypes.labels, dictionary.calibration
        if enrolled:
            strangers = trained[label_numbers(trained.labels, self.labels) == UNKNOWN]
            strangers = strangers[np.arange(0, len(strangers), len(strangers) // _STRANGERS + 1)]
            closest = self._logits(strangers.vectors).max(-1)
            fitted = calibration.from_trial(self._trial[0], closest, len(self.labels), similarity)
            self.calibration = fitted or self.calibration

    def __call__(self, vectors: Array, still: Array, threshold: float | None = None) -> Match:
        """A still clip matches only the signs that were enrolled still."""
        logits, still_signs = self._logits(vectors), self.prototypes.still
        if still_signs.any():
            logits -= _RULED_OUT * (still[:, None] & ~still_signs).astype(np.float32)
        closeness = logits.max(-1)
        known = closeness >= (self.threshold if threshold is None else threshold)
        known &= ~still | still_signs.any()
        return Match(logits, self.calibration.probabilities(logits), closeness, known)

    def best(self, match: Match, top: int) -> list[list[Sign]]:
        return [
            [Sign(self.labels[at], float(chances[at])) for at in highest(row, top)]
            for row, chances in zip(match.logits, match.probabilities, strict=True)
        ]

    @property
    def threshold(self) -> float:
        return self.calibration.threshold(len(self.labels))

    def similar(self, signs: np.ndarray) -> np.ndarray:
        """The logits of these signs' prototypes, each with its own at minus infinity."""
        vectors = self.prototypes.vectors
        logits = self._similarity.logits(vectors[signs], vectors)
        logits[np.arange(len(signs)), signs] = -np.inf
        return logits

    def misfits(self) -> list[tuple[int, str]]:
        """Each example that, left out, is clearly nearer to another sign, with that sign."""
        trial, rows = self._trial
        chances = self.calibration.probabilities(trial.logits)
        own = chances[np.arange(len(rows)), trial.truth]
        found = np.flatnonzero(trial.has_own & (chances.max(1, initial=0) > 4 * own))
        return [(int(rows[at]), self.labels[chances[at].argmax()]) for at in found]

    def _logits(self, vectors: Array) -> Array:
        vectors = self._metric(vectors) if self._metric else vectors
        return self._similarity.logits(vectors, self.prototypes.vectors)

    def _fitted(self, examples: Embeddings) -> tuple[Metric | None, Prototypes]:
        metric = Metric.fit(examples, self._similarity) if self._adapts else None
        return metric, Prototypes(
            metric.applied(examples) if metric else examples, self._similarity
        )

    @functools.cached_property
    def _trial(self) -> tuple[Trial, np.ndarray]:
        """Examples as queries, with the metric fitted without them; and which they are."""
        examples = self._examples
        truth = label_numbers(examples.labels, self.labels)
        sizes, order = np.bincount(truth), np.argsort(truth, kind="stable")
        places = np.empty_like(truth)
        places[order] = np.arange(len(truth)) - (sizes.cumsum() - sizes)[truth[order]]
        # Signs take turns, so that a fold leaves most of them all their examples.
        folds, logits, rows = (places + truth) % _FOLDS, [], []
        for fold in np.unique(folds):
            asked = (folds == fold) & (examples.recordings != "")
            metric, prototypes = self._fitted(examples[~(asked & (sizes[truth] > 1))])
            rows.append(np.flatnonzero(asked)[:_MOST_TRIED])
            vectors = examples.vectors[rows[-1]]
            logits.append(
                self._similarity.logits(metric(vectors) if metric else vectors, prototypes.vectors)
            )
        tried = np.concatenate(rows)
        return Trial(np.concatenate(logits), truth[tried], sizes[truth[tried]] > 1), tried
