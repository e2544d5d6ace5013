"""Geometry that a small encoder would otherwise have to learn, from normalised poses.

Frames lie along the axis before the joints.
"""

import itertools

import jax
import jax.numpy as jnp
import numpy as np

from jslr.pose import skeleton
from jslr.pose.skeleton import JointSet, Part

_PARENTS = np.array([0 if joint % 4 == 1 else joint - 1 for joint in range(1, 21)])
_FINGERTIPS = (4, 8, 12, 16, 20)
_TIP_PAIRS = np.array(list(itertools.combinations(_FINGERTIPS, 2))).T
_INDEX_TIP = 8
_HAND_SIZE = 0.12  # a usual root-mean-square distance from the wrist, in boxes
_TINY = 1e-6


def _length(x: jax.Array, y: jax.Array) -> jax.Array:
    return jnp.sqrt(x * x + y * y + _TINY**2)


def hand_features(frames: jax.Array, layout: JointSet) -> jax.Array:
    """(..., frames, joints, 3) to (..., frames, 2, features), with the left hand mirrored."""
    sides = ((layout.left, layout.right, -1), (layout.right, layout.left, 1))
    return jnp.stack([_one_hand(frames, layout, *side) for side in sides], axis=-2)


def _one_hand(frames: jax.Array, layout: JointSet, hand: Part, other: Part, sign: int) -> jax.Array:
    flip = np.array([sign, 1], np.float32)

    def body_joint(joint: int | None) -> tuple[jax.Array, jax.Array]:
        values = frames[..., layout.joints.index(joint), :]
        return values[..., :2] * flip, values[..., 2:] > 0

    x, y, confidence = jnp.unstack(frames[..., layout.span(hand), :], axis=-1)
    x, seen = sign * x, confidence > 0
    count = seen.sum(-1, keepdims=True)
    size = jnp.sqrt((x * x + y * y).sum(-1, keepdims=True) / jnp.maximum(count, 1)) + _TINY
    wrist, wrist_seen = body_joint(hand.anchor)
    tip = wrist + 2 * jnp.stack([x[..., _INDEX_TIP], y[..., _INDEX_TIP]], axis=-1)
    x, y, shown = x / size, y / size, count > 0

    bone_x, bone_y = (
        (v[..., 1:] - v[..., _PARENTS]) * (seen[..., 1:] & seen[..., _PARENTS]) for v in (x, y)
    )
    bone = _length(bone_x, bone_y)
    gaps = _length(*(v[..., _TIP_PAIRS[0]] - v[..., _TIP_PAIRS[1]] for v in (x, y)))
    shape = [
        x[..., 1:],
        y[..., 1:],
        bone_x / bone,
        bone_y / bone,
        3 * bone - shown,
        2 * gaps - shown,
    ]
    shape += [shown, shown * 3 * jnp.log(size / _HAND_SIZE + 0.1)]

    weights = wrist_seen / jnp.maximum(wrist_seen.sum(-2, keepdims=True), 1)
    place = [2 * wrist, 2 * tip * shown, wrist_seen]
    place += [4 * (wrist - (wrist * weights).sum(-2, keepdims=True)) * wrist_seen]
    place += [_velocity(wrist, wrist_seen), _velocity(tip, shown)]
    shoulder = skeleton.LEFT_SHOULDER if sign < 0 else skeleton.RIGHT_SHOULDER
    elbow = shoulder + 2
    for joint in (other.anchor, skeleton.NOSE, shoulder, elbow):
        point, point_seen = body_joint(joint)
        both = point_seen & wrist_seen
        place += [2 * (wrist - point) * both, 2 * (tip - point) * (both & shown), both]
    return jnp.concatenate([*shape, *place], axis=-1, dtype=jnp.float32)


def _velocity(points: jax.Array, seen: jax.Array) -> jax.Array:
    """The move since the frame before, compressed so that small moves count too."""
    moves = 8 * jnp.diff(points, axis=-2) * (seen[..., 1:, :] & seen[..., :-1, :])
    moves /= jnp.sqrt(0.25 + jnp.linalg.norm(moves + _TINY, axis=-1, keepdims=True))
    return jnp.concatenate([jnp.zeros_like(points[..., :1, :]), moves], axis=-2)
