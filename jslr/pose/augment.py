"""Augmentation of normalised poses, on the device."""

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
    """Random changes, each the same through a clip. A field is the largest change, 0 for none."""

    layout: JointSet
    rotate: float = 0.0  # radians
    stretch: float = 0.0  # log of the factor, drawn for each axis
    shear: float = 0.0
    shift: float = 0.0  # in the body's units, where the box spans 2
    mirror: float = 0.0  # the chance of swapping left and right
    parts: float = 0.0  # a further map for each part alone, as a share of the limits above
    jitter: float = 0.0  # of each joint, in its part's units
    hide: float = 0.0  # the chance that a part is unseen in a frame

    def __call__(self, key: jax.Array, frames: jax.Array, ids: jax.Array, slots: int) -> jax.Array:
        """`frames` is one group, (rows, frames, joints, 3); `ids` gives each frame's clip."""
        mirror_key, map_key, move_key, hide_key = jax.random.split(key, 4)
        sizes = [len(part.joints) for part in self.layout.parts]
        part_of = np.repeat(np.arange(len(sizes)), sizes)
        owners = ids[:, :1] if len(ids) == slots else ids  # a row of one clip needs one draw

        def uniform(key: jax.Array, *shape: int) -> jax.Array:
            return jax.random.uniform(key, shape, minval=-1, maxval=1)

        if self.mirror:
            flip = jax.random.bernoulli(mirror_key, self.mirror, (slots, 1, 1))[owners]
            frames = jnp.where(flip, mirrored(frames, self.layout), frames)
        x, y, confidence = jnp.unstack(frames, axis=-1)
        if self.rotate or self.stretch or self.shear:
            draws = uniform(map_key, 4, slots, 1 + len(sizes))
            maps = self._maps(draws[..., :1] + self.parts * draws[..., 1:])
            xx, xy, yx, yy = maps[..., part_of][:, owners]
            x, y = xx * x + xy * y, yx * x + yy * y
        if self.shift or self.jitter:
            draws = uniform(move_key, 2, slots, 1 + len(part_of))
            # Hands and face are relative to their roots, so only the body shifts.
            moves = self.shift * draws[..., :1] * (part_of == 0) + self.jitter * draws[..., 1:]
            x, y = x + moves[0, owners], y + moves[1, owners]
        seen = confidence > 0
        if self.hide:
            seen &= ~jax.random.bernoulli(hide_key, self.hide, (*ids.shape, len(sizes)))[
                ..., part_of
            ]
        return jnp.stack([x, y, confidence], axis=-1) * seen[..., None]

    def _maps(self, draws: jax.Array) -> jax.Array:
        """The four entries of shear, then stretch, then rotation."""
        angle, shear = self.rotate * draws[0], self.shear * draws[1]
        (wide, tall), cos, sin = jnp.exp(self.stretch * draws[2:]), jnp.cos(angle), jnp.sin(angle)
        xx, yx = cos * wide, sin * wide
        return jnp.stack([xx, xx * shear - sin * tall, yx, yx * shear + cos * tall])
