"""Operations on (channels, ..., clips), with gradients that take few passes over memory.

On a CPU, XLA's fastest kernel takes all their products.
"""

import functools
from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np

from jslr.models.cpu.barriers import stored
from jslr.models.norm import NORM_EPSILON
from jslr.models.products import Pair, contract, total
from jslr.models.windows import windows
from jslr.runtime import traced_platform


def _transposed(x: jax.Array) -> jax.Array:
    """Stored flat, or XLA only relabels its axes."""
    return stored(x.mT.ravel()).reshape(x.mT.shape)


@jax.custom_vjp
def left_product(matrix: jax.Array, x: jax.Array) -> jax.Array:
    """(..., in, out) and (..., in, n) to (..., out, n)."""
    # That kernel takes no transposed left operand, so the smaller one is copied.
    if x.shape[-1] < matrix.shape[-1]:
        return contract("...ni,...io->...no", _transposed(x), matrix).mT
    return contract("...oi,...in->...on", _transposed(matrix), x)


def _left_backward(saved: Pair, grad: jax.Array) -> Pair:
    matrix, x = saved
    # In this order, an `x` that several members share needs no transposed copy of `grad`.
    return contract("...on,...in->...oi", grad, x).mT, contract("...io,...on->...in", matrix, grad)


@jax.custom_vjp
def shifted(x: jax.Array, bias: jax.Array) -> jax.Array:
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
def standardised(x: jax.Array) -> jax.Array:
    return _standardised_forward(x)[0]


def _standardised_backward(saved: Pair, grad: jax.Array) -> tuple[jax.Array]:
    y, gain, values = (v.astype(jnp.float32) for v in (*saved, grad))
    plain, along = stored((values.sum(0), (values * y).sum(0)))
    return (stored((gain * (values - (plain + y * along) / len(y))).astype(grad.dtype)),)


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
    spare = (1 << (frames - 1).bit_length()) - 1
    bits = x.astype(jnp.float32).view(jnp.int32) & ~spare
    top = _largest((bits[:, at] | at).view(jnp.float32) for at in range(frames))
    return top.astype(x.dtype), top.view(jnp.int32) & spare


def _max_backward(frames: int, place: jax.Array, grad: jax.Array) -> tuple[jax.Array]:
    place, grad = stored((place, grad))
    return (stored(jnp.where(place[:, None] == np.arange(frames)[:, None], grad[:, None], 0)),)


def over_frames_max(x: jax.Array) -> jax.Array:
    """(channels, frames, clips) to (channels, clips)."""
    return _max(x, x.shape[1])


sorted_pairs.defvjp(lambda pairs: (sorted_pairs(pairs), pairs), _sorted_backward)
_max.defvjp(_max_forward, _max_backward)
left_product.defvjp(lambda *inputs: (left_product(*inputs), inputs), _left_backward)
shifted.defvjp(lambda *inputs: (shifted(*inputs), None), _shifted_backward)
standardised.defvjp(_standardised_forward, _standardised_backward)


def depthwise(taps: jax.Array, x: jax.Array) -> jax.Array:
    """(taps, channels) along the frames of (channels, frames, clips)."""
    if traced_platform.value == "gpu":  # it fuses the sum into the next pass
        shifts = windows(x.astype(jnp.float32), (len(taps),), (1,))
        return total(map(jnp.multiply, taps[..., None, None], shifts)).astype(x.dtype)
    # A CPU is quicker with a banded matrix for each channel.
    reach, frames = len(taps) // 2, x.shape[1]
    bands = [np.eye(frames, k=reach - at, dtype=np.float32) for at in range(len(taps))]
    matrices = jnp.einsum("tc,tio->cio", taps, np.stack(bands), precision="highest")
    return left_product(matrices.astype(x.dtype), x)
