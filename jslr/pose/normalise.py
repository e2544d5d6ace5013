"""The paper's three-stage normalisation, for training, evaluation, prediction and export alike.

It runs on NumPy arrays and, for an export, on JAX's. So it masks where it might index, and
selects where it might branch. Points are (2, frames, joints).
"""

import dataclasses
from typing import Any

import numpy as np

from jslr.errors import ClipError, choose, require
from jslr.pose import skeleton
from jslr.pose.clip import PoseClip
from jslr.pose.skeleton import JOINT_SETS, JointSet, Part

Array = Any
PARTS = ("body", "hands", "face")
# The usual ratio of the body's box to the median hand, so that both give a similar scale.
BOX_PER_HAND = 4.6
_ESTIMATED_BOX_LIMIT = 4  # an estimated box may not hold the hands' whole path
_STILL = 0.12  # in hand sizes: above an extractor's jitter, below any sign's movement
_FRACTION_LIMIT = 3.0  # frame fractions overshoot 1 a little; pixels are far larger
_SHOULDERS = (skeleton.LEFT_SHOULDER, skeleton.RIGHT_SHOULDER)


@dataclasses.dataclass(frozen=True)
class PoseSettings:
    joints: str = "paper"
    threshold: float = 0.3
    trim_idle: bool = False
    parts: tuple[str, ...] = PARTS  # the rest counts as unseen

    def __post_init__(self) -> None:
        choose(JOINT_SETS, self.joints, "pose.joints")
        require(0 <= self.threshold < 1, "pose.threshold must be from 0 to under 1.")
        require(self.parts and set(self.parts) <= set(PARTS), f"pose.parts must be among {PARTS}.")

    @property
    def joint_set(self) -> JointSet:
        return JOINT_SETS[self.joints]


def normalise(clip: PoseClip, settings: PoseSettings) -> np.ndarray:
    """(frames, joints, 3): x, y and the confidence, in units of the body's box; 0 where unseen."""
    features, active = normalise_arrays(*_arrays(clip), settings)
    if not features.any():
        raise ClipError(f"nobody is seen in it (no confident {' or '.join(settings.parts)} joint)")
    return features[active]


def normalise_arrays(
    keypoints: Array, scores: Array, size: Array, settings: PoseSettings
) -> tuple[Array, Array]:
    """Features for every frame, and which frames to use. `size` is width and height, or zeros."""
    xp, layout = keypoints.__array_namespace__(), settings.joint_set
    points, confidence, size = _confident(keypoints, scores, size, settings)
    active = xp.ones(confidence.shape[0], bool)
    if settings.trim_idle:
        active = _active_frames(points, confidence > 0, layout)
    seen = (confidence > 0) & active[:, None]
    centre, scale, limit = _box(points, seen, layout, size)

    moved = [2 * (points[:, :, layout.span(layout.body)] - centre[:, None, None])]
    for part in layout.parts[1:]:
        moved.append(points[:, :, layout.span(part)] - _root(points, seen, layout, part)[..., None])
    x, y = xp.clip(xp.concatenate(moved, axis=2) / scale, -limit, limit) * seen
    return xp.stack([x, y, confidence], axis=-1, dtype=np.float32), active


def confident_points(clip: PoseClip, settings: PoseSettings) -> tuple[np.ndarray, np.ndarray]:
    """The joint set's points in square units, and whether each is seen."""
    points, confidence, _ = _confident(*_arrays(clip), settings)
    return points, confidence > 0


def seen_parts(clip: PoseClip) -> set[str]:
    """The parts that a clip shows. Wrists without shoulders are no body."""
    layout, seen = PoseSettings().joint_set, confident_points(clip, PoseSettings())[1]
    shown = (
        _has_torso(seen, layout),
        seen[:, layout.hands].any(),
        seen[:, layout.span(layout.face)].any(),
    )
    return {part for part, is_shown in zip(PARTS, shown, strict=True) if is_shown}


def _arrays(clip: PoseClip) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    keypoints, scores = (np.asarray(values, np.float32) for values in (clip.keypoints, clip.scores))
    return keypoints, scores, np.array([clip.width, clip.height], np.float32)


def _confident(
    keypoints: Array, scores: Array, size: Array, settings: PoseSettings
) -> tuple[Array, Array, Array]:
    xp, layout = keypoints.__array_namespace__(), settings.joint_set
    joints = np.array(layout.joints)
    is_neck = joints == skeleton.NECK
    stored = np.where(is_neck, _SHOULDERS[0], joints)
    points, confidence = (
        xp.stack([keypoints[:, stored, axis] for axis in (0, 1)]),
        scores[:, stored],
    )
    if is_neck.any():
        right = _SHOULDERS[1]
        points = xp.where(is_neck, (points + keypoints[:, right].T[..., None]) / 2, points)
        confidence = xp.where(is_neck, xp.minimum(confidence, scores[:, right, None]), confidence)

    usable = xp.isfinite(points).all(0) & xp.isfinite(confidence) & (confidence > 0)
    # Some extractors score up to about 5.
    confidence = xp.minimum(confidence / xp.maximum(_quantile(confidence, usable, 0.95), 1), 1)
    wanted = [name in settings.parts for name in ("body", "hands", "hands", "face")]
    usable &= np.repeat(wanted, [len(part.joints) for part in layout.parts])
    usable &= confidence > np.float32(settings.threshold)
    points, confidence = xp.where(usable, points, 0), xp.where(usable, confidence, 0)

    # The hands' trajectory lives in the body's wrists, so fill those in from the hands.
    for hand in (layout.left, layout.right):
        root, missing = layout.joints.index(hand.root), (joints == hand.anchor) & ~usable
        points = xp.where(missing, points[:, :, root, None], points)
        confidence = xp.where(missing, confidence[:, root, None], confidence)

    in_fractions = xp.abs(points).max() < _FRACTION_LIMIT
    size = xp.where((size > 0).all(), size, in_fractions * xp.ones_like(size))
    return points * xp.where(in_fractions, size, 1)[:, None, None], confidence, size


def _quantile(values: Array, counted: Array, share: float) -> Array:
    """The lower quantile of the counted values; 0 if there are none."""
    xp, count = values.__array_namespace__(), counted.sum()
    ordered = xp.sort(xp.where(counted, values, np.inf).ravel())
    place = xp.maximum(count - 1, 0) * round(100 * share) // 100
    return xp.where(count > 0, ordered[place], 0)


def _active_frames(points: Array, seen: Array, layout: JointSet) -> Array:
    """The frames with a hand in view, less those at the ends in which the hands keep still."""
    xp, in_view = points.__array_namespace__(), seen[:, layout.hands].any(1)
    frames, tolerance = xp.arange(in_view.shape[0]), _STILL * _hand_side(points, seen, layout)

    def moved_from(end: Array) -> Array:
        moved = False
        for span in map(layout.span, (layout.left, layout.right)):
            hand, shown = points[:, :, span], seen[:, span]
            both = shown & shown[end]
            travel = (xp.abs(hand - hand[:, end][:, None]).max(0) * both).sum(1)
            came_or_went = (shown != shown[end]).sum(1) > skeleton.HAND_JOINTS // 2
            moved |= came_or_went | (travel > tolerance * both.sum(1))
        return moved & in_view

    after_start, before_end = (
        moved_from(xp.argmax(in_view)),
        moved_from(xp.argmax(frames * in_view)),
    )
    # One frame of each still end stays.
    kept = (
        in_view
        & (frames >= xp.argmax(after_start) - 1)
        & (frames <= xp.argmax(frames * before_end) + 1)
    )
    kept = xp.where(after_start.any() & before_end.any() & kept.any(), kept, in_view)
    return xp.where(in_view.any(), kept, True)


def _hand_side(points: Array, seen: Array, layout: JointSet) -> Array:
    """The median over frames of the longer side of a hand's box; 0 without hands."""
    spans = map(layout.span, (layout.left, layout.right))
    sides = points.__array_namespace__().stack(
        [_bounds(points[:, :, span], seen[:, span], axis=2)[1] for span in spans]
    )
    return _quantile(sides, sides > 0, 0.5)


def _has_torso(seen: Array, layout: JointSet) -> Array:
    return seen[:, np.array([layout.joints.index(joint) for joint in _SHOULDERS])].any()


def _bounds(points: Array, seen: Array, axis: Any) -> tuple[Array, Array]:
    """The centre and the longer side of the box around the seen points; zeros without any."""
    xp, far = points.__array_namespace__(), np.float32(1e30)
    low, high = xp.where(seen, points, far).min(axis), xp.where(seen, points, -far).max(axis)
    return (low + high) / 2, xp.maximum((high - low).max(0), 0)


def _box(points: Array, seen: Array, layout: JointSet, size: Array) -> tuple[Array, Array, Array]:
    """Centre, scale and the limit of values: from the body, else the hands and the frame."""
    xp = points.__array_namespace__()
    body, hand_side = layout.span(layout.body), _hand_side(points, seen, layout)
    body_centre, body_side = _bounds(points[:, :, body], seen[:, body], axis=(1, 2))
    centre, side = _bounds(points, seen, axis=(1, 2))

    centre = xp.where(size.any(), size / 2, centre)
    side = xp.where(hand_side > 0, BOX_PER_HAND * hand_side, xp.where(side > 0, side, 1))
    by_body = _has_torso(seen, layout) & (body_side > hand_side)
    limit = xp.where(by_body, np.float32(1), np.float32(_ESTIMATED_BOX_LIMIT))
    return xp.where(by_body, body_centre, centre), xp.where(by_body, body_side, side), limit


def _root(points: Array, seen: Array, layout: JointSet, part: Part) -> Array:
    """(2, frames): the part's root, else the body joint it hangs from, else its own mean."""
    xp, span = points.__array_namespace__(), layout.span(part)
    root = points[:, :, span].sum(2) / xp.maximum(seen[:, span].sum(1, dtype=np.float32), 1)
    for joint in map(layout.joints.index, (part.anchor, part.root)):
        root = xp.where(seen[:, joint], points[:, :, joint], root)
    return root
