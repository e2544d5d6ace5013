"""Turning logits into probabilities, and deciding whether any sign is close."""

import dataclasses

import numpy as np

from jslr.data.batch import Array
from jslr.data.labels import BULK, UNKNOWN, label_numbers
from jslr.models.similarity import Similarity
from jslr.recognition.embeddings import Embeddings
from jslr.recognition.scoring import Prototypes, leave_one_out_logits

_MOST_QUERIES = 3000
_REJECTED_SHARE = 0.1  # of the clips of known signs
_SIZES = (5, 20, 100, 500)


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
        weights = gaps.__array_namespace__().exp(gaps / self._for(logits, self.temperatures))
        return weights / weights.sum(-1, keepdims=True)

    def known(self, logits: Array) -> Array:
        return logits.max(-1) >= self._for(logits, self.thresholds)

    def _for(self, logits: Array, by_size: list[float]) -> float:
        return float(np.interp(np.log(logits.shape[-1]), np.log(self.sizes), by_size))


def calibrate(
    support: Embeddings, validation: Embeddings | None, similarity: Similarity
) -> Calibration:
    """Fits on val clips: against the support if it has most of their signs, else each other.

    With none, support clips are left out in turn, which is optimistic if they were trained on.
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
    return Calibration(sizes, temperatures, thresholds, float(np.median(logits[:, 0])))


def _temperature(logits: np.ndarray) -> float:
    """The one that makes the first column most likely."""
    from scipy.optimize import minimize_scalar

    gaps = logits - logits.max(1, keepdims=True)
    spread = float(np.std(gaps[np.isfinite(gaps)])) or 1.0
    # Smoothed labels keep the temperature above zero when every clip is right.
    smoothing = 1 / (len(gaps) + 2)
    target = (1 - smoothing) * gaps[:, 0].mean() - smoothing * spread

    def surprise(log_temperature: float) -> float:
        temperature = spread * float(np.exp(log_temperature))
        return float(np.log(np.exp(gaps / temperature).sum(1)).mean() - target / temperature)

    return spread * float(
        np.exp(minimize_scalar(surprise, bounds=(-6, 3), options={"xatol": 0.01}).x)
    )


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
