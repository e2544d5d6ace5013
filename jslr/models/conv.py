"""Convolution, in the forms that suit different devices. All give the same result.

Inputs are (batch, *positions, in) and kernels (*taps, in, out), zero-padded by half a kernel.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jslr.models import winograd
from jslr.models.products import channel_product, total
from jslr.runtime import stored

Strides = tuple[int, ...]

# Below these, Winograd's transforms cost more than the products they save.
_WINOGRAD_MIN_TILES = 128
_WINOGRAD_MIN_WIDTH = 64  # for a kernel with one axis
_WINOGRAD_MIN_NARROWED = 128  # for such a kernel that halves the width, or more


def windows(x: jax.Array, sizes: Strides, strides: Strides, fill: float = 0) -> Iterator[jax.Array]:
    """For each place in a window of these sizes, the values there at every output position."""
    reaches = [(size - 1) // 2 for size in sizes]
    padding = (0, 0), *((reach, reach) for reach in reaches), (0, 0)
    padded = jnp.pad(x, padding, constant_values=fill)
    for offsets in itertools.product(*map(range, sizes)):
        ends = np.add(padded.shape[1:-1], offsets) - sizes + 1
        limits = (len(x), *ends.tolist(), x.shape[-1])
        yield jax.lax.slice(padded, (0, *offsets, 0), limits, (1, *strides, 1))


def _native(x: jax.Array, kernel: jax.Array, strides: Strides) -> jax.Array:
    axes = "DHW"[-len(strides) :]
    layout = f"N{axes}C", f"{axes}IO", f"N{axes}C"
    padding = [(taps // 2, taps // 2) for taps in kernel.shape[:-2]]
    return jax.lax.conv_general_dilated(x, kernel, strides, padding, dimension_numbers=layout)


def _shifted(x: jax.Array, kernel: jax.Array, strides: Strides) -> jax.Array:
    """A matrix product for each tap."""
    taps = kernel.reshape(-1, *kernel.shape[-2:])
    return total(map(channel_product, windows(x, kernel.shape[:-2], strides), taps))


def _unfolded(x: jax.Array, kernel: jax.Array, strides: Strides) -> jax.Array:
    """One matrix product, of every position's whole window."""
    patches = _patches(x, kernel.shape[:-2], strides)
    return channel_product(patches, kernel.reshape(-1, kernel.shape[-1]))


def _joined_windows(x: jax.Array, sizes: Strides, strides: Strides) -> jax.Array:
    return jnp.concatenate(list(windows(x, sizes, strides)), axis=-1)


@functools.partial(jax.custom_vjp, nondiff_argnums=(1, 2))
def _gathered_windows(x: jax.Array, sizes: Strides, strides: Strides) -> jax.Array:
    """As `_joined_windows`, which XLA copies twice and on one core."""
    places = np.arange(1, 1 + math.prod(x.shape[1:-1])).reshape(1, *x.shape[1:-1], 1)
    padded = jnp.pad(x.reshape(len(x), places.size, -1), ((0, 0), (1, 0), (0, 0)))
    sources = stored(_joined_windows(jnp.asarray(places), sizes, strides)[0])
    patches = stored(padded).at[:, sources].get(mode="promise_in_bounds")
    return stored(patches).reshape(*patches.shape[:-2], -1)


def _windows_backward(sizes: Strides, strides: Strides, x: jax.Array, grad: jax.Array) -> Any:
    return jax.vjp(lambda x: _joined_windows(x, sizes, strides), x)[1](grad)


_gathered_windows.defvjp(lambda x, *rest: (_gathered_windows(x, *rest), x), _windows_backward)


def _patches(x: jax.Array, sizes: Strides, strides: Strides) -> jax.Array:
    return (_gathered_windows if max(sizes) > 1 else _joined_windows)(x, sizes, strides)


def _quickest(x: jax.Array, kernel: jax.Array, strides: Strides) -> jax.Array:
    """Winograd's form where it applies and pays, and otherwise the quickest one on a CPU."""
    *taps, channels, width = kernel.shape
    sizes = [size for size in taps if size > 1]
    # Its large coefficients would amplify bfloat16's rounding.
    exact = x.dtype == np.float32
    if exact and taps[1:] == [7, 7] and strides[1:] == (2, 2):
        return _by_frames(winograd.convolve, *_paired_pixels(x, kernel), strides[0])
    narrows = 2 * width <= channels and width < _WINOGRAD_MIN_NARROWED
    # Along three axes, Winograd's form would round ten times worse.
    if x.ndim == 5 and taps[0] > 1 and (len(sizes) == 3 or narrows):
        within = functools.partial(_quickest, strides=(1, *strides[1:]))
        return _by_frames(within, x, kernel, strides[0])
    applies = exact and sizes and set(sizes) <= set(winograd.TAPS) and max(strides) == 1
    tiles = math.prod(x.shape[:-1]) // winograd.TILE ** len(sizes)
    wide = len(sizes) > 1 or min(channels, width) >= _WINOGRAD_MIN_WIDTH
    if applies and wide and tiles >= _WINOGRAD_MIN_TILES:
        return winograd.convolve(x, kernel)
    return _unfolded(x, kernel, strides)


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
    return convolve(_patches(x, (taps, 1, 1), (stride, 1, 1)), folded)


def _paired_pixels(x: jax.Array, kernel: jax.Array) -> tuple[jax.Array, jax.Array]:
    """With 2 x 2 pixels as channels, a stem's 7 x 7 kernel of stride 2 is 4 x 4, of stride 1."""

    def paired(values: jax.Array, axis: int, before: int) -> jax.Array:
        leading, sides, rest = np.split(np.array(values.shape), [axis, axis + 2])
        padding = [(before, (before + side) % 2) for side in sides]
        values = jnp.pad(values, [(0, 0)] * axis + padding + [(0, 0)] * len(rest))
        rows, columns = ((before + side + 1) // 2 for side in sides)
        blocks = values.reshape(*leading, rows, 2, columns, -1).swapaxes(-3, -2)
        return blocks.reshape(*leading, rows, columns, 4 * rest[0], *rest[1:])

    return stored(paired(x, 2, 0)), paired(kernel, 1, 1)


def _winograd(x: jax.Array, kernel: jax.Array, strides: Strides) -> jax.Array:
    return stored(_quickest(stored(x), kernel, strides))


FORMS = {"native": _native, "shifted": _shifted, "winograd": _winograd}


def default_form(platform: str) -> str:
    return "winograd" if platform == "cpu" else "native"
