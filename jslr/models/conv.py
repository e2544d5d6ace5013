"""Convolution, in the forms that suit different devices. All give the same result.

Inputs are (batch, *positions, in) and kernels (*taps, in, out), zero-padded by half a kernel.
"""

import itertools
import math
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

from jslr.models import winograd
from jslr.models.products import channel_product, total

Strides = tuple[int, ...]

_WINOGRAD_MIN_WIDTH = 64  # below this, its transforms cost more than the products they save
_WINOGRAD_MIN_TILES = 128  # and below this, so does transforming the kernel
_NARROW = 32  # channels; products of so few are slower than XLA's own image convolution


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


def _winograd(x: jax.Array, kernel: jax.Array, strides: Strides) -> jax.Array:
    """Winograd's form where it applies and pays, and otherwise the quickest one on a CPU."""
    sizes = [taps for taps in kernel.shape[:-2] if taps > 1]
    narrows = len(kernel) > 1 and x.ndim == 5 and 2 * kernel.shape[-1] <= x.shape[-1]
    if len(sizes) == 3 or narrows:
        return _without_time_taps(x, kernel, strides)
    # Its large coefficients would amplify bfloat16's rounding.
    applies = sizes and set(sizes) <= set(winograd.TAPS) and max(strides) == 1
    tiles = math.prod(x.shape[:-1]) // winograd.TILE ** len(sizes)
    pays = min(kernel.shape[-2:]) >= _WINOGRAD_MIN_WIDTH and tiles >= _WINOGRAD_MIN_TILES
    if applies and pays and x.dtype == np.float32:
        return winograd.convolve(x, kernel)
    if len(sizes) == 2 and len(kernel) == 1 and x.shape[-1] <= _NARROW:
        images = x[:, :: strides[0]].reshape(-1, *x.shape[2:])
        y = _image_convolution(images, kernel[0], strides[1:])
        return y.reshape(len(x), -1, *y.shape[1:])
    return _shifted(x, kernel, strides)


def _without_time_taps(x: jax.Array, kernel: jax.Array, strides: Strides) -> jax.Array:
    """A convolution of each frame alone, with the time taps folded into its channels."""
    taps, width = len(kernel), kernel.shape[-1]
    if strides[0] == 1 and width < max(_NARROW, x.shape[-1]):  # the narrower side takes them
        y = _winograd(x, jnp.concatenate(list(kernel), axis=-1)[None], strides)
        shifts = enumerate(windows(y, (taps, 1, 1), (1, 1, 1)))
        return total(shifted[..., tap * width : (tap + 1) * width] for tap, shifted in shifts)
    folded = jnp.concatenate(list(windows(x, (taps, 1, 1), (strides[0], 1, 1))), axis=-1)
    return _winograd(folded, jnp.concatenate(list(kernel), axis=-2)[None], (1, *strides[1:]))


def _image_convolution(x: jax.Array, kernel: jax.Array, strides: Strides) -> jax.Array:
    """XLA's own is slow at stride 2; there, 2 x 2 pixels become channels of one product."""
    if strides != (2, 2):
        return _native(x, kernel, strides)

    def paired(image: jax.Array, before: list[int], sizes: list[int]) -> jax.Array:
        pairs = zip(before, sizes, image.shape[1:3], strict=True)
        padding = [(low, 2 * size - length - low) for low, size, length in pairs]
        image = jnp.pad(image, [(0, 0), *padding, (0, 0)])
        blocks = image.reshape(len(image), sizes[0], 2, sizes[1], -1)
        return blocks.swapaxes(2, 3).reshape(len(image), *sizes, -1)

    reach = [taps // 2 for taps in kernel.shape[:2]]
    sizes = [-(-length // 2) + extra for length, extra in zip(x.shape[1:3], reach, strict=True)]
    filters = paired(jnp.moveaxis(kernel, -1, 0), [0, 0], [extra + 1 for extra in reach])
    patches = paired(x, reach, sizes)
    for axis in (2, 1):  # columns first, so that each copy moves longer runs
        taps, length = filters.shape[axis], sizes[axis - 1] - reach[axis - 1]
        shifts = [jax.lax.slice_in_dim(patches, at, at + length, axis=axis) for at in range(taps)]
        patches = jnp.concatenate(shifts, axis=-1)
    return channel_product(patches, filters.reshape(len(filters), -1).T)


FORMS = {"native": _native, "shifted": _shifted, "winograd": _winograd}


def default_form(platform: str) -> str:
    return "winograd" if platform == "cpu" else "native"
