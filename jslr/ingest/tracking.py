"""Following people from frame to frame by their boxes, (people, 4) as x1, y1, x2, y2."""

import collections
from collections.abc import Sequence

import numpy as np

ABSENT = -1
_SAME_PERSON_OVERLAP = 0.3
_SAME_BOX_SHARE = 0.85  # of the smaller box
_CONFIDENT = 0.3
_MOST_PEOPLE, _MOST_TRACKS = 3, 100


def _area(boxes: np.ndarray) -> np.ndarray:
    return np.maximum(boxes[..., 2:] - boxes[..., :2], 0).prod(-1)


def _shared(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    low = np.maximum(first[:, None, :2], second[:, :2])
    return _area(np.concatenate([low, np.minimum(first[:, None, 2:], second[:, 2:])], axis=-1))


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    shared = _shared(first, second)
    return shared / np.maximum(_area(first)[:, None] + _area(second) - shared, 1e-9)


def prominence(boxes: np.ndarray, width: float) -> np.ndarray:
    """Higher for whoever is larger and more central."""
    return np.sqrt(_area(boxes)) * (1 - np.abs(boxes[..., ::2].mean(-1) / width - 0.5))


def most_prominent(boxes: np.ndarray, width: float, most: int = _MOST_PEOPLE) -> list[int]:
    """The best first, with one box for each person: a detector may give someone two."""
    chosen: list[int] = []
    areas, shared = _area(boxes), _shared(boxes, boxes)
    for box in np.argsort(-prominence(boxes, width), kind="stable").tolist():
        smaller = np.minimum(areas[box], areas[chosen])
        alike = smaller > 0.3 * np.maximum(areas[box], areas[chosen])
        if areas[box] > 0 and not (alike & (shared[box, chosen] > _SAME_BOX_SHARE * smaller)).any():
            chosen.append(box)
    return chosen[:most]


class Tracks:
    """Numbers the people of each frame, so that a person keeps their number."""

    def __init__(self) -> None:
        self._latest: dict[int, np.ndarray] = {}  # the longest unseen first
        self._count = 0

    def __call__(self, boxes: np.ndarray) -> list[int]:
        known, numbers = list(self._latest), [ABSENT] * len(boxes)
        matches = overlaps(boxes, np.reshape(list(self._latest.values()), (-1, 4)))
        while matches.size and matches.max() >= _SAME_PERSON_OVERLAP:
            box, track = np.unravel_index(matches.argmax(), matches.shape)
            numbers[box], matches[box], matches[:, track] = known[track], 0, 0
        for at, each in enumerate(boxes):
            if numbers[at] == ABSENT:
                numbers[at], self._count = self._count, self._count + 1
            self._latest.pop(numbers[at], None)
            self._latest[numbers[at]] = each
        self._latest = dict(list(self._latest.items())[-_MOST_TRACKS:])
        return numbers


def signer_among_skeletons(frames: Sequence[tuple[np.ndarray, np.ndarray]]) -> list[int]:
    """For each frame's points (people, joints, 2) and scores: who is the signer, or ABSENT.

    That is whoever is largest, most central and longest in view.
    """

    def boxes_of(points: np.ndarray, scores: np.ndarray) -> np.ndarray:
        seen = np.where((scores > _CONFIDENT)[..., None], points, np.nan)
        return np.nan_to_num(np.concatenate([np.fmin.reduce(seen, 1), np.fmax.reduce(seen, 1)], 1))

    detections = [boxes_of(*frame) for frame in frames]
    # The frame's width is not known here; the people's reach stands in for it.
    width = max(1.0, *(float(each.max()) for each in detections))
    tracks, totals, people = Tracks(), collections.defaultdict[int, float](float), []
    for boxes in detections:
        kept = most_prominent(boxes, width, len(boxes))
        people.append(dict(zip(tracks(boxes[kept]), kept, strict=True)))
        for number, box in people[-1].items():
            totals[number] += float(prominence(boxes[box], width))
    signer = max(totals, key=totals.__getitem__, default=ABSENT)
    return [each.get(signer, ABSENT) for each in people]
