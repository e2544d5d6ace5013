"""The fast encoder's layers, on (channels, ..., clips)."""

import jax
import numpy as np
from flax import linen as nn

from jslr.models.cpu.barriers import stored
from jslr.models.fast import ops
from jslr.models.layers import truncated_normal
from jslr.models.products import Pair, relu

TAPS = 5


class Norm(nn.Module):
    """The scale and bias of a layer norm, for the `Dense` that follows it."""

    @nn.compact
    def __call__(self, channels: int) -> Pair:
        scale = self.param("scale", nn.initializers.ones, (channels,))
        return scale, self.param("bias", nn.initializers.zeros, (channels,))


class Dense(nn.Module):
    width: int
    pooled: bool = False  # keeps each channel's maximum over the frames

    @nn.compact
    def __call__(
        self, x: jax.Array, norm: Norm | None = None, order: np.ndarray | None = None
    ) -> jax.Array:
        """`norm` comes first. `order` gives each channel's row in the kernel."""
        kernel = self.param("kernel", truncated_normal, (len(x), self.width))
        bias = self.param("bias", nn.initializers.zeros, (self.width,))
        rows = stored(x).reshape(len(x), -1)  # fused with a reshape, a broadcast is not vectorised
        # The order and the norm's scale and bias go into the smaller of the two operands.
        few = rows.shape[1] < self.width
        if order is not None:
            rows, kernel = (rows[np.argsort(order)], kernel) if few else (rows, kernel[order])
        if norm is not None:
            rows, (scale, offset) = ops.standardised(rows), (v[:, None] for v in norm(len(x)))
            if few:
                rows = (scale * rows + offset).astype(x.dtype)
            else:
                kernel, bias = scale * kernel, bias + (offset * kernel).sum(0)
        y = ops.left_product(kernel.astype(x.dtype), rows).reshape(-1, *x.shape[1:])
        return ops.shifted(ops.over_frames_max(y) if self.pooled else y, bias.astype(x.dtype))


def dropped(
    x: jax.Array, rate: float, keys: jax.Array | None, salt: int, channels: int
) -> jax.Array:
    """Drops channels, or with `channels` 1 everything, for all frames of a clip at once."""
    if keys is None or not rate:
        return x

    # Random words are costly on a CPU, so each serves four draws, and the rate is in 256ths.
    size, threshold = x.shape[-1] // len(keys), min(round(256 * rate), 255)

    def kept(key: jax.Array) -> jax.Array:
        words = jax.random.bits(jax.random.fold_in(key, salt), (-(-channels // 4), size), np.uint32)
        draws = words >> np.array([0, 8, 16, 24], np.uint32)[:, None, None] & 255
        return draws.reshape(-1, size)[:channels] >= threshold

    gains = (jax.vmap(kept, out_axes=1)(keys) / (1 - threshold / 256)).astype(x.dtype)
    return x * stored(gains.reshape(channels, *[1] * (x.ndim - 2), -1))


class Block(nn.Module):
    """The change that a depthwise temporal convolution and an MLP make to `x`."""

    expansion: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        taps = self.param("taps", nn.initializers.normal(TAPS**-0.5), (TAPS, len(x)))
        y = Dense(self.expansion * len(x), name="expand")(ops.depthwise(taps, x), Norm(name="norm"))
        return Dense(len(x), name="reduce")(relu(y))
