"""The paper's three-stage normalisation, for training, evaluation, prediction and export alike.

It runs on NumPy arrays and, for an export, on JAX's. So it masks where it might index, and
selects where it might branch. Points are (2, joints, clips, frames), which gives NumPy long
inner loops. Frames in which nothing is seen pad the shorter clips, and change no result.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from jslr.errors import ClipError, choose, require
from jslr.pose import skeleton
from jslr.pose.boxes import FRACTION_LIMIT, PartBoxes, has_torso, neck_centre, signer_box
from jslr.pose.clip import PoseClip
from jslr.pose.idle import active_frames, unpadded_frames
from jslr.pose.masked import Array, assigned, joint_count, may_hold, quantile, zeroed
from jslr.pose.skeleton import JOINT_SETS, JointSet, Part

PARTS = ("body", "hands", "face")
# A model keeps the way of reading clips that it trained with. docs/models.md lists the revisions.
REVISION = 2


@dataclasses.dataclass(frozen=True)
class PoseSettings:
    joints: str = "paper"
    threshold: float = 0.3
    trim_idle: bool = False
    parts: tuple[str, ...] = PARTS  # the rest counts as unseen
    revision: int = REVISION

    def __post_init__(self) -> None:
        choose(JOINT_SETS, self.joints, "pose.joints")
        require(0 <= self.threshold < 1, "pose.threshold must be from 0 to under 1.")
        require(self.parts and set(self.parts) <= set(PARTS), f"pose.parts must be among {PARTS}.")

    @property
    def joint_set(self) -> JointSet:
        return JOINT_SETS[self.joints]

    @property
    def needed(self) -> slice:
        """The joints of which a clip must show one: without a hand there is no sign."""
        return self.joint_set.hands if "hands" in self.parts else slice(None)

    def showing(self, parts: Sequence[str]) -> "PoseSettings":
        """With only those of its parts that are among these, if any is."""
        kept = tuple(part for part in self.parts if part in parts)
        return dataclasses.replace(self, parts=kept or self.parts)


def normalise(clip: PoseClip, settings: PoseSettings) -> np.ndarray:
    """(frames, joints, 3): x, y and the confidence, in units of the body's box; 0 where unseen."""
    (features,) = normalise_batch([clip], settings)
    if features is None or not features[:, settings.needed, 2].any():
        missing = "hand" if "hands" in settings.parts else " or ".join(settings.parts)
        raise ClipError(
            f"{'' if seen_parts(clip) else 'nobody is seen in it, so '}no {missing} is seen"
        )
    return features


def normalise_batch(clips: Sequence[PoseClip], settings: PoseSettings) -> list[np.ndarray | None]:
    """As `normalise`, with None where nobody is seen. Each clip costs as much as the longest."""
    features, active = _normalised(*_padded(clips), settings)
    active &= np.arange(active.shape[1]) < np.array([[len(clip.scores)] for clip in clips])
    shown = features[..., 2].max(-1).any(-1)
    each = np.split(features[active], active.sum(1).cumsum()[:-1])
    return [clip if is_shown else None for clip, is_shown in zip(each, shown, strict=True)]


def normalise_arrays(
    keypoints: Array, scores: Array, size: Array, settings: PoseSettings
) -> tuple[Array, Array]:
    """Features for every frame, and which frames to use. `size` is width and height, or zeros."""
    features, active = _normalised(keypoints[None], scores[None], size[:, None], settings)
    return features[0], active[0]


def confident_points(clip: PoseClip, settings: PoseSettings) -> tuple[np.ndarray, np.ndarray]:
    """The joint set's points in square units, (2, frames, joints), and whether each is seen."""
    points, confidence, *_ = _confident(*_padded([clip]), settings)
    frames = len(clip.scores)
    return points[:, :, 0, :frames].swapaxes(1, 2), confidence[:, 0, :frames].T > 0


def seen_parts(clip: PoseClip) -> set[str]:
    """The parts that a clip shows. Wrists without shoulders are no body."""
    settings, layout = PoseSettings(), JOINT_SETS["paper"]
    if clip.scores.max() <= 1 and np.isfinite(clip.keypoints).all():  # the usual, quick case
        best = clip.scores.max(0).astype(np.float32)[list(layout.joints), None, None]
        seen = best > np.float32(settings.threshold)
    else:
        seen = _confident(*_padded([clip]), settings)[1] > 0
    shown = has_torso(seen, layout), seen[layout.hands], seen[layout.span(layout.face)]
    return {part for part, is_shown in zip(PARTS, shown, strict=True) if is_shown.any()}


def _padded(clips: Sequence[PoseClip]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    # NumPy would add up a lone frame's joints in another order, and so round differently.
    shape = len(clips), max(2, *(len(clip.scores) for clip in clips)), skeleton.WHOLEBODY_JOINTS
    keypoints, scores = np.empty((*shape, 2), np.float32), np.empty(shape, np.float32)
    for at, clip in enumerate(clips):
        for row, values in ((keypoints[at], clip.keypoints), (scores[at], clip.scores)):
            row[: len(values)], row[len(values) :] = values, 0
    return keypoints, scores, np.array([(clip.width, clip.height) for clip in clips], np.float32).T


def _normalised(
    keypoints: Array, scores: Array, size: Array, settings: PoseSettings
) -> tuple[Array, Array]:
    """As `normalise_arrays`, with a leading axis of clips. `size` is (2, clips)."""
    xp, layout = keypoints.__array_namespace__(), settings.joint_set
    points, confidence, size, unit = _confident(keypoints, scores, size, settings)
    seen = confidence > 0
    boxes = PartBoxes.around(points, seen, layout)
    if settings.trim_idle:
        active = active_frames(points, seen, boxes.hand_side(), layout)
        seen, boxes = seen & active, boxes.during(active)
    else:
        active = unpadded_frames(keypoints, scores, only_with_torso=settings.revision == 1)
    box = signer_box(boxes, has_torso(seen, layout), size)
    if settings.revision > 1 and "body" not in settings.parts:
        box = (neck_centre(keypoints, scores, unit, active, settings.threshold, box[0]), *box[1:])
    # NumPy is slow to broadcast along the last axis.
    centre, scale, limit = (values[..., None] * xp.ones_like(confidence[0]) for values in box)

    features = []
    for part in layout.parts:
        span = layout.span(part)
        if part is layout.body:
            moved = 2 * (points[:, span] - centre[:, None])
        else:
            moved = points[:, span] - _root(points, seen, layout, part)[:, None]
        x, y = xp.minimum(xp.maximum(moved / scale, -limit), limit) * seen[span]
        features.append(xp.stack([x, y, confidence[span]], axis=1))
    return xp.concatenate(features).transpose(2, 3, 0, 1), active


def _confident(
    keypoints: Array, scores: Array, size: Array, settings: PoseSettings
) -> tuple[Array, Array, Array, Array]:
    """The points, their confidence, the frame's size, and the factor that made the units square."""
    xp, layout = keypoints.__array_namespace__(), settings.joint_set
    points, confidence = _chosen_joints(keypoints, scores, layout)
    usable = xp.isfinite(points).all(0) & xp.isfinite(confidence) & (confidence > 0)
    if may_hold(confidence > 1):  # some extractors score up to about 5
        usual = xp.maximum(quantile(confidence, usable, 0.95), 1)
        confidence = xp.minimum(confidence / usual[:, None], 1)
    wanted = [name in settings.parts for name in ("body", "hands", "hands", "face")]
    usable &= np.repeat(wanted, [len(part.joints) for part in layout.parts])[:, None, None]
    usable &= confidence > np.float32(settings.threshold)
    points, confidence = zeroed(points, usable), zeroed(confidence, usable)

    # The hands' trajectory lives in the body's wrists, so fill those in from the hands.
    for hand in (layout.left, layout.right):
        wrist, root = map(layout.joints.index, (hand.anchor, hand.root))
        filled = xp.where(usable[wrist], points[:, wrist], points[:, root])
        points = assigned(points, np.s_[:, wrist], filled)
        confidence = assigned(
            confidence, wrist, xp.where(usable[wrist], confidence[wrist], confidence[root])
        )

    in_fractions = xp.maximum(points.max((0, 1)), -points.min((0, 1))).max(-1) < FRACTION_LIMIT
    size = xp.where((size > 0).all(0), size, in_fractions * xp.ones_like(size))
    unit = xp.where(in_fractions, size, 1)
    if may_hold(in_fractions):
        points *= unit[:, None, :, None]
    return points, confidence, size, unit


def _chosen_joints(keypoints: Array, scores: Array, layout: JointSet) -> tuple[Array, Array]:
    """Copies of the joint set's points and scores, with the neck between the shoulders."""
    xp, joints = keypoints.__array_namespace__(), np.array(layout.joints)
    stored = np.where(joints == skeleton.NECK, skeleton.LEFT_SHOULDER, joints)
    keypoints, scores = keypoints.transpose(3, 2, 0, 1), scores.transpose(2, 0, 1)
    points, confidence = keypoints[np.arange(2)[:, None], stored], scores[stored]
    if skeleton.NECK in layout.joints:
        neck, right = layout.joints.index(skeleton.NECK), skeleton.RIGHT_SHOULDER
        points = assigned(points, np.s_[:, neck], (points[:, neck] + keypoints[:, right]) / 2)
        confidence = assigned(confidence, neck, xp.minimum(confidence[neck], scores[right]))
    return points, confidence


def _root(points: Array, seen: Array, layout: JointSet, part: Part) -> Array:
    """(2, clips, frames): the part's root, else the body joint it hangs from, else its own mean."""
    xp, span = points.__array_namespace__(), layout.span(part)
    root = points[:, span].sum(1) / xp.maximum(joint_count(seen[span]), 1).astype(np.float32)
    for joint in map(layout.joints.index, (part.anchor, part.root)):
        root = xp.where(seen[joint], points[:, joint], root)
    return root
