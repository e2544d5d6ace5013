"""Turning logits into probabilities, and deciding whether any sign is close."""

import dataclasses
from typing import NamedTuple

import numpy as np

from jslr.data.batch import Array
from jslr.data.labels import BULK, UNKNOWN, label_numbers
from jslr.models.similarity import Similarity
from jslr.recognition.embeddings import Embeddings
from jslr.recognition.scoring import Prototypes, leave_one_out_logits

_MOST_QUERIES = 3000
_REJECTED_SHARE = 0.1  # of the clips of known signs
_SIZES = (5, 20, 100, 500)
# What to expect of a dictionary, from signs that an encoder never trained on. The unit is the
# deviation of an unknown sign's closeness, so it carries over to other encoders.
_PRIOR_GAP, _PRIOR_SPREAD, _PRIOR_TEMPERATURE = 2.6, 1.4, 0.6
_PRIOR_REACH = 0.8  # of the way to an identical clip's closeness, at most
_PRIOR_CLIPS, _STRANGERS_WEIGHT = 8, 4


@dataclasses.dataclass(frozen=True)
class Calibration:
    sizes: list[int]  # of dictionaries
    temperatures: list[float]  # the best for each size
    thresholds: list[float]  # a clip whose best logit is lower matches no sign
    typical: float  # the median logit of a clip for its own sign

    def __post_init__(self) -> None:
        table = np.array([self.sizes, self.temperatures, self.thresholds], float)
        if not (np.isfinite(table + self.typical).all() and table[:2].min(1).min() > 0):
            raise ValueError("its calibration is not made of usable numbers")

    def probabilities(self, logits: Array) -> Array:
        gaps = logits - logits.max(-1, keepdims=True)
        weights = gaps.__array_namespace__().exp(
            gaps / self._for(logits.shape[-1], self.temperatures)
        )
        return weights / weights.sum(-1, keepdims=True)

    def threshold(self, size: int) -> float:
        return self._for(size, self.thresholds)

    def _for(self, size: int, by_size: list[float]) -> float:
        return float(np.interp(np.log(size), np.log(self.sizes), by_size))


class Trial(NamedTuple):
    """Clips that were tried as queries."""

    logits: np.ndarray  # (clips, signs)
    truth: np.ndarray
    has_own: np.ndarray  # whether its sign's prototype was made without it


def from_trial(
    trial: Trial, strangers: np.ndarray, size: int, similarity: Similarity
) -> Calibration | None:
    """For one dictionary, or None if it gives nothing to go on.

    With its own sign left out, a clip shows how close an unknown sign comes. `strangers` is the
    closeness of other signs, which counts where the dictionary has few.
    """
    is_own = trial.truth[:, None] == np.arange(size)
    rivals = np.where(is_own, -np.inf, trial.logits).max(1)[: len(is_own) * (size > 1)]
    values = np.concatenate([rivals, strangers])
    if len(values) < 2 or not np.ptp(values):
        return None
    share = _STRANGERS_WEIGHT / max(len(strangers), 1)
    weights = np.concatenate([np.full(len(rivals), (size - 1) / (size + 1)), share + 0 * strangers])
    unknown = np.average(values, weights=weights)
    spread = np.sqrt(np.average((values - unknown) ** 2, weights=weights))

    own = trial.logits[trial.has_own].max(1)
    count = len(own) + _PRIOR_CLIPS
    identical = similarity.scale if similarity.distance == "cosine" else 0.0
    expected = unknown + min(_PRIOR_GAP * spread, _PRIOR_REACH * (identical - unknown))
    typical = (own.sum() + _PRIOR_CLIPS * expected) / count
    own_spread = np.sqrt(
        (((own - typical) ** 2).sum() + _PRIOR_CLIPS * (_PRIOR_SPREAD * spread) ** 2) / count
    )
    # As many known signs are refused as unknown ones are accepted.
    threshold = (unknown * own_spread + typical * spread) / (spread + own_spread)

    temperature = _PRIOR_TEMPERATURE * spread
    if len(own) and size > 1:
        first = np.argsort(~is_own[trial.has_own], 1, kind="stable")
        fitted = _temperature(np.take_along_axis(trial.logits[trial.has_own], first, 1))
        temperature *= (fitted / temperature) ** (len(own) / (len(own) + 2 * _PRIOR_CLIPS))
    return Calibration([size], [float(temperature)], [float(threshold)], float(typical))


def calibrate(
    support: Embeddings, validation: Embeddings | None, similarity: Similarity
) -> Calibration:
    """Fits on val clips: against the support if it has most of their signs, else each other.

    With none, the support was trained on and would flatter, so only its rivals are believed.
    """
    logits, truth = _held_out_logits(support, validation, similarity)
    count, classes = logits.shape
    # Each row starts at its own class, and takes its rivals in a shuffled order.
    order = np.random.default_rng(0).permutation(classes)
    columns = order[(np.argsort(order)[truth, None] + np.arange(classes)) % classes]
    logits = logits[np.arange(count)[:, None], columns]
    sizes = [*(size for size in _SIZES if size < classes), classes]
    temperatures = [_temperature(logits[:, :size]) for size in sizes]
    thresholds = [float(np.quantile(logits[:, :size].max(1), _REJECTED_SHARE)) for size in sizes]
    for at, size in enumerate(sizes if validation is None else ()):
        trial = Trial(logits[:, :size], np.zeros(count, int), np.zeros(count, bool))
        if prior := from_trial(trial, np.zeros(0), size, similarity):
            temperatures[at] = max(temperatures[at], *prior.temperatures)
            thresholds[at] = min(thresholds[at], *prior.thresholds)
    return Calibration(sizes, temperatures, thresholds, float(np.median(logits[:, 0])))


def _temperature(logits: np.ndarray) -> float:
    """The one that makes the first column most likely."""
    gaps = logits - logits.max(1, keepdims=True)
    spread = float(np.std(gaps[np.isfinite(gaps)])) or 1.0
    # Smoothed labels keep the temperature above zero when every clip is right.
    smoothing = 1 / (len(gaps) + 2)
    target = (1 - smoothing) * gaps[:, 0].mean() - smoothing * spread

    def surprise(log_temperature: float) -> float:
        temperature = spread * float(np.exp(log_temperature))
        return float(np.log(np.exp(gaps / temperature).sum(1)).mean() - target / temperature)

    # It has one minimum, so thirds can be cut off. Importing SciPy would take longer.
    low, high = -6.0, 3.0
    while high - low > 0.02:
        left, right = (2 * low + high) / 3, (low + 2 * high) / 3
        low, high = (low, right) if surprise(left) < surprise(right) else (left, high)
    return spread * float(np.exp((low + high) / 2))


def _held_out_logits(
    support: Embeddings, validation: Embeddings | None, similarity: Similarity
) -> tuple[np.ndarray, np.ndarray]:
    prototypes = Prototypes(support, similarity)
    options = []
    if validation is not None:
        known = label_numbers(validation.labels, prototypes.labels) != UNKNOWN
        fresh = known & ~np.isin(validation.recordings, support.recordings)
        options += [(validation[fresh], prototypes, False)] if known.mean() >= BULK else []
        options += [(validation, Prototypes(validation, similarity), True)]
    for clips, among, leave_out in [*options, (support, prototypes, True)]:
        truth = label_numbers(clips.labels, among.labels)
        usable = np.flatnonzero(among.counts[truth] > leave_out)
        if len(usable):
            chosen = usable[:: -(-len(usable) // _MOST_QUERIES)]
            clips = clips[chosen]
            blocks = (
                leave_one_out_logits(clips, among) if leave_out else among.logits(clips.vectors)
            )
            return np.concatenate([logits for _, logits in blocks]), truth[chosen]
    # Every class has one clip, so each can only be compared with itself.
    logits = next(prototypes.logits(support.vectors))[1]
    return logits, label_numbers(support.labels[: len(logits)], prototypes.labels)
