"""Enrolls a split's signs, 20 at a time from 3 clips each, and predicts the rest of their clips.

The split's other signs serve as unknown ones; where it has no others, each sign is also left out in
turn. Use signs that the model never trained on: see hold_out.py.
"""

import collections

import numpy as np
import tables
from scipy.stats import mannwhitneyu

from jslr.cli import reporting_errors
from jslr.data.labels import UNKNOWN, label_numbers
from jslr.data.records import decode_pose
from jslr.errors import ClipError, require
from jslr.evaluation.evaluate import Evaluation
from jslr.pose.clip import PoseClip
from jslr.recognition.dictionary import Dictionary
from jslr.recognition.embeddings import Embeddings
from jslr.recognition.matching import Matcher
from jslr.recognition.scoring import rank

SIGNS, SHOTS, DRAWS, BINS = 20, 3, 20, 10
JITTER = 0.002  # of the frame's height, as a tracker's on a still picture


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    bins = np.minimum(confidence * BINS, BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(right))


def frozen(evaluation: Evaluation, rng: np.random.Generator) -> Embeddings:
    """Each clip's middle frame with a hand, held for a second. Only moving signs' are counted."""
    clip_input, features, kept = evaluation.model.encoding.input, [], []
    for at in np.flatnonzero(evaluation.clips.counts):
        clip = decode_pose(evaluation.split.record(at))
        shown = np.flatnonzero(clip.scores[:, 91:].any(1))
        frames = np.full(25, shown[len(shown) // 2])
        points = clip.keypoints[frames] + rng.normal(0, JITTER * clip.height, (25, 133, 2))
        try:
            features.append(
                clip_input.features(PoseClip(points, clip.scores[frames], clip.width, clip.height))
            )
        except ClipError:
            continue
        kept.append(at)
    clips, source = evaluation.clips[np.array(kept)], clip_input.source(features)
    return Embeddings(
        **vars(clips)
        | {"vectors": evaluation.model.embed(source), "still": clip_input.still(source)}
    )


def measure(evaluation: Evaluation) -> list[object]:
    model, clips, rng = evaluation.model, evaluation.clips, np.random.default_rng(0)
    trained, stills, found = (
        model.trained_signs(),
        frozen(evaluation, rng),
        collections.defaultdict(list),
    )
    signs = [
        sign for sign, count in collections.Counter(clips.usable.labels).items() if count > SHOTS
    ]
    require(len(signs) >= SIGNS, f"The split needs {SIGNS} signs with over {SHOTS} clips.")

    def matcher(examples: np.ndarray) -> Matcher:
        dictionary = Dictionary(clips[examples], model.weights_id, trained.calibration)
        return Matcher(dictionary, model.similarity, trained.examples)

    for _ in range(DRAWS):
        chosen = rng.choice(signs, SIGNS, replace=False)
        pools = (np.flatnonzero((clips.labels == sign) & (clips.counts > 0)) for sign in chosen)
        examples = np.concatenate([rng.choice(pool, SHOTS, replace=False) for pool in pools])
        queries, whole = (
            clips[~np.isin(clips.recordings, clips.recordings[examples])],
            matcher(examples),
        )
        truth, match = (
            label_numbers(queries.labels, whole.labels),
            whole(queries.vectors, queries.still),
        )
        own, shown = truth != UNKNOWN, queries.counts > 0
        found["right"] += [(rank(match.logits, truth).rank == 0)[own] & shown[own]]
        found["confidence"] += [(match.probabilities.max(1) * shown)[own]]
        found["own"] += [np.c_[match.closeness, match.known & shown][own]]
        found["other"] += [np.c_[match.closeness, match.known & shown][~own]]
        for sign in chosen if own.all() else ():
            absent = queries[queries.labels == sign]
            match = matcher(examples[clips.labels[examples] != sign])(absent.vectors, absent.still)
            found["other"] += [np.c_[match.closeness, match.known]]
        held = stills[np.isin(stills.labels, np.array(whole.labels)[~whole.prototypes.still])]
        found["frozen"] += [whole(held.vectors, held.still).known]
    right, confidence, own, other, held = map(np.concatenate, found.values())
    return [
        f"{right.mean():.1%}",
        f"{calibration_error(confidence, right):.3f}",
        f"{mannwhitneyu(own[:, 0], other[:, 0]).statistic / len(own) / len(other):.3f}",
        f"{own[:, 1].mean():.0%} / {other[:, 1].mean():.0%} / {held.mean():.0%}",
    ]


def main() -> None:
    rows = [
        [name, *measure(evaluation)]
        for name, group in tables.seed_groups(tables.parser(__doc__).parse_args()).items()
        for evaluation in group
    ]
    header = ["model", "top-1", "calibration error", "AUROC", "known: enrolled / other / frozen"]
    tables.print_table("Enrolled signs", header, rows)


if __name__ == "__main__":
    raise SystemExit(reporting_errors(main))
