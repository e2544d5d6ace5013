"""Whether points make a signer's skeleton.

Points are complex numbers, x + iy, of shape (frames, 133), and NaN where unseen.
"""

from typing import NamedTuple

import numpy as np

from jslr.pose import skeleton

WHOLE_BODY = 4  # the merit of a body with its face, and with no doubtful hand
_FRAMES = 8
_CONFIDENT = 0.3
_PASSING_SHARE = 1 / 3  # of the frames judged, since a tracker errs in some
_BONE_SHARE = 1.15  # a finger's bone, of a joint's distance from the hand's centre; 1.4 if random
# From a fingertip to the next knuckle, in gaps between knuckles. A line gives 0.25, as may a fist.
_LEAST_FAN, _SURE_FAN = 0.35, 1.2
_WRIST_GAP, _SNUG_GAP = 1.5, 0.4  # in hand lengths
_LARGEST_HAND = 1.5  # in shoulder widths
_FACE_POINTS = 10


class Verdict(NamedTuple):
    fault: str  # "" if nothing is seen to be wrong
    body: int = 0  # how much of it is seen to be right
    hands: int = 0  # that are surely hands, at a wrist if there is a body
    snug: int = 0  # hands whose root is right on a wrist
    all_placed: bool = False  # there is a hand, and each is where one belongs

    @property
    def evidence(self) -> int:
        """A doubtful hand on a wrist counts for nothing: it may be a fist, or part of a face."""
        return self.body + 3 * self.hands + 4 * self.snug


def as_complex(keypoints: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(keypoints, np.float32).view(np.complex64)[..., 0]


def seen_points(keypoints: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The body's joints count at any score, since a doubtful wrist is still near its hand."""
    least = np.float32(_CONFIDENT * max(1.0, scores.max(initial=0) / 2))
    seen = scores > least
    seen[:, : skeleton.FACE] = scores[:, : skeleton.FACE] > 0
    return np.where(seen, as_complex(keypoints), np.complex64(np.nan))


def hands_of(points: np.ndarray) -> np.ndarray:
    return points[:, skeleton.LEFT_HAND :].reshape(len(points), 2, skeleton.HAND_JOINTS)


def wrists_of(points: np.ndarray) -> np.ndarray:
    return points[:, skeleton.LEFT_WRIST : skeleton.RIGHT_WRIST + 1]


def telling_frames(scores: np.ndarray) -> np.ndarray:
    """A few of those in which the most is seen."""
    fullest = np.argsort(-(scores > _CONFIDENT).sum(1), kind="stable")
    fullest = fullest[: max(_FRAMES, len(scores) // 2)]
    return fullest[:: -(-len(fullest) // _FRAMES)]


def judged(points: np.ndarray) -> Verdict:
    """A comparison with NaN is false, so only what is seen passes or fails."""
    hands = hands_of(points)
    seen = np.isfinite(hands)
    whole, fingers = seen.all(-1), hands[..., 1:].reshape(-1, 2, 5, 4)
    bones = np.abs(np.diff(fingers)).sum((2, 3)) / 15
    spread = np.abs(hands - hands.sum(-1, keepdims=True) / skeleton.HAND_JOINTS).sum(-1)
    knuckles = fingers[:, :, 1:, 0]
    fan = np.abs(fingers[:, :, 1:4, 3] - knuckles[..., 1:]).sum(-1)
    fan /= np.abs(np.diff(knuckles)).sum(-1)
    short = bones < _BONE_SHARE * spread / skeleton.HAND_JOINTS
    sound = 2 * (short & (fan > _SURE_FAN)).sum(0) > whole.sum(0)
    # A tracker may slip in one frame, or on one hand.
    if not sound.any() and _fails(short, whole & (whole.sum(0) > 1)):
        return Verdict("the points of a hand are not shaped like one")

    nose, left, right = points[:, [0, skeleton.LEFT_SHOULDER, skeleton.RIGHT_SHOULDER]].T
    to_neck = (left + right) / 2 - nose
    scale, body = np.maximum(np.abs(left - right), 1.3 * np.abs(to_neck)), np.isfinite(to_neck)
    gaps, length = np.abs(hands[..., :1] - wrists_of(points)[:, None]), spread / 7
    reach = np.fmax(_WRIST_GAP * length, 0.4 * scale[:, None])
    linked = whole & (gaps <= reach[..., None]).any(-1)
    if _fails(linked, linked | (whole & np.isfinite(gaps).all(-1))):
        return Verdict("a hand does not lie at a wrist")
    if not body.any():
        alone = not np.isfinite(points[:, : skeleton.LEFT_HAND]).any()
        placed = whole.any(0) if alone else linked.any(0)
        return Verdict("", 0, int(sound.sum()) * alone, 0, _all(placed, seen))

    stray = (np.abs(points[:, 1:5] - nose[:, None]) > scale[:, None]).any(1)
    if _fails((to_neck.imag > 0.1 * scale) & ~stray, body):
        return Verdict("the head is not above the shoulders")
    if _fails(length < _LARGEST_HAND * scale[:, None], whole & body[:, None]):
        return Verdict("a hand is larger than the shoulders")
    from_nose = np.abs(points[:, skeleton.FACE : skeleton.LEFT_HAND] - nose[:, None])
    counts = np.isfinite(from_nose).sum(1)
    face = body & (counts >= _FACE_POINTS)
    if _fails((from_nose < 0.9 * scale[:, None]).sum(1) > 0.9 * counts, face):
        return Verdict("the face does not lie at the head")
    sound &= linked.any(0)
    doubtful = seen.any((0, 2)) & ~sound
    on_wrist = (gaps <= _SNUG_GAP * length[..., None]).any(-1)
    snug = 2 * (short & (fan > _LEAST_FAN) & on_wrist).sum(0) > whole.sum(0)
    likely = linked & short & (fan > 2 * _LEAST_FAN)
    doubts = 4 * doubtful.sum() - (doubtful & snug & (2 * likely.sum(0) > whole.sum(0))).sum()
    merit, placed = WHOLE_BODY - int(not face.any()) - int(doubts), snug | likely.any(0)
    return Verdict("", merit, int(sound.sum()), int(snug.sum()), _all(placed, seen))


def _all(placed: np.ndarray, seen: np.ndarray) -> bool:
    return bool(placed.any() and (placed == seen.any((0, 2))).all())


def _fails(passing: np.ndarray, counted: np.ndarray) -> bool:
    """Whether too few of the counted frames pass, for either hand where there are two columns."""
    return bool(((passing & counted).sum(0) < _PASSING_SHARE * counted.sum(0)).any())


def outside_frame(points: np.ndarray) -> bool:
    """Whether the signer could not be in view if these small numbers were frame fractions."""
    for part in (points[:, skeleton.NOSE], points[:, 5:7], hands_of(points)):
        if len(seen := part[np.isfinite(part)]):
            return not all(0.01 < np.median(axis) < 1.05 for axis in (seen.real, seen.imag))
    return False
