"""The boxes around a signer's parts, which give a clip its centre and scale.

Points are (2, joints, clips, frames), and 0 where unseen.
"""

from typing import NamedTuple

import numpy as np

from jslr.pose import skeleton
from jslr.pose.masked import Array, quantile
from jslr.pose.skeleton import JointSet

# The usual ratio of the body's box to the median hand, so that both give a similar scale.
BOX_PER_HAND = 4.6
FRACTION_LIMIT = 3.0  # frame fractions overshoot 1 a little; pixels are far larger
_ESTIMATED_BOX_LIMIT = 4  # an estimated box may not hold the hands' whole path
_FAR = np.float32(1e30)
_BODY, _HANDS = slice(0, 1), slice(1, 3)  # among a joint set's parts


class PartBoxes(NamedTuple):
    """Corners, (2, parts, clips, frames). An unseen part's box is inside out."""

    low: Array
    high: Array

    @classmethod
    def around(cls, points: Array, seen: Array, layout: JointSet) -> "PartBoxes":
        xp, lows, highs = points.__array_namespace__(), [], []
        for span in map(layout.span, layout.parts):
            away = ~seen[span] * _FAR
            lows.append((points[:, span] + away).min(1))
            highs.append((points[:, span] - away).max(1))
        return cls(xp.stack(lows, 1), xp.stack(highs, 1))

    def during(self, active: Array) -> "PartBoxes":
        xp = self.low.__array_namespace__()
        return PartBoxes(xp.where(active, self.low, _FAR), xp.where(active, self.high, -_FAR))

    def hand_side(self) -> Array:
        """Each clip's median over frames of the longer side of a hand's box; 0 without hands."""
        sides = (self.high[:, _HANDS] - self.low[:, _HANDS]).max(0)
        return quantile(sides, sides > 0, 0.5)

    def union(self, parts: slice) -> tuple[Array, Array]:
        """The centre and the longer side of each clip's box around these parts; zeros if unseen."""
        low, high = self.low[:, parts].min(1).min(-1), self.high[:, parts].max(1).max(-1)
        return (low + high) / 2, low.__array_namespace__().maximum((high - low).max(0), 0)


def has_torso(seen: Array, layout: JointSet) -> Array:
    shoulders = skeleton.LEFT_SHOULDER, skeleton.RIGHT_SHOULDER
    return seen[np.array([layout.joints.index(joint) for joint in shoulders])].any((0, 2))


def signer_box(boxes: PartBoxes, torso: Array, size: Array) -> tuple[Array, Array, Array]:
    """Centre, scale and the limit of values: from the body, else the hands and the frame."""
    xp, hand_side = size.__array_namespace__(), boxes.hand_side()
    body_centre, body_side = boxes.union(_BODY)
    centre, side = boxes.union(slice(None))

    centre = xp.where(size.any(0), size / 2, centre)
    side = xp.where(hand_side > 0, BOX_PER_HAND * hand_side, xp.where(side > 0, side, 1))
    by_body = torso & (body_side > hand_side)
    limit = xp.where(by_body, np.float32(1), np.float32(_ESTIMATED_BOX_LIMIT))
    return xp.where(by_body, body_centre, centre), xp.where(by_body, body_side, side), limit


def neck_centre(
    keypoints: Array, scores: Array, unit: Array, active: Array, threshold: float, usual: Array
) -> Array:
    """(2, clips): between the shoulders where they are seen, else `usual`. From the raw arrays.

    In dictionary videos the neck is at the centre of the frame, so this places hands as they lay
    for an encoder that saw no body.
    """
    xp, both = (
        unit.__array_namespace__(),
        slice(skeleton.LEFT_SHOULDER, skeleton.RIGHT_SHOULDER + 1),
    )
    necks = (keypoints[:, :, both].sum(2) / 2).transpose(2, 0, 1)
    seen = (scores[:, :, both] > np.float32(threshold)).all(-1) & xp.isfinite(necks).all(0) & active
    neck = xp.stack([quantile(axis[None], seen[None], 0.5) for axis in necks])
    return xp.where(seen.any(-1), neck * unit, usual)
