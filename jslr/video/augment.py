"""Augmentation of frames, on the device."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np


@dataclasses.dataclass(frozen=True)
class FrameAugmentation:
    """One random change per clip. Each field is the largest change, 0 for none."""

    zoom: float = 0.0  # log of the factor, drawn for each axis
    shift: float = 0.0  # as a share of the frame
    colour: float = 0.0  # log of the gain, drawn for each channel
    mirror: float = 0.0  # the chance of swapping left and right

    def __call__(self, key: jax.Array, frames: jax.Array, ids: jax.Array, slots: int) -> jax.Array:
        """`frames` is one group, (clips, frames, height, width, 3), from 0 to 255."""
        return jax.vmap(self._clip)(jax.random.split(key, slots), frames)

    def _clip(self, key: jax.Array, frames: jax.Array) -> jax.Array:
        draws = jax.random.uniform(key, (8,), minval=-1, maxval=1)
        if self.zoom or self.shift or self.mirror:
            flip = jnp.where(draws[7] < 2 * self.mirror - 1, -1, 1)
            rows = self._resampler(frames.shape[1], draws[0], draws[1], 1)
            columns = self._resampler(frames.shape[2], draws[2], draws[3], flip)
            # Both are products over long rows of pixels, which suit every device.
            lines = frames.reshape(*frames.shape[:2], -1) @ jnp.kron(columns.T, np.eye(3))
            frames = (jnp.broadcast_to(rows, (len(lines), *rows.shape)) @ lines).reshape(
                frames.shape
            )
        if self.colour:
            frames = jnp.minimum(frames * jnp.exp(self.colour * draws[4:7]), 255)
        return frames

    def _resampler(
        self, size: int, zoom: jax.Array, shift: jax.Array, sign: jax.Array | int
    ) -> jax.Array:
        """(new, old) weights of linear interpolation, which repeat the edge beyond the frame."""
        pixels, middle = np.arange(size), (size - 1) / 2
        places = (
            middle
            + sign * (pixels - middle) * jnp.exp(self.zoom * zoom)
            + self.shift * shift * size
        )
        return jnp.maximum(0, 1 - jnp.abs(jnp.clip(places, 0, size - 1)[:, None] - pixels))
