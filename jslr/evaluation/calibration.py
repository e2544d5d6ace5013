"""Turning logits into probabilities, and deciding whether any sign is close."""

import dataclasses

import numpy as np

from jslr.data.batch import Array
from jslr.data.labels import UNKNOWN, label_numbers
from jslr.evaluation.embeddings import Embeddings
from jslr.evaluation.scoring import Prototypes, leave_one_out_logits
from jslr.models.similarity import Similarity

_MOST_QUERIES = 3000
_REJECTED_SHARE = 0.05  # of the clips of known signs


@dataclasses.dataclass(frozen=True)
class Calibration:
    temperature: float
    threshold: float  # a clip whose best logit is lower matches no sign
    typical: float  # the median logit of a clip for its own sign

    def probabilities(self, logits: Array) -> Array:
        gaps = logits - logits.max(-1, keepdims=True)
        weights = gaps.__array_namespace__().exp(gaps / self.temperature)
        return weights / weights.sum(-1, keepdims=True)


def calibrate(
    support: Embeddings, validation: Embeddings | None, similarity: Similarity
) -> Calibration:
    """Fits on validation clips: against the support where it has their signs, else each other.

    With none, support clips are left out in turn, which is optimistic if they were trained on.
    """
    from scipy.optimize import minimize_scalar

    logits, truth = _held_out_logits(support, validation, similarity)
    best = logits.max(1)
    gaps = logits - best[:, None]
    own = gaps[np.arange(len(truth)), truth]
    spread = float(np.std(gaps[np.isfinite(gaps)])) or 1.0

    def surprise(log_temperature: float) -> float:
        temperature = spread * float(np.exp(log_temperature))
        # Smoothed labels keep the temperature above zero when every clip is right.
        smoothing = 1 / (len(truth) + 2)
        target = (1 - smoothing) * own.mean() - smoothing * spread
        return float(np.log(np.exp(gaps / temperature).sum(1)).mean() - target / temperature)

    fit = minimize_scalar(surprise, bounds=(-6, 3), options={"xatol": 0.01})
    threshold, typical = float(np.quantile(best, _REJECTED_SHARE)), float(np.median(own + best))
    return Calibration(spread * float(np.exp(fit.x)), threshold, typical)


def _held_out_logits(
    support: Embeddings, validation: Embeddings | None, similarity: Similarity
) -> tuple[np.ndarray, np.ndarray]:
    prototypes = Prototypes(support, similarity)
    options = []
    if validation is not None:
        known = label_numbers(validation.labels, prototypes.labels) != UNKNOWN
        fresh = known & ~np.isin(validation.recordings, support.recordings)
        options += [(validation[fresh], prototypes, False)]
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
