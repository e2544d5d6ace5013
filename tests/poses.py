"""A COCO-WholeBody clip as other tools would give it."""

import numpy as np

from jslr.ingest.poses.layouts import MEDIAPIPE, POINTS

LEFT, RIGHT = slice(91, 112), slice(112, 133)


def seen_only(clip):
    return np.float32(clip.keypoints * (clip.scores[..., None] > 0))


def _placed(points, size, places):
    part = np.zeros((len(points), size, 2), np.float32)
    part[:, places] = points[:, : len(places)]
    return part


def coco(clip):
    points = seen_only(clip)
    return dict(
        zip(("body", "face", "left", "right"), np.split(points, [23, 91, 112], 1), strict=True)
    )


def mediapipe(clip, face=468):
    parts = coco(clip)
    parts["body"] = _placed(parts["body"], 33, [0, 2, 5, 7, 8, 11, 12, 13, 14, 15, 16])
    parts["face"] = _placed(parts["face"], face, list(POINTS[MEDIAPIPE]["face", 468]))
    return parts


def openpose(clip):
    parts = coco(clip)
    parts["body"] = _placed(parts["body"], 25, [0, 16, 15, 18, 17, 5, 2, 6, 3, 7, 4])
    parts["face"] = _placed(parts["face"], 70, range(68))
    return parts


def swapped(values, frames):
    changed = values.copy()
    changed[frames, LEFT], changed[frames, RIGHT] = values[frames, RIGHT], values[frames, LEFT]
    return changed
