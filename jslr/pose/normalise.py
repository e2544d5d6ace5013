"""The paper's three-stage normalisation, for training, evaluation and prediction alike."""

import dataclasses

import numpy as np

from jslr.errors import ClipError, choose, require
from jslr.pose import skeleton
from jslr.pose.clip import PoseClip
from jslr.pose.skeleton import JOINT_SETS, JointSet, Part

# The usual ratio of the body's box to the median hand, so that both give a similar scale.
BOX_PER_HAND = 4.6
_ESTIMATED_BOX_LIMIT = 4
_FRACTION_LIMIT = 3.0  # frame fractions overshoot 1 a little; pixels are far larger
_SHOULDERS = [skeleton.LEFT_SHOULDER, skeleton.RIGHT_SHOULDER]
PARTS = ("body", "hands", "face")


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
    layout = settings.joint_set
    points, confidence, frame_size = confident_points(clip, settings)
    if not confidence.any():
        raise ClipError(f"nobody is seen in it (no confident {' or '.join(settings.parts)} joint)")
    if settings.trim_idle:
        active = _active_frames(points, confidence, layout)
        points, confidence = points[:, active], confidence[active]
    seen = confidence > 0
    centre, scale = _box(points, seen, layout, frame_size)

    body = layout.span(layout.body)
    for part in layout.parts[1:]:
        points[:, :, layout.span(part)] -= _root(points, seen, layout, part)[..., None]
    points[:, :, body] = 2 * (points[:, :, body] - centre[:, None, None])
    # A box that is only estimated may not hold the hands' whole path.
    limit = 1 if _has_torso(seen, layout) else _ESTIMATED_BOX_LIMIT
    return np.stack([*np.clip(points / scale, -limit, limit) * seen, confidence], axis=-1)


def seen_parts(clip: PoseClip) -> set[str]:
    """The parts that a clip shows. Wrists without shoulders are no body."""
    layout = PoseSettings().joint_set
    seen = confident_points(clip, PoseSettings())[1] > 0
    shown = {
        "body": _has_torso(seen, layout),
        "hands": seen[:, layout.hands].any(),
        "face": seen[:, layout.span(layout.face)].any(),
    }
    return {part for part in PARTS if shown[part]}


def confident_points(
    clip: PoseClip, settings: PoseSettings
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Points (2, frames, joints) in square units, gated confidences, and the frame's size."""
    layout = settings.joint_set
    joints = np.array(layout.joints)
    stored = np.minimum(joints, skeleton.WHOLEBODY_JOINTS - 1)
    points = np.stack([clip.keypoints[:, stored, axis] for axis in (0, 1)], dtype=np.float32)
    scores = clip.scores[:, stored].astype(np.float32)
    if skeleton.NECK in layout.joints:
        neck = layout.joints.index(skeleton.NECK)
        points[:, :, neck] = clip.keypoints[:, _SHOULDERS].mean(1).T
        scores[:, neck] = clip.scores[:, _SHOULDERS].min(1)

    scores[~(np.isfinite(points).all(0) & np.isfinite(scores))] = 0
    if scores.max() > 1:  # some extractors score up to about 5
        scores = np.minimum(scores / max(1.0, float(np.quantile(scores[scores > 0], 0.95))), 1)
    scores[scores <= np.float32(settings.threshold)] = 0
    for part, name in zip(layout.parts, ("body", "hands", "hands", "face"), strict=True):
        if name not in settings.parts:
            scores[:, layout.span(part)] = 0
    points = np.where(scores > 0, points, 0)

    # The hands' trajectory lives in the body's wrists, so fill those in from the hands.
    for hand in (layout.left, layout.right):
        root, wrist = layout.joints.index(hand.root), layout.joints.index(hand.anchor)
        missing = scores[:, wrist] == 0
        points[:, missing, wrist] = points[:, missing, root]
        scores[missing, wrist] = scores[missing, root]

    size_known = clip.width > 0 and clip.height > 0
    frame_size = np.array([clip.width, clip.height], np.float32) * size_known
    if np.abs(points).max() < _FRACTION_LIMIT:
        frame_size = frame_size if size_known else np.ones(2, np.float32)
        points *= frame_size[:, None, None]
    return points, scores, frame_size


def _active_frames(points: np.ndarray, confidence: np.ndarray, layout: JointSet) -> np.ndarray:
    """The frames with a hand in view, less any at the ends in which the hands are frozen."""
    in_view = np.flatnonzero(confidence[:, layout.hands].any(1))
    if not len(in_view):
        return np.arange(len(confidence))
    moves = np.flatnonzero(np.diff(points[:, in_view, layout.hands], axis=1).any((0, 2)))
    return in_view[moves[0] : moves[-1] + 2] if len(moves) else in_view


def _has_torso(seen: np.ndarray, layout: JointSet) -> bool:
    return bool(seen[:, [layout.joints.index(joint) for joint in _SHOULDERS]].any())


def _bounds(points: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, float]:
    """The centre and the longer side of the box around the seen points."""
    low, high = points[:, seen].min(1), points[:, seen].max(1)
    return (low + high) / 2, float((high - low).max())


def _hand_size(points: np.ndarray, seen: np.ndarray, layout: JointSet) -> float:
    """The median over frames of the longer side of a hand's box; 0 without hands."""
    spans = [layout.span(hand) for hand in (layout.left, layout.right)]
    hands = np.concatenate([points[:, :, span] for span in spans], axis=1)
    shown = np.concatenate([seen[:, span] for span in spans])
    usable = shown.sum(1) > 1
    hands = np.where(shown[usable], hands[:, usable], np.nan)
    sides = (np.fmax.reduce(hands, axis=2) - np.fmin.reduce(hands, axis=2)).max(0)
    return float(np.median(sides)) if len(sides) else 0.0


def _box(
    points: np.ndarray, seen: np.ndarray, layout: JointSet, frame_size: np.ndarray
) -> tuple[np.ndarray, float]:
    """The clip's centre and scale: from the body, or failing that the hands and the frame."""
    hand_size = _hand_size(points, seen, layout)
    if _has_torso(seen, layout):
        body = layout.span(layout.body)
        centre, side = _bounds(points[:, :, body], seen[:, body])
        if side > hand_size:
            return centre, side
    centre, side = _bounds(points, seen)
    return frame_size / 2 if frame_size.any() else centre, BOX_PER_HAND * hand_size or side or 1.0


def _root(points: np.ndarray, seen: np.ndarray, layout: JointSet, part: Part) -> np.ndarray:
    """(2, frames): the part's root, else the body joint it hangs from, else its own mean."""
    span = layout.span(part)
    root = points[:, :, span].sum(2) / np.maximum(seen[:, span].sum(1), 1)
    for joint in map(layout.joints.index, (part.anchor, part.root)):
        root = np.where(seen[:, joint], points[:, :, joint], root)
    return root
