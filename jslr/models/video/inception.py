"""I3D, and S3D, which splits each of its 3-D kernels into a spatial and a temporal one.

Carreira and Zisserman, "Quo Vadis, Action Recognition? A New Model and the Kinetics Dataset".
Xie et al., "Rethinking Spatiotemporal Feature Learning: Speed-Accuracy Trade-offs in Video
Classification".
"""

import jax
import jax.numpy as jnp
from flax import linen as nn

from jslr.errors import require
from jslr.models.video.blocks import (
    ONE,
    ConvUnit,
    FactorisedUnit,
    Mode,
    Triple,
    VideoEncoder,
    max_pool,
)

# Per block of Inception-v1: the 1 x 1 branch, two branches of reduction and kernel, the pool's.
STAGES = (
    ((64, 96, 128, 16, 32, 32), (128, 128, 192, 32, 96, 64)),
    (
        (192, 96, 208, 16, 48, 64),
        (160, 112, 224, 24, 64, 64),
        (128, 128, 256, 24, 64, 64),
        (112, 144, 288, 32, 64, 64),
        (256, 160, 320, 32, 128, 128),
    ),
    ((256, 160, 320, 32, 128, 128), (384, 192, 384, 48, 128, 128)),
)
POOLS: tuple[tuple[Triple, Triple], ...] = (  # the size and stride before each stage
    ((1, 3, 3), (1, 2, 2)),
    ((3, 3, 3), (2, 2, 2)),
    ((2, 2, 2), (2, 2, 2)),
)
_TAPS = (3, 3, 3)


def scaled(widths: tuple[int, ...], width: int) -> tuple[int, ...]:
    return tuple(max(1, standard * width // 64) for standard in widths)


class InceptionBlock(nn.Module):
    mode: Mode
    widths: tuple[int, ...]
    factorised: bool

    @nn.compact
    def __call__(self, x: jax.Array, filled: jax.Array) -> jax.Array:
        mode, (point, *pairs, pooled) = self.mode, self.widths
        unit = FactorisedUnit if self.factorised else ConvUnit
        branches = [ConvUnit(mode, point, name="point")(x, filled)]
        for at, (reduced, width) in enumerate((pairs[:2], pairs[2:])):
            y = ConvUnit(mode, reduced, name=f"reduce{at}")(x, filled)
            branches.append(unit(mode, width, _TAPS, name=f"wide{at}")(y, filled))
        branches.append(ConvUnit(mode, pooled, name="pooled")(max_pool(x, _TAPS, ONE), filled))
        return jnp.concatenate(branches, axis=-1)


class I3D(VideoEncoder):
    depths: tuple[int, ...] = (2, 5, 2)  # the first blocks of each stage
    factorised: bool = False

    def __post_init__(self) -> None:
        fits = all(depth <= len(stage) for depth, stage in zip(self.depths, STAGES, strict=False))
        require(fits and len(self.depths) <= len(STAGES), "model.depths can be (2, 5, 2) at most.")
        super().__post_init__()

    def features(self, x: jax.Array, filled: jax.Array, mode: Mode) -> list[jax.Array]:
        block = mode.compute.block(InceptionBlock)
        unit = FactorisedUnit if self.factorised else ConvUnit
        x = unit(mode, self.width, (7, 7, 7), (2, 2, 2), name="stem")(x, filled)
        x = ConvUnit(mode, self.width, name="reduce")(max_pool(x, *POOLS[0]), filled)
        x = unit(mode, 3 * self.width, _TAPS, name="wide")(x, filled)
        for stage, depth in enumerate(self.depths):
            x = max_pool(x, *POOLS[stage])
            for at, widths in enumerate(STAGES[stage][:depth]):
                name = f"block{sum(self.depths[:stage]) + at}"
                x = block(mode, scaled(widths, self.width), self.factorised, name=name)(x, filled)
        return [x]


class S3D(I3D):
    factorised: bool = True
