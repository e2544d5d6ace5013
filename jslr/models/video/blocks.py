"""What the video backbones are built from."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
from flax import linen as nn

from jslr.data.batch import ClipBatch
from jslr.errors import require
from jslr.models import conv
from jslr.models.gpu import pooling
from jslr.models.layers import Compute, GroupBatchNorm, dense
from jslr.models.windows import windows
from jslr.runtime import traced_platform

Triple = tuple[int, int, int]  # time, height, width
ONE: Triple = (1, 1, 1)


@dataclasses.dataclass(frozen=True)
class Mode:
    compute: Compute
    train: bool


class ConvUnit(nn.Module):
    """Convolution, batch norm, a residual and ReLU. `filled` marks the slots that hold a clip."""

    mode: Mode
    width: int
    taps: Triple = ONE
    strides: Triple = ONE
    relu: bool = True
    initial_scale: float = 1.0

    @nn.compact
    def __call__(
        self, x: jax.Array, filled: jax.Array, residual: jax.Array | None = None
    ) -> jax.Array:
        shape = (*self.taps, x.shape[-1], self.width)
        kernel = self.param("kernel", nn.initializers.he_normal(), shape).astype(x.dtype)
        convolve = conv.FORMS[self.mode.compute.conv_form]
        y = convolve(x.reshape(-1, *x.shape[2:]), kernel, self.strides)
        norm = GroupBatchNorm(self.mode.train, self.initial_scale, name="norm")
        y = y.reshape(*filled.shape, *y.shape[1:])
        return norm(y, filled, residual=residual, relu=self.relu)


class FactorisedUnit(nn.Module):
    """A spatial unit to `middle` channels, then a temporal one."""

    mode: Mode
    width: int
    taps: Triple
    strides: Triple = ONE
    initial_scale: float = 1.0
    middle: int = 0  # 0 for `width`

    @nn.compact
    def __call__(
        self, x: jax.Array, filled: jax.Array, residual: jax.Array | None = None
    ) -> jax.Array:
        (time_taps, *taps), (time_stride, *strides) = self.taps, self.strides
        space = (1, taps[0], taps[1]), (1, strides[0], strides[1])
        time = (time_taps, 1, 1), (time_stride, 1, 1)
        x = ConvUnit(self.mode, self.middle or self.width, *space, name="space")(x, filled)
        last = ConvUnit(self.mode, self.width, *time, initial_scale=self.initial_scale, name="time")
        return last(x, filled, residual)


def shortcut(mode: Mode, x: jax.Array, width: int, strides: Triple, filled: jax.Array) -> jax.Array:
    """A residual block's input, in the shape of its output. Call it inside the block."""
    if x.shape[-1] == width and strides == ONE:
        return x
    return ConvUnit(mode, width, ONE, strides, relu=False, name="shortcut")(x, filled)


def max_pool(x: jax.Array, sizes: Triple, strides: Triple) -> jax.Array:
    """The gradient of XLA's own pooling is slow. A CPU pools axis by axis, on slices."""
    y = x.reshape(-1, *x.shape[2:])
    fitted = (n if length > 1 else 1 for n, length in zip(sizes, y.shape[1:], strict=False))
    if traced_platform.value == "gpu":
        y = pooling.max_pool(y, tuple(fitted), strides)
    else:
        for axis, (size, stride) in enumerate(zip(fitted, strides, strict=True)):
            along = [tuple(n if at == axis else 1 for at in range(3)) for n in (size, stride)]
            y = functools.reduce(_larger, windows(y, along[0], along[1], -jnp.inf))
    return y.reshape(*x.shape[:2], *y.shape[1:])


def _larger(first: jax.Array, second: jax.Array) -> jax.Array:
    return jnp.where(first >= second, first, second)


class VideoEncoder(nn.Module):
    """Frames from 0 to 255, a backbone, the mean over time and space, and a projection."""

    compute: Compute = Compute()
    width: int = 64  # of the first stage; the rest scale with it
    depths: tuple[int, ...] = ()  # blocks in each stage
    embedding: int = 128
    # Subtracts each clip's mean frame, and normalises the pooled features. With a still camera
    # the background otherwise swamps the signer, and a short run learns little.
    centre: bool = False

    def __post_init__(self) -> None:
        require(
            self.depths and min(self.width, self.embedding, *self.depths) > 0,
            "model.width, model.embedding and model.depths must all be above 0.",
        )
        super().__post_init__()

    def features(self, x: jax.Array, filled: jax.Array, mode: Mode) -> list[jax.Array]:
        """The last activations of each pathway."""
        raise NotImplementedError

    @nn.compact
    def __call__(self, clips: ClipBatch, train: bool = False) -> jax.Array:
        x = clips.frames / 255
        x = x - x.mean(2, keepdims=True) if self.centre else x
        pathways = self.features(
            x.astype(self.compute.dtype), clips.filled, Mode(self.compute, train)
        )
        pooled = jnp.concatenate([y.mean((2, 3, 4), jnp.float32) for y in pathways], axis=-1)
        if self.centre:
            pooled = GroupBatchNorm(train, name="norm")(pooled, clips.filled)
        # Fused with the concatenation, the projection's gradient fails to compile in Triton.
        pooled = jax.lax.optimization_barrier(pooled)
        return dense(self.embedding, Compute(), "projection")(pooled)
