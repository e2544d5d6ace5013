"""What a model loses when its queries are mirrored, padded with idle frames, thinned or moved."""

import dataclasses

import numpy as np
import tables

from jslr.cli import reporting_errors
from jslr.data.records import decode_pose
from jslr.errors import ClipError
from jslr.evaluation import compare
from jslr.evaluation.evaluate import Evaluation
from jslr.evaluation.protocols import Scorer
from jslr.pose.clip import PoseClip
from jslr.pose.skeleton import JOINT_SETS, NECK, WHOLEBODY_JOINTS

JITTER = 1.0  # pixels


def frames_of(clip: PoseClip, frames: np.ndarray | slice) -> PoseClip:
    return dataclasses.replace(clip, keypoints=clip.keypoints[frames], scores=clip.scores[frames])


def mirrored(clip: PoseClip) -> PoseClip:
    layout, swap = JOINT_SETS["expressive"], np.arange(NECK + 1)
    swap[list(layout.joints)] = np.array(layout.joints)[layout.mirror_order]
    swap = swap[:WHOLEBODY_JOINTS]
    keypoints = clip.keypoints[:, swap] * [-1, 1] + [clip.width, 0]
    return dataclasses.replace(clip, keypoints=keypoints, scores=clip.scores[:, swap])


def with_idle_ends(clip: PoseClip) -> PoseClip:
    """The first and the last frame, each held for a second with an extractor's jitter."""
    held, length = round(clip.fps or 25), len(clip.scores)
    longer = frames_of(clip, np.r_[[0] * held, :length, [-1] * held])
    jitter = np.random.default_rng(0).normal(0, JITTER, longer.keypoints.shape)
    jitter[held:-held] = 0
    return dataclasses.replace(longer, keypoints=longer.keypoints + jitter)


CHANGES = {
    "as recorded": lambda clip: clip,
    "mirrored": mirrored,
    "a second idle at each end": with_idle_ends,
    "half the frame rate": lambda clip: frames_of(clip, slice(None, None, 2)),
    "moved by a quarter of the frame": lambda clip: dataclasses.replace(
        clip, keypoints=clip.keypoints + np.float32([clip.width / 4, 0])
    ),
}


def score(evaluation: Evaluation, change: str) -> dict:
    model, split = evaluation.model, evaluation.split
    clip_input = model.encoding.input

    def features(at: int) -> np.ndarray:
        try:
            return clip_input.features(CHANGES[change](decode_pose(split.record(at))))
        except ClipError:  # the change dropped its only frames with a hand
            return np.zeros((1, len(clip_input.settings.joint_set.joints), 3), np.float32)

    vectors = model.embed(clip_input.source(map(features, range(len(split)))))
    queries = dataclasses.replace(evaluation.clips, vectors=vectors)
    return Scorer(model.similarity).global_(queries, evaluation.support)


def main() -> None:
    groups = tables.seed_groups(tables.parser(__doc__).parse_args())
    rows = [
        [
            change,
            *(compare.top1([score(each, change) for each in group]) for group in groups.values()),
        ]
        for change in CHANGES
    ]
    tables.print_table("Top-1 with changed queries", ["queries", *groups], rows)


if __name__ == "__main__":
    raise SystemExit(reporting_errors(main))
