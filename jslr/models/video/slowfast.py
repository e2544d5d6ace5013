"""Feichtenhofer et al., "SlowFast Networks for Video Recognition". The defaults are 4x16, R50."""

import jax
import jax.numpy as jnp
from flax import linen as nn

from jslr.errors import require
from jslr.models.video.blocks import ConvUnit, Mode, VideoEncoder, max_pool, shortcut

_EXPANSION = 4
_FIRST_TEMPORAL_STAGE = 2  # the slow pathway's earlier stages see single frames


class Bottleneck(nn.Module):
    mode: Mode
    width: int
    time_taps: int
    stride: int

    @nn.compact
    def __call__(self, x: jax.Array, filled: jax.Array) -> jax.Array:
        mode, strides = self.mode, (1, self.stride, self.stride)
        y = ConvUnit(mode, self.width, (self.time_taps, 1, 1), name="reduce")(x, filled)
        y = ConvUnit(mode, self.width, (1, 3, 3), strides, name="space")(y, filled)
        expand = ConvUnit(mode, _EXPANSION * self.width, initial_scale=0.0, name="expand")
        return expand(y, filled, shortcut(mode, x, expand.width, strides, filled))


class SlowFast(VideoEncoder):
    depths: tuple[int, ...] = (3, 4, 6, 3)
    alpha: int = 8  # fast frames for each slow frame
    beta: float = 1 / 8  # the fast pathway's share of the width

    def __post_init__(self) -> None:
        require(self.alpha > 0 and self.beta > 0, "model.alpha and model.beta must be above 0.")
        super().__post_init__()

    def features(self, x: jax.Array, filled: jax.Array, mode: Mode) -> list[jax.Array]:
        block, fast_width = mode.compute.block(Bottleneck), max(1, round(self.width * self.beta))

        def stem(x: jax.Array, width: int, time_taps: int, name: str) -> jax.Array:
            x = ConvUnit(mode, width, (time_taps, 7, 7), (1, 2, 2), name=name)(x, filled)
            return max_pool(x, (1, 3, 3), (1, 2, 2))

        slow = stem(x[:, :, :: self.alpha], self.width, 1, "slow_stem")
        fast = stem(x, fast_width, 5, "fast_stem")
        for stage, depth in enumerate(self.depths):
            lateral = ConvUnit(
                mode, 2 * fast.shape[-1], (5, 1, 1), (self.alpha, 1, 1), name=f"lateral{stage}"
            )
            slow = jnp.concatenate([slow, lateral(fast, filled)], axis=-1)
            slow_taps = 3 if stage >= _FIRST_TEMPORAL_STAGE else 1
            for at in range(depth):
                stride, number = 2 if stage and not at else 1, sum(self.depths[:stage]) + at
                slow_block = block(
                    mode, self.width << stage, slow_taps, stride, name=f"slow{number}"
                )
                fast_block = block(mode, fast_width << stage, 3, stride, name=f"fast{number}")
                slow, fast = slow_block(slow, filled), fast_block(fast, filled)
        return [slow, fast]
