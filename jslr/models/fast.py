"""The fast pose encoder: one vector per frame, where ST-GCN keeps one per joint.

Activations are (groups, clips, frames, channels).
"""

import jax
import jax.numpy as jnp
from flax import linen as nn

from jslr.data.batch import ClipBatch
from jslr.errors import require
from jslr.models import conv
from jslr.models.layers import NORM_EPSILON, AttentionPool, Compute, dense
from jslr.models.products import total
from jslr.pose.augment import mirrored
from jslr.pose.features import hand_features
from jslr.pose.skeleton import JointSet

TAPS = 5


def _norm(compute: Compute, name: str) -> nn.LayerNorm:
    return nn.LayerNorm(NORM_EPSILON, compute.dtype, name=name)


def _dropped(
    x: jax.Array, rate: float, keys: jax.Array | None, salt: int, channels: int
) -> jax.Array:
    """Drops channels, or with `channels` 1 everything, for all frames of a clip at once."""
    if keys is None or not rate:
        return x

    def kept(key: jax.Array) -> jax.Array:
        shape = (x.shape[1], *[1] * (x.ndim - 3), channels)
        return jax.random.bernoulli(jax.random.fold_in(key, salt), 1 - rate, shape)

    return x * (jax.vmap(kept)(keys) / (1 - rate)).astype(x.dtype)


class Block(nn.Module):
    """The change that a depthwise temporal convolution and an MLP make to `x`."""

    expansion: int
    compute: Compute

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        frames, width = x.shape[-2:]
        start = nn.initializers.normal(TAPS**-0.5)
        taps = self.param("taps", start, (TAPS, width)).astype(x.dtype)
        shifts = conv.windows(x.reshape(-1, frames, width), (TAPS,), (1,))
        y = total(shifted * tap for shifted, tap in zip(shifts, taps, strict=True))
        y = _norm(self.compute, "norm")(y.reshape(x.shape))
        y = nn.relu(dense(self.expansion * width, self.compute, "expand")(y))
        return dense(width, self.compute, "reduce")(y)


class FastEncoder(nn.Module):
    layout: JointSet
    compute: Compute = Compute()
    hand_width: int = 128
    width: int = 192
    blocks: int = 3
    expansion: int = 2
    embedding: int = 256
    dropout: float = 0.0  # of channels
    drop_path: float = 0.0  # of whole blocks

    def __post_init__(self) -> None:
        sizes = self.hand_width, self.width, self.expansion, self.embedding
        require(min(sizes) > 0, "The model's widths must all be above 0.")
        rates = self.dropout, self.drop_path
        require(all(0 <= rate < 1 for rate in rates), "Dropout rates must be from 0 to under 1.")
        super().__post_init__()

    def __call__(self, clips: ClipBatch, train: bool = False) -> jax.Array:
        require(clips.ids.shape[1] == clips.filled.shape[1], "This model needs frames.fixed.")
        if train:
            return self._embed(clips)
        # The mean with the mirror image is the same for left- and right-handed signers.
        views = clips, clips._replace(frames=mirrored(clips.frames, self.layout))
        both = self._embed(jax.tree.map(lambda *pair: jnp.concatenate(pair), *views))
        return both.reshape(2, -1, *both.shape[1:]).mean(0)

    @nn.compact
    def _embed(self, clips: ClipBatch) -> jax.Array:
        compute, keys = self.compute, clips.keys
        hands = hand_features(clips.frames, self.layout).astype(compute.dtype)
        hands = nn.relu(dense(self.hand_width, compute, "hand_in")(hands))
        hands = nn.relu(dense(self.hand_width, compute, "hand_out")(hands))
        x = dense(self.width, compute, "fusion")(hands.reshape(*hands.shape[:-2], -1))
        x = _dropped(x, self.dropout, keys, 0, self.width)
        for at in range(self.blocks):
            change = Block(self.expansion, compute, name=f"block{at}")(x)
            x += _dropped(change, self.drop_path, keys, 2 + at, 1)
        x = nn.relu(dense(2 * self.width, compute, "lift")(_norm(compute, "norm")(x)))
        pooled = AttentionPool(self.width // 8, compute, name="pool")(x, clips)
        pooled = _dropped(pooled, self.dropout, keys, 1, pooled.shape[-1])
        return dense(self.embedding, Compute(), "projection")(pooled)
