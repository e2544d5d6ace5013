"""Geometry that a small encoder would otherwise have to learn, from normalised poses.

Values are (..., hands, frames, clips), so that every operation runs along long rows.
"""

import itertools

import jax
import jax.numpy as jnp
import numpy as np

from jslr.pose import skeleton
from jslr.pose.skeleton import JointSet

_PARENTS = np.array(
    [0 if joint % 4 == 1 else joint - 1 for joint in range(1, skeleton.HAND_JOINTS)]
)
_FINGERTIPS = (4, 8, 12, 16, 20)
_TIP_PAIRS = np.array(list(itertools.combinations(_FINGERTIPS, 2))).T
_INDEX_TIP = 8
_TOUCHING = np.array([4, 8, 12, 20, 9])  # four fingertips and the middle knuckle
_HAND_SIZE = 0.12  # a usual root-mean-square distance from the wrist, in boxes
_TINY = 1e-6
_FLIP = np.array([[-1, 1], [1, 1], [1, 1]], np.float32)[:, None, :, None, None]  # the left's x


def hand_features(frames: jax.Array, layout: JointSet, contacts: bool = False) -> jax.Array:
    """(clips, frames, joints, 3) to (features, 2, frames, clips), with the left hand mirrored."""
    values = _by_hand(frames, layout)
    hand, places = jnp.split(values, [skeleton.HAND_JOINTS], axis=1)
    wrist, *landmarks = jnp.unstack(places, axis=1)
    joints, seen, wrist, wrist_seen = hand[:2], hand[2] > 0, wrist[:2], wrist[2:] > 0
    count = seen.sum(0, keepdims=True)
    size = jnp.sqrt(jnp.square(joints).sum((0, 1)) / jnp.maximum(count, 1)) + _TINY
    points, shown = wrist[:, None] + 2 * joints, count > 0
    tip, joints = points[:, _INDEX_TIP], joints / size

    bones = (joints[:, 1:] - joints[:, _PARENTS]) * (seen[1:] & seen[_PARENTS])
    lengths, gaps = _length(bones), _length(joints[:, _TIP_PAIRS[0]] - joints[:, _TIP_PAIRS[1]])
    features = [*joints[:, 1:], *(bones / lengths), 3 * lengths - shown, 2 * gaps - shown]
    features += [shown, shown * 3 * jnp.log(size / _HAND_SIZE + 0.1)]

    weights = wrist_seen / jnp.maximum(wrist_seen.sum(-2, keepdims=True), 1)
    features += [2 * wrist, 2 * tip * shown, wrist_seen]
    features += [4 * (wrist - (wrist * weights).sum(-2, keepdims=True)) * wrist_seen]
    features += [_velocity(wrist, wrist_seen), _velocity(tip, shown)]
    for landmark in landmarks:
        point, both = landmark[:2], (landmark[2:] > 0) & wrist_seen
        features += [2 * (wrist - point) * both, 2 * (tip - point) * (both & shown), both]
    if contacts:
        features.append(_contacts(points[:, _TOUCHING], seen[_TOUCHING] & wrist_seen))
    return jnp.concatenate(features, dtype=jnp.float32)


def _by_hand(frames: jax.Array, layout: JointSet) -> jax.Array:
    """(3, joints, 2, frames, clips): a hand, its wrist, and the landmarks that place it."""
    sides = (
        (layout.left, layout.right, skeleton.LEFT_SHOULDER),
        (layout.right, layout.left, skeleton.RIGHT_SHOULDER),
    )
    places = []
    for hand, other, shoulder in sides:
        body = hand.anchor, other.anchor, skeleton.NOSE, shoulder, shoulder + 2  # and the elbow
        places.append([*np.r_[layout.span(hand)], *map(layout.joints.index, body)])
    return frames.T[:, np.transpose(places)] * _FLIP


def _length(vectors: jax.Array) -> jax.Array:
    return jnp.sqrt(vectors[0] ** 2 + vectors[1] ** 2 + _TINY**2)


def _velocity(points: jax.Array, seen: jax.Array) -> jax.Array:
    """The move since the frame before, compressed so that small moves count too."""
    moves = 8 * jnp.diff(points, axis=-2) * (seen[..., 1:, :] & seen[..., :-1, :])
    moves /= jnp.sqrt(0.25 + _length(moves))
    return jnp.concatenate([jnp.zeros_like(points[..., :1, :]), moves], axis=-2)


def _contacts(points: jax.Array, seen: jax.Array) -> jax.Array:
    """How near each of these joints is to each of the other hand's."""
    # The other hand is mirrored the other way.
    others = points[:, None, :, ::-1] * np.array([-1, 1], np.float32).reshape(2, 1, 1, 1, 1, 1)
    nearness = 2 * jnp.exp(-4 * _length(points[:, :, None] - others))
    return (nearness * (seen[:, None] & seen[:, ::-1])).reshape(-1, *seen.shape[1:])
