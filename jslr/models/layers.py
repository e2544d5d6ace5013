"""Layers that all encoders share. Activations are (groups, rows, frames, ..., channels)."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from jax.ad_checkpoint import checkpoint_name

from jslr.data.batch import ClipBatch
from jslr.models import conv
from jslr.models.products import channel_product, group_affine

truncated_normal = nn.initializers.lecun_normal()
NORM_EPSILON = 1e-5
_KEPT = "batch_norm"


@dataclasses.dataclass(frozen=True)
class Compute:
    """How an encoder computes. Its parameters are float32 and the same under every choice."""

    dtype: Any = jnp.float32
    conv_form: str = "shifted"
    rematerialise: bool = False

    def block(self, module: type[nn.Module]) -> Any:
        """With `rematerialise`, the backward pass keeps only what enters the block's norms.

        That is under a third of the activations, and the rest needs no large product again.
        """
        policy = jax.checkpoint_policies.save_only_these_names(_KEPT)
        return nn.remat(module, policy=policy) if self.rematerialise else module


def dense(width: int, compute: Compute, name: str, use_bias: bool = True) -> nn.Dense:
    return nn.Dense(
        width,
        use_bias,
        compute.dtype,
        kernel_init=truncated_normal,
        dot_general=lambda x, kernel, *_, **__: channel_product(x, kernel),
        name=name,
    )


class TemporalConv(nn.Module):
    """A convolution along the frames of each row, without a bias."""

    width: int
    taps: int
    compute: Compute

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array) -> jax.Array:
        kernel = self.param("kernel", truncated_normal, (self.taps, x.shape[-1], self.width))
        groups, rows, frames = mask.shape
        lanes = x.reshape(groups * rows, frames, -1, x.shape[-1])
        # Zeroed gaps make packed clips convolve as if each were alone.
        lanes = jnp.where(mask.reshape(-1, frames, 1, 1), lanes, 0)
        y = conv.FORMS[self.compute.conv_form](lanes, kernel[:, None].astype(x.dtype), (1, 1))
        return y.reshape(*x.shape[:-1], self.width)


class GroupBatchNorm(nn.Module):
    """Batch norm over the real frames of each group.

    Training puts the sum of the groups' statistics in the collection `moments`. The step
    averages those over all chunks and devices, and updates `batch_stats` once.
    """

    train: bool
    initial_scale: float = 1.0

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array) -> jax.Array:
        channels = x.shape[-1]
        scale = self.param("scale", nn.initializers.constant(self.initial_scale), (channels,))
        bias = self.param("bias", nn.initializers.zeros, (channels,))
        mean = self.variable("batch_stats", "mean", jnp.zeros, channels).value
        variance = self.variable("batch_stats", "variance", jnp.ones, channels).value
        x = checkpoint_name(x, _KEPT)
        values = x.astype(jnp.float32).reshape(len(x), math.prod(mask.shape[1:]), -1, channels)
        if self.train:
            real = mask.reshape(len(x), -1, 1)
            weights = real / (jnp.maximum(real.sum(1, keepdims=True), 1) * values.shape[2])
            mean = (values.sum(2) * weights).sum(1)
            variance = jnp.maximum((jnp.square(values).sum(2) * weights).sum(1) - mean**2, 0)
            mean, variance = checkpoint_name((mean, variance), _KEPT)
            self.put_variable("moments", "mean", mean.sum(0))
            self.put_variable("moments", "variance", variance.sum(0))
        gain = scale * jax.lax.rsqrt(variance + NORM_EPSILON)
        per_group = (jnp.broadcast_to(v, (len(x), channels)) for v in (gain, bias - mean * gain))
        normalised = group_affine(values, *per_group)
        return normalised.reshape(x.shape).astype(x.dtype)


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
