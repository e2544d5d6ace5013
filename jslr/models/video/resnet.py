"""R(2+1)D, and the (3+2+1)D ResNet, whose last stages are 3-D. The defaults have 18 layers.

Tran et al., "A Closer Look at Spatiotemporal Convolutions for Action Recognition".
"""

from typing import Any

import jax
from flax import linen as nn

from jslr.models.video.blocks import (
    ONE,
    ConvUnit,
    FactorisedUnit,
    Mode,
    Triple,
    VideoEncoder,
    shortcut,
)

_TAPS = (3, 3, 3)
_STEM_MIDDLE = 45 / 64  # of the width


def matching_middle(channels: int, width: int) -> int:
    """The width between the two factors that gives a 3 x 3 x 3 kernel's parameter count."""
    return 27 * channels * width // (9 * channels + 3 * width)


class BasicBlock(nn.Module):
    mode: Mode
    width: int
    strides: Triple
    factorised: bool

    @nn.compact
    def __call__(self, x: jax.Array, filled: jax.Array) -> jax.Array:
        def unit(channels: int, strides: Triple, **options: Any) -> nn.Module:
            if self.factorised:
                options["middle"] = matching_middle(channels, self.width)
            kind = FactorisedUnit if self.factorised else ConvUnit
            return kind(self.mode, self.width, _TAPS, strides, **options)

        y = unit(x.shape[-1], self.strides, name="first")(x, filled)
        second = unit(self.width, ONE, initial_scale=0.0, name="second")
        return second(y, filled, shortcut(self.mode, x, self.width, self.strides, filled))


class R2Plus1D(VideoEncoder):
    depths: tuple[int, ...] = (2, 2, 2, 2)
    full_stages: int = 0  # how many of the last stages keep whole 3-D kernels

    def features(self, x: jax.Array, filled: jax.Array, mode: Mode) -> list[jax.Array]:
        block, middle = mode.compute.block(BasicBlock), round(_STEM_MIDDLE * self.width)
        x = FactorisedUnit(mode, self.width, (3, 7, 7), (1, 2, 2), middle=middle, name="stem")(
            x, filled
        )
        for stage, depth in enumerate(self.depths):
            factorised = stage < len(self.depths) - self.full_stages
            for at in range(depth):
                strides = (2, 2, 2) if stage and not at else ONE
                name = f"block{sum(self.depths[:stage]) + at}"
                x = block(mode, self.width << stage, strides, factorised, name=name)(x, filled)
        return [x]


class R3Plus2Plus1D(R2Plus1D):
    full_stages: int = 2
