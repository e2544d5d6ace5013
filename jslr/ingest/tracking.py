"""Following one signer through the people detected in each frame."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

_SAME_PERSON_OVERLAP = 0.3


def _area(boxes: np.ndarray) -> np.ndarray:
    return np.maximum(boxes[..., 2:] - boxes[..., :2], 0).prod(-1)


def _overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    low = np.maximum(first[:, None, :2], second[:, :2])
    high = np.minimum(first[:, None, 2:], second[:, 2:])
    shared = _area(np.concatenate([low, high], axis=-1))
    return shared / np.maximum(_area(first)[:, None] + _area(second) - shared, 1e-6)


def signer_boxes(detections: Sequence[np.ndarray], width: int) -> dict[int, np.ndarray]:
    """By frame, the box of whoever is largest, most central and longest in view.

    Each frame's detections are (people, 4), as x1, y1, x2, y2.
    """
    tracks: list[dict[int, np.ndarray]] = []
    latest = np.zeros((0, 4))
    for frame, boxes in enumerate(detections):
        overlaps = _overlaps(latest, boxes)
        unmatched = np.ones(len(boxes), bool)
        for track, box in zip(*linear_sum_assignment(overlaps, maximize=True), strict=True):
            if overlaps[track, box] >= _SAME_PERSON_OVERLAP:
                tracks[track][frame] = latest[track] = boxes[box]
                unmatched[box] = False
        tracks += [{frame: box} for box in boxes[unmatched]]
        latest = np.concatenate([latest, boxes[unmatched]])

    def prominence(track: dict[int, np.ndarray]) -> float:
        boxes = np.array(list(track.values()))
        off_centre = np.abs(boxes[:, ::2].mean(1) / width - 0.5)
        return float((np.sqrt(_area(boxes)) * (1 - off_centre)).sum())

    return max(tracks, key=prominence) if tracks else {}
