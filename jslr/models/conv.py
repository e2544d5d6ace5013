"""Convolution along time, in the forms that suit different devices. All give the same result."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from jslr.models import winograd
from jslr.models.layers import Compute, truncated_normal
from jslr.models.products import channel_product

_WINOGRAD_MIN_WIDTH = 96  # below this, its transforms cost more than the products they save


def _native(x: jax.Array, kernel: jax.Array) -> jax.Array:
    layout = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(x, kernel[:, None], (1, 1), "SAME", None, None, layout)


def _shifted(x: jax.Array, kernel: jax.Array) -> jax.Array:
    reach, frames = len(kernel) // 2, x.shape[1]
    padded = jnp.pad(x, ((0, 0), (reach, reach), (0, 0), (0, 0)))
    first, *others = (
        channel_product(padded[:, tap : tap + frames], kernel[tap]) for tap in range(len(kernel))
    )
    return sum(others, first)


def _winograd(x: jax.Array, kernel: jax.Array) -> jax.Array:
    # Its large coefficients would amplify bfloat16's rounding.
    suits = len(kernel) == winograd.TAPS and x.dtype == np.float32
    pays = x.shape[-1] >= _WINOGRAD_MIN_WIDTH
    return (winograd.convolve if suits and pays else _shifted)(x, kernel)


FORMS = {"native": _native, "shifted": _shifted, "winograd": _winograd}


def default_form(platform: str) -> str:
    return "winograd" if platform == "cpu" else "native"


class TemporalConv(nn.Module):
    """Maps (groups, rows, frames, ..., channels) to `width` channels, without a bias."""

    width: int
    taps: int
    compute: Compute

    @nn.compact
    def __call__(self, x: jax.Array, mask: jax.Array) -> jax.Array:
        kernel = self.param("kernel", truncated_normal, (self.taps, x.shape[-1], self.width))
        groups, rows, frames = mask.shape
        lanes = x.reshape(groups * rows, frames, -1, x.shape[-1])
        # Zeroed gaps make packed clips convolve as if each were alone.
        lanes = jnp.where(mask.reshape(-1, frames, 1, 1), lanes, 0)
        convolved = FORMS[self.compute.conv_form](lanes, kernel.astype(x.dtype))
        return convolved.reshape(*x.shape[:-1], self.width)
