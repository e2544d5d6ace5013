"""The fast pose encoder: one vector per frame, where ST-GCN keeps one per joint.

Activations are (channels, frames, clips), with the clips of all groups in one row.
"""

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from jslr.data.batch import ClipBatch
from jslr.errors import require
from jslr.models.cpu.barriers import stored
from jslr.models.fast.layers import Block, Dense, Norm, dropped
from jslr.models.fast.ops import sorted_pairs
from jslr.models.layers import AttentionPool, Compute
from jslr.models.products import relu
from jslr.models.similarity import Similarity
from jslr.pose.augment import mirrored
from jslr.pose.features import hand_features
from jslr.pose.skeleton import JointSet

POOLINGS = ("attention", "max")


class FastEncoder(nn.Module):
    """Stored runs may lack the fields from `members` on, so their defaults must not change."""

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
    symmetric: bool = False  # each channel's two hands enter by size, not by side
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
        hands = hand_features(frames, self.layout, self.contacts).astype(self.compute.dtype)
        keys = clips.keys if train else None
        embeddings = self._member(hands, keys) if self.members == 1 else self._joined(hands, keys)
        return embeddings.reshape(-1, *clips.filled.shape, embeddings.shape[-1]).mean(0)

    def _joined(self, hands: jax.Array, keys: jax.Array | None) -> jax.Array:
        if keys is not None:
            keys = jax.vmap(lambda key: jax.random.split(key, self.members), out_axes=1)(keys)
        each = nn.vmap(
            lambda encoder, keys: encoder._member(hands, keys),
            variable_axes={"params": 0},
            split_rngs={"params": True},
            axis_size=self.members,
        )(self, keys)
        return Similarity("cosine").project(each.swapaxes(0, 1)).reshape(hands.shape[-1], -1)

    @nn.compact
    def _member(self, hands: jax.Array, keys: jax.Array | None) -> jax.Array:
        hands = relu(Dense(self.hand_width, name="hand_in")(hands))
        hands = relu(Dense(self.hand_width, name="hand_out")(hands))
        if self.symmetric:
            hands = sorted_pairs(hands.reshape(self.hand_width, 2, -1)).reshape(hands.shape)
        by_side = np.arange(2 * self.hand_width).reshape(2, -1).T.ravel()
        x = Dense(self.width, name="fusion")(hands.reshape(-1, *hands.shape[2:]), order=by_side)
        if self.positions:
            places = self.param("places", nn.initializers.normal(0.3), x.shape[:2])
            x += places[..., None].astype(x.dtype)
        x = stored(dropped(x, self.dropout, keys, 0, self.width))
        for at in range(self.blocks):
            change = Block(self.expansion, name=f"block{at}")(x)
            x = stored(x + dropped(change, self.drop_path, keys, 2 + at, 1))
        by_maximum = self.pooling == "max"
        x = relu(
            Dense(self.lift * self.width, pooled=by_maximum, name="lift")(x, Norm(name="norm"))
        )
        if not by_maximum:
            alone = ClipBatch(x.T, np.zeros(x.T.shape[:2], int), np.ones((x.shape[-1], 1), bool))
            x = AttentionPool(self.width // 8, self.compute, name="pool")(x.T, alone)[:, 0].T
        pooled = dropped(x.astype(jnp.float32), self.dropout, keys, 1, len(x))
        return Dense(self.embedding, name="projection")(pooled).T
