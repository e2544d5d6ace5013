"""Layers on (channels, ..., clips). On a CPU, XLA's fastest kernel takes all their products."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from jslr.models.layers import NORM_EPSILON, truncated_normal
from jslr.models.products import Pair, total
from jslr.runtime import stored


@jax.custom_vjp
def left_product(matrix: jax.Array, x: jax.Array) -> jax.Array:
    """(..., in, out) and (..., in, n) to (..., out, n)."""
    # That kernel takes no transposed left operand, so the smaller one is copied.
    if x.shape[-1] < matrix.shape[-1]:
        return stored(stored(x.mT) @ matrix).mT
    return stored(matrix.mT) @ x


def _left_backward(saved: Pair, grad: jax.Array) -> Pair:
    matrix, x = saved
    # In this order, an `x` that several members share needs no transposed copy of `grad`.
    return stored(jnp.einsum("...on,...in->...oi", grad, x)).mT, matrix @ grad


@jax.custom_vjp
def _shifted(x: jax.Array, bias: jax.Array) -> jax.Array:
    return x + bias.reshape(-1, *[1] * (x.ndim - 1))


def _shifted_backward(_: None, grad: jax.Array) -> Pair:
    grad = stored(grad)
    return grad, grad.reshape(len(grad), -1).sum(1, jnp.float32).astype(grad.dtype)


def _standardised_forward(x: jax.Array) -> tuple[jax.Array, Pair]:
    values = stored(x).astype(jnp.float32)
    mean, square = stored((values.sum(0), (values * values).sum(0)))
    mean /= len(x)
    gain = jax.lax.rsqrt(jnp.maximum(square / len(x) - mean**2, 0) + NORM_EPSILON)
    y = stored(((values - mean) * gain).astype(x.dtype))
    return y, (y, gain)


@jax.custom_vjp
def _standardised(x: jax.Array) -> jax.Array:
    return _standardised_forward(x)[0]


def _standardised_backward(saved: Pair, grad: jax.Array) -> tuple[jax.Array]:
    y, gain, values = (v.astype(jnp.float32) for v in (*saved, grad))
    plain, along = stored((values.sum(0), (values * y).sum(0)))
    return (stored((gain * (values - (plain + y * along) / len(y))).astype(grad.dtype)),)


@jax.custom_vjp
def over_frames_max(x: jax.Array) -> jax.Array:
    """(channels, frames, clips) to (channels, clips). Frames that tie share the gradient."""
    return stored(functools.reduce(jnp.maximum, _frames(x)))


def _frames(x: jax.Array) -> list[jax.Array]:
    """Slices fuse with what makes `x`, where a reduction would have it stored."""
    return [x[:, at] for at in range(x.shape[1])]


def _max_backward(x: jax.Array, grad: jax.Array) -> tuple[jax.Array]:
    top = over_frames_max(x)
    ties = total((frame >= top).astype(x.dtype) for frame in _frames(x))
    return (jnp.where(x >= top[:, None], stored(grad / jnp.maximum(ties, 1))[:, None], 0),)


over_frames_max.defvjp(lambda x: (over_frames_max(x), x), _max_backward)
left_product.defvjp(lambda *inputs: (left_product(*inputs), inputs), _left_backward)
_shifted.defvjp(lambda *inputs: (_shifted(*inputs), None), _shifted_backward)
_standardised.defvjp(_standardised_forward, _standardised_backward)


class Norm(nn.Module):
    """The scale and bias of a layer norm, for the `Dense` that follows it."""

    @nn.compact
    def __call__(self, channels: int) -> Pair:
        scale = self.param("scale", nn.initializers.ones, (channels,))
        return scale, self.param("bias", nn.initializers.zeros, (channels,))


class Dense(nn.Module):
    width: int
    use_bias: bool = True

    @nn.compact
    def __call__(
        self, x: jax.Array, norm: Norm | None = None, order: np.ndarray | None = None
    ) -> jax.Array:
        """`norm` comes first. `order` gives each channel's row in the kernel."""
        kernel = self.param("kernel", truncated_normal, (len(x), self.width))
        bias = jnp.zeros(self.width)
        if self.use_bias:
            bias = self.param("bias", nn.initializers.zeros, (self.width,))
        rows = stored(x).reshape(len(x), -1)  # fused with a reshape, a broadcast is not vectorised
        if order is not None:
            kernel = kernel[order]
        if norm is not None:  # folded into the weights, its scale and bias cost nothing
            scale, offset = norm(len(x))
            bias += (offset[:, None] * kernel).sum(0)
            rows, kernel = _standardised(rows), scale[:, None] * kernel
        y = left_product(kernel.astype(x.dtype), rows)
        return _shifted(y.reshape(-1, *x.shape[1:]), bias.astype(x.dtype))


def depthwise(taps: jax.Array, x: jax.Array) -> jax.Array:
    """(taps, channels) along the frames of (channels, frames, clips), as banded matrices."""
    reach, frames = len(taps) // 2, x.shape[1]
    bands = [np.eye(frames, k=reach - at, dtype=np.float32) for at in range(len(taps))]
    matrices = (taps[..., None, None] * np.stack(bands)[:, None]).sum(0)
    return left_product(matrices.astype(x.dtype), x)
