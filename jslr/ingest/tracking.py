"""Following one signer through the people in each frame."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

ABSENT = -1
_SAME_PERSON_OVERLAP = 0.3
_CONFIDENT = 0.3


def _area(boxes: np.ndarray) -> np.ndarray:
    return np.maximum(boxes[..., 2:] - boxes[..., :2], 0).prod(-1)


def _overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    low = np.maximum(first[:, None, :2], second[:, :2])
    high = np.minimum(first[:, None, 2:], second[:, 2:])
    shared = _area(np.concatenate([low, high], axis=-1))
    return shared / np.maximum(_area(first)[:, None] + _area(second) - shared, 1e-9)


def signer_among_boxes(detections: Sequence[np.ndarray], width: float) -> list[int]:
    """For each frame, which box is of whoever is largest, most central and longest in view.

    A frame's detections are (people, 4), as x1, y1, x2, y2. ABSENT marks a frame without them.
    """
    tracks: list[dict[int, int]] = []
    latest = np.zeros((0, 4))
    for frame, boxes in enumerate(detections):
        overlaps, unmatched = _overlaps(latest, boxes), _area(boxes) > 0
        for track, box in zip(*linear_sum_assignment(overlaps, maximize=True), strict=True):
            if overlaps[track, box] >= _SAME_PERSON_OVERLAP:
                tracks[track][frame], latest[track], unmatched[box] = box, boxes[box], False
        tracks += [{frame: int(box)} for box in np.flatnonzero(unmatched)]
        latest = np.concatenate([latest, boxes[unmatched]])

    def prominence(track: dict[int, int]) -> float:
        boxes = np.array([detections[frame][box] for frame, box in track.items()])
        off_centre = np.abs(boxes[:, ::2].mean(1) / width - 0.5)
        return float((np.sqrt(_area(boxes)) * (1 - off_centre)).sum())

    signer = max(tracks, key=prominence) if tracks else {}
    return [signer.get(frame, ABSENT) for frame in range(len(detections))]


def signer_among_skeletons(frames: Sequence[tuple[np.ndarray, np.ndarray]]) -> list[int]:
    """The same, from each frame's points (people, joints, 2) and scores."""

    def boxes(points: np.ndarray, scores: np.ndarray) -> np.ndarray:
        seen = np.where((scores > _CONFIDENT)[..., None], points, np.nan)
        return np.nan_to_num(np.concatenate([np.fmin.reduce(seen, 1), np.fmax.reduce(seen, 1)], 1))

    detections = [boxes(*frame) for frame in frames]
    # The frame's width is not known here; the people's reach stands in for it.
    return signer_among_boxes(detections, max(1.0, *(float(each.max()) for each in detections)))
