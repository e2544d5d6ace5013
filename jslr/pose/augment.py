"""Spatial augmentation of normalised poses, on the device."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from jslr.pose.skeleton import JointSet


def mirrored(frames: jax.Array, layout: JointSet) -> jax.Array:
    """The same poses by a signer of the other handedness."""
    return frames[..., layout.mirror_order, :] * np.array([-1, 1, 1], np.float32)


@dataclasses.dataclass(frozen=True)
class PoseAugmentation:
    """One random affine map per clip. Each field is the largest change, 0 for none."""

    layout: JointSet
    rotate: float = 0.0  # radians
    stretch: float = 0.0  # log of the factor, drawn for each axis
    shear: float = 0.0
    shift: float = 0.0  # in the body's units, where the box spans 2
    mirror: float = 0.0  # the chance of swapping left and right

    def __call__(self, key: jax.Array, frames: jax.Array, ids: jax.Array, slots: int) -> jax.Array:
        """`frames` is one group, (rows, frames, joints, 3); `ids` gives each frame's clip."""
        key, mirror_key = jax.random.split(key)
        if self.mirror:
            flip = jax.random.bernoulli(mirror_key, self.mirror, (slots,))[ids]
            frames = jnp.where(flip[..., None, None], mirrored(frames, self.layout), frames)
        limits = np.array([self.rotate, self.shear, *[self.stretch] * 2, *[self.shift] * 2])
        if not limits.any():
            return frames
        draws = jax.random.uniform(key, (slots, len(limits)), minval=-1, maxval=1) * limits
        angle, shear, log_x, log_y, shift_x, shift_y = jnp.unstack(draws[ids][..., None], axis=-2)
        x, y, confidence = jnp.unstack(frames, axis=-1)
        x, y = (x + shear * y) * jnp.exp(log_x), y * jnp.exp(log_y)
        x, y = jnp.cos(angle) * x - jnp.sin(angle) * y, jnp.sin(angle) * x + jnp.cos(angle) * y
        # Hands and face are relative to their roots, so only the body moves.
        placed = (np.arange(x.shape[-1]) < len(self.layout.body.joints)) & (confidence > 0)
        return jnp.stack([x + shift_x * placed, y + shift_y * placed, confidence], axis=-1)
