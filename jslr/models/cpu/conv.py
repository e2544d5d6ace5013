"""The convolution form for a CPU, which picks the quickest way for each kernel."""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from jslr.models.cpu import winograd
from jslr.models.cpu.barriers import stored
from jslr.models.cpu.patches import patches
from jslr.models.products import Pair, channel_product, total
from jslr.models.windows import Strides, windows

# Below these, Winograd's transforms cost more than the products they save.
_WINOGRAD_MIN_TILES = 128
_WINOGRAD_MIN_WIDTH = 64  # for a kernel with one axis
_WINOGRAD_MIN_NARROWED = 128  # for such a kernel that halves the width, or more


def convolve(x: jax.Array, kernel: jax.Array, strides: Strides) -> jax.Array:
    return stored(_quickest(stored(x), kernel, strides))


def _quickest(x: jax.Array, kernel: jax.Array, strides: Strides) -> jax.Array:
    """Winograd's form where it applies and pays, and otherwise the quickest one on a CPU."""
    *taps, channels, width = kernel.shape
    sizes = [size for size in taps if size > 1]
    # Its large coefficients would amplify bfloat16's rounding.
    exact = x.dtype == np.float32
    if exact and taps[1:] == [7, 7] and strides[1:] == (2, 2):
        return _by_frames(winograd.convolve, *_paired(x, kernel, (2, 1)), strides[0])
    if exact and taps == [7, 1, 1] and strides == (2, 1, 1):
        return winograd.convolve(*_paired(x, kernel, (0,)))
    narrows = 2 * width <= channels and width < _WINOGRAD_MIN_NARROWED
    # Along three axes, Winograd's form would round ten times worse.
    if x.ndim == 5 and taps[0] > 1 and (len(sizes) == 3 or narrows):
        within = functools.partial(_quickest, strides=(1, *strides[1:]))
        return _by_frames(within, x, kernel, strides[0])
    applies = exact and sizes and set(sizes) <= set(winograd.TAPS) and max(strides) == 1
    sides = zip(x.shape[1:-1], taps, strict=True)
    tiles = len(x) * math.prod(-(-n // winograd.TILE) if size > 1 else n for n, size in sides)
    wide = len(sizes) > 1 or min(channels, width) >= _WINOGRAD_MIN_WIDTH
    if applies and wide and tiles >= _WINOGRAD_MIN_TILES:
        return winograd.convolve(x, kernel)
    return channel_product(patches(x, tuple(taps), strides), kernel.reshape(-1, width))


def _by_frames(
    convolve: Callable[[jax.Array, jax.Array], jax.Array],
    x: jax.Array,
    kernel: jax.Array,
    stride: int,
) -> jax.Array:
    """`convolve` on each frame alone, with the time taps folded into its narrower side."""
    taps, width = len(kernel), kernel.shape[-1]
    if stride == 1 and width < x.shape[-1]:
        y = convolve(x, jnp.moveaxis(kernel, 0, -2).reshape(1, *kernel.shape[1:-1], -1))
        shifts = enumerate(windows(y, (taps, 1, 1), (1, 1, 1)))
        return total(shifted[..., tap * width : (tap + 1) * width] for tap, shifted in shifts)
    folded = jnp.moveaxis(kernel, 0, -3).reshape(1, *kernel.shape[1:-2], -1, width)
    return convolve(patches(x, (taps, 1, 1), (stride, 1, 1)), folded)


def _paired(x: jax.Array, kernel: jax.Array, axes: tuple[int, ...]) -> Pair:
    """With pairs of positions as channels, a stem's 7 taps of stride 2 are 4 of stride 1."""

    def paired(values: jax.Array, axis: int, before: int, channels: int) -> jax.Array:
        padding = [(0, 0)] * values.ndim
        padding[axis] = before, (before + values.shape[axis]) % 2
        pairs = jnp.pad(values, padding).reshape(
            *values.shape[:axis], -1, 2, *values.shape[axis + 1 :]
        )
        return jax.lax.collapse(jnp.moveaxis(pairs, axis + 1, channels), channels, channels + 2)

    for axis in axes:
        x, kernel = paired(x, 1 + axis, 0, x.ndim - 1), paired(kernel, axis, 1, kernel.ndim - 2)
    return stored(x), kernel
