"""ST-GCN with multi-scale temporal aggregation (MSTA), the encoder of the pose paper.

Activations are (groups, rows, frames, joints, channels).
"""

import jax
import jax.numpy as jnp
from flax import linen as nn

from jslr.data.batch import GAP, PADDING, ClipBatch
from jslr.errors import require
from jslr.models import graph
from jslr.models.layers import (
    AttentionPool,
    Compute,
    GroupBatchNorm,
    TemporalConv,
    dense,
    truncated_normal,
)
from jslr.models.products import Pair
from jslr.pose.skeleton import JointSet, Part

TEMPORAL_TAPS = 5
MSTA_TAPS = (3, 5, 7)
assert max(TEMPORAL_TAPS, *MSTA_TAPS) // 2 <= GAP


class GraphLayer(nn.Module):
    """A block leaves its last ReLU to the next block's unit, where the gradient costs least."""

    part: Part
    width: int
    compute: Compute
    train: bool
    after_block: bool = True

    @nn.nowrap
    def unit(self) -> "GraphUnit":
        fields = self.part, self.width, self.compute, self.train, self.after_block
        return GraphUnit(*fields, name="unit")


class GraphUnit(GraphLayer):
    """ReLU(norm(sum over k of A_k (x W_k + b_k))), and x for the block's shortcut."""

    def setup(self) -> None:
        self.norm = GroupBatchNorm(self.train)

    def __call__(self, x: jax.Array, mask: jax.Array) -> Pair:
        y, joint_bias, x = self.product(x)
        return self.norm(y, mask, joint_bias, relu=True), x

    @nn.compact
    def product(self, x: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        adjacency = self.param("adjacency", lambda _: jnp.asarray(self.part.adjacency()))
        kernel = self.param("kernel", truncated_normal, (2, x.shape[-1], self.width))
        bias = self.param("bias", nn.initializers.zeros, (2, self.width))
        fused = "graph" in self.compute.kernels
        y, x = graph.product(x, adjacency, kernel, self.after_block, fused)
        return y, adjacency.sum(2).T @ bias, x


class SpatialBlock(GraphLayer):
    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array) -> jax.Array:
        y, x = self.unit()(x, mask)
        if x.shape[-1] != self.width:
            x = dense(self.width, self.compute, "shortcut", use_bias=False)(x)
            x = GroupBatchNorm(self.train, name="norm")(x, mask)
        return y + x


class TemporalBlock(GraphLayer):
    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array) -> jax.Array:
        unit, conv = self.unit(), TemporalConv(self.width, TEMPORAL_TAPS, self.compute, name="conv")
        norm = GroupBatchNorm(self.train, name="norm")
        # Rematerialising would run the kernel's convolution twice, just for its input.
        if "temporal" in self.compute.kernels and self.train and not self.compute.rematerialise:
            from jslr.models.gpu import temporal

            return temporal.block(unit, conv, norm, x, mask)
        y, x = unit(x, mask)
        return norm(conv(y), mask) + x


class PartEncoder(nn.Module):
    """Returns the joints' features after the spatial blocks, and each frame's final features."""

    part: Part
    widths: tuple[int, ...]
    temporal_blocks: int
    compute: Compute
    train: bool

    @nn.compact
    def __call__(
        self, x: jax.Array, mask: jax.Array, context: jax.Array | float = 0.0
    ) -> tuple[jax.Array, jax.Array]:
        x = dense(self.widths[0], self.compute, "input")(x)
        spatial_block, temporal_block = map(self.compute.block, (SpatialBlock, TemporalBlock))
        for at, width in enumerate(self.widths):
            fields = self.part, width, self.compute, self.train
            x = spatial_block(*fields, after_block=at > 0, name=f"spatial{at}")(x, mask)
        spatial = nn.relu(x)
        x = spatial + context  # neither is negative, so the next ReLU changes nothing
        for at in range(self.temporal_blocks):
            x = temporal_block(*fields, name=f"temporal{at}")(x, mask)
        return spatial, nn.relu(x).mean(-2)


class MSTA(nn.Module):
    """Parallel convolutions that share the width, concatenated, then attention pooling."""

    compute: Compute

    @nn.compact
    def __call__(self, x: jax.Array, clips: ClipBatch) -> jax.Array:
        width = x.shape[-1] // len(MSTA_TAPS)
        x = jnp.where(clips.ids[..., None] != PADDING, x, 0)
        branches = [
            TemporalConv(width, taps, self.compute, name=f"conv{taps}")(x) for taps in MSTA_TAPS
        ]
        bias = self.param("bias", nn.initializers.zeros, x.shape[-1:])
        x = nn.relu(jnp.concatenate(branches, axis=-1) + bias.astype(x.dtype))
        return AttentionPool(width, self.compute, name="pool")(x, clips)


class STGCN(nn.Module):
    layout: JointSet
    compute: Compute = Compute()
    widths: tuple[int, ...] = (64, 128, 256)  # of the spatial blocks; temporal ones keep the last
    temporal_blocks: int = 3
    embedding: int = 768
    local_gain: float = 1.0  # hands and face span a fifth of the body; this enlarges them

    def __post_init__(self) -> None:
        require(self.widths and min(self.widths) > 0, "model.widths must all be above 0.")
        require(
            self.embedding > 0 and self.embedding % len(MSTA_TAPS) == 0,
            f"model.embedding must be a multiple of {len(MSTA_TAPS)}, one share per MSTA branch.",
        )
        super().__post_init__()

    @nn.compact
    def __call__(self, clips: ClipBatch, train: bool = False) -> jax.Array:
        clips = graph.in_whole_tiles(clips) if self.compute.kernels else clips
        layout, mask = self.layout, clips.ids != PADDING
        poses = jnp.where(mask[..., None, None], clips.frames, 0).astype(self.compute.dtype)

        def encoder(part: Part, name: str) -> PartEncoder:
            fields = self.widths, self.temporal_blocks, self.compute, train
            return PartEncoder(part, *fields, name=name)

        def joints(part: Part) -> jax.Array:
            gain = 1.0 if part.root is None else self.local_gain
            return poses[..., layout.span(part), :] * jnp.array([gain, gain, 1], poses.dtype)

        def anchor(part: Part) -> jax.Array:
            joint = layout.body.joints.index(part.anchor)
            return jax.lax.stop_gradient(body_joints[..., joint, None, :])

        body_joints, body = encoder(layout.body, "body")(joints(layout.body), mask)
        _, face = encoder(layout.face, "face")(joints(layout.face), mask, anchor(layout.face))
        # The hands share weights, so the right hand goes in as further rows.
        _, hands = encoder(layout.left, "hands")(
            jnp.concatenate([joints(layout.left), joints(layout.right)], axis=1),
            jnp.concatenate([mask, mask], axis=1),
            jnp.concatenate([anchor(layout.left), anchor(layout.right)], axis=1),
        )
        hands = jnp.moveaxis(hands.reshape(len(body), 2, *body.shape[1:]), 1, -2)
        x = jnp.concatenate([body, jax.lax.collapse(hands, -2), face], axis=-1)
        x += self.param("part_bias", nn.initializers.zeros, x.shape[-1:]).astype(x.dtype)
        x = dense(self.embedding, self.compute, "fusion")(x)
        return MSTA(self.compute, name="msta")(x, clips)
