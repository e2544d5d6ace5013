"""Products with hand-written gradients. On a CPU, XLA runs the derived ones 2 to 5 times slower."""

import functools
import operator
from collections.abc import Iterable

import jax
import jax.numpy as jnp

from jslr.models.cpu.barriers import stored

Pair = tuple[jax.Array, jax.Array]


def total(terms: Iterable[jax.Array]) -> jax.Array:
    return functools.reduce(operator.add, terms)


@jax.custom_vjp
def channel_product(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """(..., in) @ (in, out)."""
    return (_rows(x) @ kernel).reshape(*x.shape[:-1], -1)


def _rows(x: jax.Array) -> jax.Array:
    return x.reshape(-1, x.shape[-1])


def _channel_backward(saved: Pair, grad: jax.Array) -> Pair:
    x, kernel = saved
    return channel_product(grad, kernel.T), jnp.einsum("ni,no->io", _rows(x), _rows(grad))


@jax.custom_vjp
def joint_product(mixer: jax.Array, x: jax.Array) -> jax.Array:
    """(out, joints) @ (frames, joints, channels), as one small product per frame."""
    return jnp.broadcast_to(mixer, (len(x), *mixer.shape)) @ x


def _joint_backward(saved: Pair, grad: jax.Array) -> Pair:
    mixer, x = saved
    per_frame = jnp.einsum("noc,njc->noj", grad, x)
    return per_frame.sum(0), joint_product(mixer.T, grad)


@jax.custom_vjp
def relu(x: jax.Array) -> jax.Array:
    """Its gradient reads the result, where Flax's reads `x`, so only one of them is stored."""
    return stored(jnp.maximum(x, 0))


relu.defvjp(lambda x: (relu(x),) * 2, lambda y, grad: (jnp.where(y > 0, grad, 0),))
channel_product.defvjp(lambda *inputs: (channel_product(*inputs), inputs), _channel_backward)
joint_product.defvjp(lambda *inputs: (joint_product(*inputs), inputs), _joint_backward)
