"""Sliding windows over (batch, *positions, channels), padded by half a window."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jslr.runtime import stored

Strides = tuple[int, ...]


def windows(x: jax.Array, sizes: Strides, strides: Strides, fill: float = 0) -> Iterator[jax.Array]:
    """For each place in a window of these sizes, the values there at every output position."""
    reaches = [(size - 1) // 2 for size in sizes]
    padding = (0, 0), *((reach, reach) for reach in reaches), (0, 0)
    padded = jnp.pad(x, padding, constant_values=fill)
    for offsets in itertools.product(*map(range, sizes)):
        ends = np.add(padded.shape[1:-1], offsets) - sizes + 1
        limits = (len(x), *ends.tolist(), x.shape[-1])
        yield jax.lax.slice(padded, (0, *offsets, 0), limits, (1, *strides, 1))


def _joined_windows(x: jax.Array, sizes: Strides, strides: Strides) -> jax.Array:
    return jnp.concatenate(list(windows(x, sizes, strides)), axis=-1)


@functools.partial(jax.custom_vjp, nondiff_argnums=(1, 2))
def _gathered_windows(x: jax.Array, sizes: Strides, strides: Strides) -> jax.Array:
    """As `_joined_windows`, which XLA copies twice and on one core."""
    places = np.arange(1, 1 + math.prod(x.shape[1:-1])).reshape(1, *x.shape[1:-1], 1)
    padded = jnp.pad(x.reshape(len(x), places.size, -1), ((0, 0), (1, 0), (0, 0)))
    sources = stored(_joined_windows(jnp.asarray(places), sizes, strides)[0])
    gathered = stored(padded).at[:, sources].get(mode="promise_in_bounds")
    return stored(gathered).reshape(*gathered.shape[:-2], -1)


def _windows_backward(sizes: Strides, strides: Strides, x: jax.Array, grad: jax.Array) -> Any:
    return jax.vjp(lambda x: _joined_windows(x, sizes, strides), x)[1](grad)


_gathered_windows.defvjp(lambda x, *rest: (_gathered_windows(x, *rest), x), _windows_backward)


def patches(x: jax.Array, sizes: Strides, strides: Strides) -> jax.Array:
    """Each output position's whole window, as its channels."""
    return (_gathered_windows if max(sizes) > 1 else _joined_windows)(x, sizes, strides)
