"""Layers that all encoders share. Activations are (groups, rows, frames, ..., channels)."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn

from jslr.data.batch import ClipBatch
from jslr.models import conv, norm
from jslr.models.products import Pair, channel_product

truncated_normal = nn.initializers.lecun_normal()


@dataclasses.dataclass(frozen=True)
class Compute:
    """How an encoder computes. Its parameters are float32 and the same under every choice."""

    dtype: Any = jnp.float32
    conv_form: str = "shifted"
    rematerialise: bool = False
    kernels: frozenset[str] = frozenset()  # of models/gpu: "graph" and "temporal"
    product: Callable[..., jax.Array] = channel_product

    def block(self, module: type[nn.Module]) -> Any:
        """With `rematerialise`, the backward pass keeps only what enters the block's norms.

        That is under a third of the activations, and the rest needs no large product again.
        """
        policy = jax.checkpoint_policies.save_only_these_names(norm.KEPT)
        return nn.remat(module, policy=policy) if self.rematerialise else module


def dense(width: int, compute: Compute, name: str, use_bias: bool = True) -> nn.Dense:
    return nn.Dense(
        width,
        use_bias,
        compute.dtype,
        kernel_init=truncated_normal,
        dot_general=lambda x, kernel, *_, **__: compute.product(x, kernel),
        name=name,
    )


class TemporalConv(nn.Module):
    """A convolution along the frames of each row, without a bias.

    Where the gaps between packed clips are 0, each clip convolves as if it were alone.
    """

    width: int
    taps: int
    compute: Compute

    def __call__(self, x: jax.Array) -> jax.Array:
        groups, rows, frames = x.shape[:3]
        lanes = x.reshape(groups * rows, frames, -1, x.shape[-1])
        y = conv.along_frames(self.compute.conv_form, lanes, self.weights(x.shape[-1]))
        return y.reshape(*x.shape[:-1], self.width)

    @nn.compact
    def weights(self, channels: int) -> jax.Array:
        return self.param("kernel", truncated_normal, (self.taps, channels, self.width))


class GroupBatchNorm(nn.Module):
    """Batch norm over the real frames of each group. The other frames become 0.

    Training puts the sum of the groups' statistics in the collection `moments`. The step
    averages those over all chunks and devices, and updates `batch_stats` once.
    """

    train: bool
    initial_scale: float = 1.0

    def __call__(
        self,
        x: jax.Array,
        mask: jax.Array,
        shift: jax.Array | None = None,
        residual: jax.Array | None = None,
        relu: bool = False,
    ) -> jax.Array:
        """ReLU(norm(x + shift) + residual), with a `shift` of (joints, channels)."""
        values, real, affine = self.operands(x, mask, shift)
        residual = None if residual is None else residual.reshape(values.shape)
        if self.train:
            y, statistics = norm.by_group(values, real, residual, affine, relu)
            self.record(statistics)
        else:
            running: Any = (self.get_variable("batch_stats", name) for name in ("mean", "variance"))
            terms = norm.gain_and_offset(affine, *running)
            y = norm.applied(values, norm.by_frame(real, values), *terms, relu, residual)
        return y.reshape(x.shape)

    @nn.compact
    def operands(
        self, x: jax.Array, mask: jax.Array, shift: jax.Array | None = None
    ) -> tuple[jax.Array, jax.Array, norm.Affine]:
        """As `jslr.models.norm` takes them."""
        lanes, channels = x.shape[-2:] if x.ndim > mask.ndim + 1 else (1, x.shape[-1])
        affine = norm.Affine(
            self.param("scale", nn.initializers.constant(self.initial_scale), (channels,)),
            self.param("bias", nn.initializers.zeros, (channels,)),
            jnp.zeros((lanes, channels)) if shift is None else shift,
        )
        self.variable("batch_stats", "mean", jnp.zeros, channels)
        self.variable("batch_stats", "variance", jnp.ones, channels)
        return x.reshape(len(x), -1, lanes * channels), mask.reshape(len(x), -1, 1), affine

    def record(self, statistics: Pair) -> None:
        for name, by_group in zip(("mean", "variance"), statistics, strict=True):
            self.put_variable("moments", name, by_group.sum((0, 1)))


class AttentionPool(nn.Module):
    """A weighted mean over each clip's own frames: (groups, slots, channels), in float32."""

    hidden: int
    compute: Compute

    @nn.compact
    def __call__(self, x: jax.Array, clips: ClipBatch) -> jax.Array:
        groups, slots = clips.filled.shape
        x = x.reshape(groups, -1, x.shape[-1])
        hidden = jnp.tanh(dense(self.hidden, self.compute, "hidden")(x))
        scores = dense(1, self.compute, "score", use_bias=False)(hidden).astype(jnp.float32)
        member = clips.ids.reshape(groups, 1, -1) == jnp.arange(slots)[:, None]
        weights = jax.nn.softmax(jnp.where(member, scores.swapaxes(1, 2), -1e30)) * member
        return jnp.matmul(weights, x.astype(jnp.float32), precision="highest")
