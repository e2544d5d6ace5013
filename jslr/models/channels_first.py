"""Layers on (channels, ..., clips). On a CPU, XLA's fastest kernel takes all their products."""

import functools
from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from jslr.models.layers import NORM_EPSILON, truncated_normal
from jslr.models.products import Pair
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
def relu(x: jax.Array) -> jax.Array:
    """Its gradient reads the result, where Flax's reads `x`, so it can run in place."""
    return stored(jnp.maximum(x, 0))


def _relu_forward(x: jax.Array) -> Pair:
    return (relu(x),) * 2


def _swapped(pairs: jax.Array, swap: jax.Array) -> jax.Array:
    return jnp.where(swap == np.array([[False], [True]]), pairs[:, :1], pairs[:, 1:])


@jax.custom_vjp
def sorted_pairs(pairs: jax.Array) -> jax.Array:
    """(channels, 2, n), with the larger of each pair first."""
    return _swapped(pairs, pairs[:, :1] < pairs[:, 1:])


def _sorted_backward(pairs: jax.Array, grad: jax.Array) -> tuple[jax.Array]:
    return (_swapped(stored(grad), pairs[:, :1] < pairs[:, 1:]),)


def _largest(frames: Iterable[jax.Array]) -> jax.Array:
    """Slices fuse with what makes them, where a reduction would have that stored."""
    return stored(functools.reduce(jnp.maximum, frames))


@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
def _max(x: jax.Array, frames: int) -> jax.Array:
    return _largest(x[:, at] for at in range(frames))


def _max_forward(x: jax.Array, frames: int) -> Pair:
    """Each value carries its frame's number in its last bits, so one pass finds both."""
    spare = (1 << frames.bit_length()) - 1
    bits = x.astype(jnp.float32).view(jnp.int32) & ~spare
    top = _largest((bits[:, at] | at).view(jnp.float32) for at in range(frames))
    return top.astype(x.dtype), top.view(jnp.int32) & spare


def _max_backward(frames: int, place: jax.Array, grad: jax.Array) -> tuple[jax.Array]:
    place, grad = stored((place, grad))
    return (stored(jnp.where(place[:, None] == np.arange(frames)[:, None], grad[:, None], 0)),)


def over_frames_max(x: jax.Array) -> jax.Array:
    """(channels, frames, clips) to (channels, clips)."""
    return _max(x, x.shape[1])


relu.defvjp(_relu_forward, lambda y, grad: (jnp.where(y > 0, grad, 0),))
sorted_pairs.defvjp(lambda pairs: (sorted_pairs(pairs), pairs), _sorted_backward)
_max.defvjp(_max_forward, _max_backward)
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
    pooled: bool = False  # keeps each channel's maximum over the frames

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
        y = left_product(kernel.astype(x.dtype), rows).reshape(-1, *x.shape[1:])
        return _shifted(over_frames_max(y) if self.pooled else y, bias.astype(x.dtype))


def depthwise(taps: jax.Array, x: jax.Array) -> jax.Array:
    """(taps, channels) along the frames of (channels, frames, clips), as banded matrices."""
    reach, frames = len(taps) // 2, x.shape[1]
    bands = [np.eye(frames, k=reach - at, dtype=np.float32) for at in range(len(taps))]
    matrices = jnp.einsum("tc,tio->cio", taps, np.stack(bands), precision="highest")
    return left_product(matrices.astype(x.dtype), x)
