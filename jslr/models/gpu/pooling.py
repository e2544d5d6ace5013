"""Max pooling in one pass each way, for any GPU.

XLA's own gradient stores five indices for each value and scatters. This keeps one byte, the
winner's place in its window, and each input gathers from the windows that it won.
"""

import functools
import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jslr.models.products import total
from jslr.models.windows import Strides, windows


def _forward(x: jax.Array, sizes: Strides, strides: Strides) -> Any:
    best, *others = windows(x, sizes, strides, -jnp.inf)
    winner = jnp.zeros(best.shape, jnp.int8)
    for place, values in enumerate(others, 1):
        best, winner = jnp.maximum(best, values), jnp.where(values > best, place, winner)
    return best, (winner, jnp.zeros((0, *x.shape[1:])))  # the second only carries a shape


@functools.partial(jax.custom_vjp, nondiff_argnums=(1, 2))
def max_pool(x: jax.Array, sizes: Strides, strides: Strides) -> jax.Array:
    """Of (batch, *positions, channels), padded by half a window."""
    return _forward(x, sizes, strides)[0]


def _backward(sizes: Strides, strides: Strides, saved: Any, grad: jax.Array) -> tuple[jax.Array]:
    winner, like = saved

    def share(place: int, offsets: tuple[int, ...]) -> jax.Array:
        before = np.subtract(offsets, (np.array(sizes) - 1) // 2)
        after = like.shape[1:-1] - before - (np.array(grad.shape[1:-1]) - 1) * strides - 1
        spread = zip(before.tolist(), after.tolist(), (step - 1 for step in strides), strict=True)
        padding = (0, 0, 0), *spread, (0, 0, 0)
        won = jax.lax.pad(winner, np.int8(-1), padding) == place
        return jnp.where(won, jax.lax.pad(grad, grad.dtype.type(0), padding), 0)

    places = enumerate(itertools.product(*map(range, sizes)))
    shares = (share(*place).astype(jnp.float32) for place in places)
    return (total(shares).astype(grad.dtype),)


max_pool.defvjp(_forward, _backward)
