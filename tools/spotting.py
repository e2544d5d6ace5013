"""Joins a split's clips into recordings, and sets spotting beside predicting one clip at a time.

20 signs are enrolled from 3 clips each, and a third of the joined clips are of other signs. With no
other signs, 14 are enrolled. A spot is right if its label is, and its middle lies in that clip.
"""

import collections
from collections.abc import Iterator

import numpy as np
import tables

from jslr.cli import reporting_errors
from jslr.data.records import decode_pose
from jslr.evaluation.evaluate import Evaluation
from jslr.pose.clip import PoseClip
from jslr.recognition.dictionary import Dictionary
from jslr.recognition.matching import Matcher
from jslr.recognition.spotting import Spotter

SIGNS, SHOTS, JOINED, DRAWS, USUAL_FPS = 20, 3, 45, 4, 15
BETWEEN = "hands leave", "hands rest", "no pause"
JITTER = 0.002  # of the frame's height


def frames(clip: PoseClip, between: str, rng: np.random.Generator) -> Iterator[tuple]:
    """Each frame's length in seconds, its pose, and whether it is the clip's own."""
    period, shown = 1 / (clip.fps or USUAL_FPS), np.flatnonzero(clip.scores[:, 91:].any(1))
    own = range(len(clip.scores)) if between == BETWEEN[0] else range(shown[0], shown[-1] + 1)

    def pause(at: int) -> Iterator[tuple]:
        for _ in range(round(rng.uniform(0.3, 0.8) / period) * (between != BETWEEN[2])):
            points = clip.keypoints[at] + rng.normal(0, JITTER * clip.height, (133, 2))
            yield period, points, clip.scores[at] * (between == BETWEEN[1]), False

    yield from pause(own[0])
    yield from ((period, clip.keypoints[at], clip.scores[at], True) for at in own)
    yield from pause(own[-1])


def measure(evaluation: Evaluation) -> list[str]:
    model, clips, rng = evaluation.model, evaluation.clips, np.random.default_rng(0)
    sizes, trained = collections.Counter(clips.usable.labels), model.trained_signs()
    signs = [sign for sign, count in sizes.items() if count > SHOTS]
    counts = collections.defaultdict(lambda: np.zeros(2))  # twice the hits; answers and truths
    for _ in range(DRAWS):
        chosen = rng.choice(signs, SIGNS if len(sizes) > SIGNS else 14, replace=False)
        pools = (np.flatnonzero((clips.labels == sign) & (clips.counts > 0)) for sign in chosen)
        examples = np.concatenate([rng.choice(pool, SHOTS, replace=False) for pool in pools])
        dictionary = Dictionary(clips[examples], model.weights_id, trained.calibration)
        matcher = Matcher(dictionary, model.similarity, trained.examples)
        fresh = ~np.isin(clips.recordings, clips.recordings[examples]) & (clips.counts > 0)
        own = rng.permutation(np.flatnonzero(fresh & np.isin(clips.labels, chosen)))[
            : 2 * JOINED // 3
        ]
        others = rng.permutation(np.flatnonzero(fresh & ~np.isin(clips.labels, chosen)))
        joined = rng.permutation(np.concatenate([own, others[: len(own) // 2]]))

        match = matcher(clips.vectors[joined], clips.still[joined])
        right = np.array(matcher.labels)[match.logits.argmax(1)] == clips.labels[joined]
        counts["predict"] += 2 * (right & match.known).sum(), match.known.sum() + len(own)
        for between in BETWEEN:
            spotter, time, spots, spans = Spotter(model, matcher), 0.0, [], []
            for at in joined:
                clip, times = decode_pose(evaluation.split.record(at)), []
                for period, points, scores, is_own in frames(clip, between, rng):
                    spots += spotter.add(
                        time := time + period, points, scores, (clip.width, clip.height)
                    )
                    times += [time] * is_own
                spans.append((times[0], times[-1], clips.labels[at]))
            spots += spotter.finish()
            hits = sum(
                any(
                    spot.label == label and start <= (spot.start + spot.end) / 2 <= end
                    for spot in spots
                )
                for start, end, label in spans
            )
            counts[between] += 2 * hits, len(spots) + len(own)
    scores = [hits / total for hits, total in counts.values()]
    return [f"{scores[0]:.3f}", *(f"{x:.3f} ({x / scores[0]:.0%})" for x in scores[1:])]


def main() -> None:
    groups = tables.seed_groups(tables.parser(__doc__).parse_args())
    rows = [[name, *measure(each)] for name, group in groups.items() for each in group]
    tables.print_table("F1 of label and place", ["model", "predict", *BETWEEN], rows)


if __name__ == "__main__":
    raise SystemExit(reporting_errors(main))
