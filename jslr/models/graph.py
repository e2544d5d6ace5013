"""The graph unit's product, the sum over k of A_k x W_k, in plain XLA or through kernels."""

import jax
import jax.numpy as jnp

from jslr.data.batch import PADDING, ClipBatch
from jslr.models.products import Pair, channel_product, joint_product, relu

KERNEL_WIDTHS = 64, 128, 192, 256
_TILE_ROWS = 64
# A kernel's tile takes 3 frames of a hand or the face and 6 of the body, if that leaves no rest.
_TILE_FRAMES = 6


def product(
    x: jax.Array, adjacency: jax.Array, kernel: jax.Array, rectify: bool, kernels: bool
) -> Pair:
    """Of (..., joints, in), (k, joints, joints) and (k, in, out), after a ReLU if `rectify`.

    It also returns that input, for the block's shortcut. A kernel can then add both gradients and
    pass them through the ReLU as it writes them.
    """
    if kernels and fits_kernels(x.shape[-2], *kernel.shape[1:]):
        from jslr.models.gpu import graph as fused  # only a GPU pays for importing Pallas

        return fused.product(x, adjacency, kernel, rectify)
    x, joints = relu(x) if rectify else x, x.shape[-2]
    # The adjacency goes first, on the narrower side.
    mixer = adjacency.swapaxes(0, 1).reshape(-1, joints).astype(x.dtype)
    mixed = joint_product(mixer, x.reshape(-1, *x.shape[-2:])).reshape(*x.shape[:-1], -1)
    return channel_product(mixed, kernel.reshape(-1, kernel.shape[-1]).astype(x.dtype)), x


def fits_kernels(joints: int, channels: int, width: int) -> bool:
    return joints <= _TILE_ROWS and {channels, width} <= set(KERNEL_WIDTHS)


def in_whole_tiles(clips: ClipBatch) -> ClipBatch:
    """With a few empty frames after each row, where the kernels' tiles would not come out even."""
    if clips.ids.size % _TILE_FRAMES == 0:
        return clips
    padding = (0, 0), (0, 0), (0, -clips.ids.shape[2] % _TILE_FRAMES)
    return clips._replace(
        frames=jnp.pad(clips.frames, (*padding, (0, 0), (0, 0))),
        ids=jnp.pad(clips.ids, padding, constant_values=PADDING),
    )
