"""Finding the frames in which a signer signs. Points are (2, joints, clips, frames)."""

import numpy as np

from jslr.pose import skeleton
from jslr.pose.masked import Array, joint_count
from jslr.pose.skeleton import JointSet

_STILL = 0.12  # in hand sizes: above an extractor's jitter, below any sign's movement
_STILL_SPREAD = 0.16  # a joint's deviation, in mean distances of a joint from the wrist


def active_frames(points: Array, seen: Array, hand_side: Array, layout: JointSet) -> Array:
    """The frames with a hand in view, less those at the ends in which the hands keep still."""
    xp, in_view = points.__array_namespace__(), seen[layout.hands].any(0)
    clips, frames = np.arange(in_view.shape[0]), xp.arange(in_view.shape[1])
    tolerance = _STILL * hand_side[:, None]

    def moved_from(end: Array) -> Array:
        moved = False
        for span in map(layout.span, (layout.left, layout.right)):
            hand, shown = points[:, span], seen[span]
            hand_at_end, shown_at_end = hand[:, :, clips, end, None], shown[:, clips, end, None]
            both = shown & shown_at_end
            travel = (xp.abs(hand - hand_at_end).max(0) * both).sum(0)
            came_or_went = joint_count(shown != shown_at_end) > skeleton.HAND_JOINTS // 2
            moved |= came_or_went | (travel > tolerance * joint_count(both))
        return moved & in_view

    def first(marked: Array) -> Array:
        return xp.argmax(marked, 1)

    def last(marked: Array) -> Array:
        return xp.argmax(frames * marked, 1)

    after_start, before_end = moved_from(first(in_view)), moved_from(last(in_view))
    # One frame of each still end stays.
    start, stop = first(after_start) - 1, last(before_end) + 1
    kept = in_view & (frames >= start[:, None]) & (frames <= stop[:, None])
    moves = after_start.any(1) & before_end.any(1) & kept.any(1)
    return xp.where(moves[:, None], kept, in_view) | ~in_view.any(1, keepdims=True)


def unpadded_frames(keypoints: Array, scores: Array, only_with_torso: bool) -> Array:
    """All but the blank frames at a clip's ends, from the raw (clips, frames, joints) arrays.

    Without a torso, blank frames may be ones in which the hands are down.
    """
    xp, shoulders = scores.__array_namespace__(), [skeleton.LEFT_SHOULDER, skeleton.RIGHT_SHOULDER]
    seen = (scores > 0) & xp.isfinite(keypoints[..., 0])
    shown = seen.any(-1)
    kept = (xp.cumsum(shown, 1) > 0) & (xp.cumsum(shown[:, ::-1], 1) > 0)[:, ::-1]
    evidence = seen[..., np.array(shoulders)].any(-1) if only_with_torso else shown
    return kept | ~evidence.any(1, keepdims=True)


def is_still(features: Array, layout: JointSet) -> Array:
    """Whether no joint of a hand moves more than a tracker jitters. From normalised frames."""
    xp, moves = features.__array_namespace__(), False
    for hand in (layout.left, layout.right):
        joints, wrist = (
            features[:, layout.span(hand)],
            features[:, layout.joints.index(hand.anchor)],
        )
        seen = joints[..., 2:] > 0
        weights = seen / xp.maximum(seen.sum(0), 1)
        points = joints[..., :2] + wrist[:, None, :2] / 2
        spread = (weights * (points - (weights * points).sum(0)) ** 2).sum((0, 2))
        size = (weights * joints[..., :2] ** 2).sum() / skeleton.HAND_JOINTS
        moves |= spread.max() > _STILL_SPREAD**2 * size
    return ~moves
