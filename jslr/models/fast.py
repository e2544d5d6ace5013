"""The fast pose encoder: one vector per frame, where ST-GCN keeps one per joint."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from jslr.data.batch import ClipBatch
from jslr.errors import require
from jslr.models.cpu.members import one_by_one
from jslr.models.cpu.products import narrow_product
from jslr.models.layers import AttentionPool, Compute, dense
from jslr.models.norm import NORM_EPSILON
from jslr.models.products import total
from jslr.models.similarity import Similarity
from jslr.models.windows import windows
from jslr.pose.augment import mirrored
from jslr.pose.features import hand_features
from jslr.pose.skeleton import JointSet
from jslr.runtime import traced_platform

POOLINGS = ("attention", "max")
TAPS = 5
layer_norm = functools.partial(nn.LayerNorm, NORM_EPSILON, name="norm")


class FastEncoder(nn.Module):
    layout: JointSet
    compute: Compute = Compute()
    hand_width: int = 128
    width: int = 192
    blocks: int = 3
    expansion: int = 2
    embedding: int = 256  # of each member
    dropout: float = 0.0  # of channels
    drop_path: float = 0.0  # of whole blocks
    members: int = 1  # networks that learn apart, and whose unit embeddings are joined
    symmetric: bool = False  # makes no difference between the left hand and the right
    positions: bool = False  # a learnt vector for each frame's place
    contacts: bool = False  # features for how near the hands' joints are to each other
    lift: int = 2  # the width that is pooled, as a multiple of `width`
    pooling: str = "attention"

    def __post_init__(self) -> None:
        sizes = self.hand_width, self.width, self.expansion, self.lift, self.embedding
        require(min(sizes) > 0, "The model's widths must all be above 0.")
        require(self.members > 0, "model.members must be at least 1.")
        rates = self.dropout, self.drop_path
        require(all(0 <= rate < 1 for rate in rates), "Dropout rates must be from 0 to under 1.")
        require(self.pooling in POOLINGS, f"model.pooling must be one of {POOLINGS}.")
        super().__post_init__()

    def __call__(self, clips: ClipBatch, train: bool = False) -> jax.Array:
        require(clips.ids.shape[1] == clips.filled.shape[1], "This model needs frames.fixed.")
        frames = clips.frames.reshape(-1, *clips.frames.shape[2:])
        # Either way, left- and right-handed signers get the same embedding.
        if not (train or self.symmetric):
            frames = jnp.concatenate([frames, mirrored(frames, self.layout)])
        features = hand_features(frames, self.layout, self.contacts).astype(self._compute.dtype)
        hands, keys = features.transpose(1, 3, 2, 0), clips.keys if train else None
        embeddings = self._member(hands, keys) if self.members == 1 else self._joined(hands, keys)
        return embeddings.reshape(-1, *clips.filled.shape, embeddings.shape[-1]).mean(0)

    @property
    def _compute(self) -> Compute:
        if traced_platform.value == "cpu" and self.compute.dtype == jnp.bfloat16:
            return Compute(product=narrow_product)
        return self.compute

    def _joined(self, hands: jax.Array, keys: jax.Array | None) -> jax.Array:
        if keys is not None:
            keys = jax.vmap(lambda key: jax.random.split(key, self.members), out_axes=1)(keys)
        if keys is not None and traced_platform.value == "cpu":
            member: Any = functools.partial(self.clone(parent=None).apply, method="_member")
            each = one_by_one(lambda own, keys: member(own, hands, keys), self.variables, keys)
        else:
            each = nn.vmap(
                lambda encoder, keys: encoder._member(hands, keys),
                variable_axes={"params": 0},
                split_rngs={"params": True},
                axis_size=self.members,
            )(self, keys)
        return Similarity("cosine").project(each.swapaxes(0, 1)).reshape(hands.shape[1], -1)

    @nn.compact
    def _member(self, hands: jax.Array, keys: jax.Array | None) -> jax.Array:
        """(left and right, clips, frames, features) to (clips, embedding)."""
        compute = self._compute
        hands = nn.relu(dense(self.hand_width, compute, "hand_in")(hands))
        left, right = nn.relu(dense(self.hand_width, compute, "hand_out")(hands))
        if self.symmetric:
            left, right = jnp.maximum(left, right), jnp.minimum(left, right)
        x = dense(self.width, compute, "fusion")(jnp.concatenate([left, right], -1))
        if self.positions:
            places = self.param("places", nn.initializers.normal(0.3), (self.width, x.shape[1]))
            x += places.T.astype(x.dtype)
        x = dropped(x, self.dropout, keys, 0, self.width)
        for at in range(self.blocks):
            change = Block(self.expansion, compute, name=f"block{at}")(x)
            x += dropped(change, self.drop_path, keys, 2 + at, 1)
        x = dense(self.lift * self.width, compute, "lift")(layer_norm(compute.dtype)(x))
        if self.pooling == "max":
            x = nn.relu(x.max(1))
        else:
            alone = ClipBatch(x, np.zeros(x.shape[:2], int), np.ones((len(x), 1), bool))
            x = AttentionPool(self.width // 8, compute, name="pool")(nn.relu(x), alone)[:, 0]
        x = dropped(x.astype(jnp.float32), self.dropout, keys, 1, x.shape[-1])
        return dense(self.embedding, Compute(), "projection")(x)


class Block(nn.Module):
    """The change that a depthwise temporal convolution and an MLP make to `x`."""

    expansion: int
    compute: Compute

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        width = x.shape[-1]
        taps = self.param("taps", nn.initializers.normal(TAPS**-0.5), (TAPS, width))
        x = total(map(jnp.multiply, taps, windows(x, (TAPS,), (1,))))
        x = dense(self.expansion * width, self.compute, "expand")(layer_norm(self.compute.dtype)(x))
        return dense(width, self.compute, "reduce")(nn.relu(x))


def dropped(
    x: jax.Array, rate: float, keys: jax.Array | None, salt: int, channels: int
) -> jax.Array:
    """Drops channels, or with `channels` 1 everything, for all frames of a clip at once."""
    if keys is None or not rate:
        return x

    threshold = min(round(256 * rate), 255)  # a random byte decides, so four come from one draw

    def kept(key: jax.Array) -> jax.Array:
        shape = len(x) // len(keys), -(-channels // 4)
        draws = jax.random.bits(jax.random.fold_in(key, salt), shape, np.uint32).view(np.uint8)
        return draws[:, :channels] >= threshold

    gains = (jax.vmap(kept)(keys) / (1 - threshold / 256)).astype(x.dtype)
    return x * gains.reshape(len(x), *[1] * (x.ndim - 2), channels)
