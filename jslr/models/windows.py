"""Sliding windows over (batch, *positions, channels), padded by half a window."""

import itertools
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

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
