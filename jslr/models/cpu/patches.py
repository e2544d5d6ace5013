"""A convolution's windows side by side, so that it becomes one matrix product."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jslr.models.cpu.barriers import stored
from jslr.models.windows import Strides, windows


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
