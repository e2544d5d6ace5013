"""Convolution, in the forms that suit different devices. All give the same result.

Inputs are (batch, *positions, in) and kernels (*taps, in, out), zero-padded by half a kernel.
"""

import jax

from jslr.models.cpu.conv import convolve
from jslr.models.products import channel_product, total
from jslr.models.windows import Strides, windows


def _native(x: jax.Array, kernel: jax.Array, strides: Strides) -> jax.Array:
    """cuDNN is at its best with two axes, so an axis without taps joins its neighbour."""
    idle = [taps == stride == 1 for taps, stride in zip(kernel.shape, strides, strict=False)]
    if len(strides) == 3 and idle[0]:
        y = _native(jax.lax.collapse(x, 0, 2), kernel[0], strides[1:])
        return y.reshape(*x.shape[:2], *y.shape[1:])
    if idle[1:] == [True, True]:
        y = _native(jax.lax.collapse(x, 2, 4), kernel[:, 0], strides[:2])
        return y.reshape(*y.shape[:2], *x.shape[2:4], -1)
    axes = "DHW"[-len(strides) :]
    layout = f"N{axes}C", f"{axes}IO", f"N{axes}C"
    padding = [(taps // 2, taps // 2) for taps in kernel.shape[:-2]]
    return jax.lax.conv_general_dilated(x, kernel, strides, padding, dimension_numbers=layout)


def _shifted(x: jax.Array, kernel: jax.Array, strides: Strides) -> jax.Array:
    """A matrix product for each tap."""
    taps = kernel.reshape(-1, *kernel.shape[-2:])
    return total(map(channel_product, windows(x, kernel.shape[:-2], strides), taps))


FORMS = {"native": _native, "shifted": _shifted, "winograd": convolve}


def default_form(platform: str) -> str:
    return "winograd" if platform == "cpu" else "native"


def along_frames(form: str, x: jax.Array, kernel: jax.Array) -> jax.Array:
    """(rows, frames, lanes, in) with (taps, in, out)."""
    return FORMS[form](x, kernel[:, None].astype(x.dtype), (1, 1))
