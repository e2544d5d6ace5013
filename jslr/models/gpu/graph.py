"""The graph product through the kernels."""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from jslr.models.gpu import graph_kernels
from jslr.models.gpu.tiles import TILE
from jslr.models.products import Pair


def product(x: jax.Array, adjacency: jax.Array, kernel: jax.Array, rectify: bool) -> Pair:
    joints, channels = x.shape[-2:]
    frames = x.size // (joints * channels)
    per_tile = max(n for n in range(1, TILE // joints + 1) if frames % n == 0)
    spare = 0, TILE - per_tile * joints
    mixers = jnp.pad(jnp.kron(jnp.eye(per_tile)[None], adjacency), ((0, 0), spare, spare))
    y, kept = _tiled(x.reshape(frames // per_tile, -1, channels), mixers, kernel, rectify)
    return y.reshape(*x.shape[:-1], -1), kept.reshape(x.shape)


def _forward(x: jax.Array, mixers: jax.Array, kernel: jax.Array, rectify: bool) -> Any:
    if rectify:  # XLA fuses this into the pass that makes x, which the barrier keeps to one copy
        x = jax.lax.optimization_barrier(jnp.maximum(x, 0))
    operands = x, mixers.astype(x.dtype), kernel.astype(x.dtype)
    return (graph_kernels.forward(*operands), x), operands


@functools.partial(jax.custom_vjp, nondiff_argnums=(3,))
def _tiled(x: jax.Array, mixers: jax.Array, kernel: jax.Array, rectify: bool) -> Pair:
    return _forward(x, mixers, kernel, rectify)[0]


def _backward(rectify: bool, operands: Any, grads: Pair) -> Any:
    x, mixers, kernel = operands
    return (
        *graph_kernels.input_gradients(x, mixers, kernel, *grads, rectify),
        graph_kernels.kernel_gradient(x, mixers, grads[0]),
    )


_tiled.defvjp(_forward, _backward)
