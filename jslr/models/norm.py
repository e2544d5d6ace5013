"""Batch norm, residual, ReLU and mask as one operation, which takes few passes over memory.

Values are (groups, frames, lanes x channels), where lanes are joints or pixels. On more axes,
XLA fuses less and compiles for far longer. `real` is (groups, frames, 1), and the result is 0 in
the other frames. Each way there is one pass for two sums, and one that applies what they gave.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name

from jslr.models.cpu.barriers import stored
from jslr.models.products import Pair
from jslr.runtime import traced_platform

NORM_EPSILON = 1e-5
KEPT = "batch_norm"  # names what a rematerialised block keeps
_PARALLEL_SUMS, _LEAST_ADDENDS = 2**18, 64


class Affine(NamedTuple):
    scale: jax.Array
    bias: jax.Array
    shift: jax.Array  # (lanes, channels), added before the norm


class Fit(NamedTuple):
    """A norm as a factor and a term for each group and lane."""

    gain: jax.Array
    offset: jax.Array
    pullback: Any  # from their gradients to those of the sums and of the `Affine`


@functools.partial(jax.custom_vjp, nondiff_argnums=(4,))
def by_group(
    x: jax.Array, real: jax.Array, residual: jax.Array | None, affine: Affine, relu: bool
) -> tuple[jax.Array, Pair]:
    """Normalises each group by its own mean and variance, which it returns without a gradient."""
    return _forward(x, real, residual, affine, relu)[0]


def _forward(
    x: jax.Array, real: jax.Array, residual: jax.Array | None, affine: Affine, relu: bool
) -> Any:
    x = checkpoint_name(x, KEPT)
    totals, real = checkpoint_name(masked_sums(x, real), KEPT), by_frame(real, x)
    fit, statistics = fitted(totals, real, affine)
    y = applied(x, real, fit.gain, fit.offset, relu, residual)
    # Without a residual, `x` tells where the ReLU is open, and the gradient reads it anyway.
    return (y, statistics), (x, real, None if residual is None else y, fit)


def _backward(relu: bool, saved: Any, grads: tuple[jax.Array, Pair]) -> Any:
    (x, real, y, fit), grad = saved, grads[0]
    if relu and y is None:
        grad = through_relu(grad, x, real, fit)
    else:
        grad = stored(jnp.where(y > 0 if relu else real, grad, 0))
    x_grad, affine_grad = gradients(grad, x, real, fit)
    return x_grad, None, None if y is None else grad, affine_grad


by_group.defvjp(_forward, _backward)


def by_frame(real: jax.Array, x: jax.Array) -> jax.Array:
    """From a mask that may have one entry for each run of frames, such as a video's clip."""
    return real.repeat(x.shape[1] // real.shape[1], axis=1)


def masked_sums(x: jax.Array, real: jax.Array) -> Pair:
    (groups, frames, size), runs = x.shape, real.shape[1]
    if runs == frames:
        return sums(jnp.where(real, x, 0))
    # Masking each run's sums saves a CPU a masked copy of the values.
    by_run = sums(stored(x.reshape(groups * runs, -1, size)))
    plain, square = (jnp.where(real, v.reshape(groups, runs, size), 0).sum(1) for v in by_run)
    return plain, square


def sums(x: jax.Array, factors: jax.Array | None = None) -> Pair:
    """Over the frames: of `x`, which is masked, and of its products with `factors` or itself.

    Lanes stay apart, so that a lane's shift never needs adding to its values.
    """
    values = x.astype(jnp.float32)
    factors = values if factors is None else factors.astype(jnp.float32)
    if traced_platform.value == "cpu":  # there the reduction below takes five times as long
        return stored((values.sum(1), jnp.einsum("gfl,gfl->gl", values, factors)))
    groups, frames, size = values.shape
    # A GPU needs many sums at once, so the frames of few and narrow groups are summed in parts.
    most = min(frames // _LEAST_ADDENDS, _PARALLEL_SUMS // (groups * size))
    parts = max((n for n in range(2, most + 1) if frames % n == 0), default=1)
    addends = tuple(v.reshape(groups, parts, -1, size) for v in (values, values * factors))
    # As one reduction, or XLA would store the values for two to share.
    zeros = jnp.float32(0), jnp.float32(0)
    plain, along = jax.lax.reduce(addends, zeros, lambda a, b: (a[0] + b[0], a[1] + b[1]), (2,))
    return plain.sum(1), along.sum(1)


def fitted(totals: Pair, real: jax.Array, affine: Affine) -> tuple[Fit, Pair]:
    """From the `sums` of the values. It also returns each group's mean and variance."""
    count = real.sum(1, keepdims=True)

    def solve(totals: Pair, affine: Affine) -> tuple[Pair, Pair]:
        by_lane = -1, *affine.shift.shape
        plain, square = (total.reshape(by_lane) / jnp.maximum(count, 1) for total in totals)
        shift = jnp.where(count > 0, affine.shift, 0)
        mean = (plain + shift).mean(1, keepdims=True)
        square = (square + shift * (2 * plain + shift)).mean(1, keepdims=True)
        variance = jnp.maximum(square - mean**2, 0)
        return gain_and_offset(affine, mean, variance), (mean, variance)

    coefficients, pullback, statistics = jax.vjp(solve, totals, affine, has_aux=True)
    return Fit(*stored(coefficients), pullback), statistics


def gain_and_offset(affine: Affine, mean: jax.Array, variance: jax.Array) -> Pair:
    gain = affine.scale * jax.lax.rsqrt(variance + NORM_EPSILON)
    offset = affine.bias + (affine.shift - mean) * gain
    flat = -1, 1, affine.shift.size
    return jnp.broadcast_to(gain, offset.shape).reshape(flat), offset.reshape(flat)


def applied(
    x: jax.Array,
    real: jax.Array,
    gain: jax.Array,
    offset: jax.Array,
    relu: bool = False,
    residual: jax.Array | None = None,
) -> jax.Array:
    y = x.astype(jnp.float32) * gain + offset
    y = y if residual is None else y + residual
    return jnp.where(real, jnp.maximum(y, 0) if relu else y, 0).astype(x.dtype)


def through_relu(grad: jax.Array, x: jax.Array, real: jax.Array, fit: Fit) -> jax.Array:
    """By a factor, since XLA would store a boolean and read it back in both passes."""
    opened = applied(x.astype(jnp.float32), real, fit.gain, fit.offset, relu=True)
    return stored(grad * jnp.sign(opened))


def gradients(grad: jax.Array, x: jax.Array, real: jax.Array, fit: Fit) -> tuple[jax.Array, Affine]:
    """Of `x` and of the `Affine`, from a `grad` that is masked."""
    terms, affine_grad = gradient_terms(grad, x, fit)
    return input_gradient(grad, x, real, *terms), affine_grad


def gradient_terms(grad: jax.Array, x: jax.Array, fit: Fit) -> Any:
    """What `input_gradient` takes for each group and lane, and the gradient of the `Affine`."""
    plain, along = sums(grad, x)
    (of_sum, of_squares), affine_grad = stored(fit.pullback((along[:, None], plain[:, None])))
    return (fit.gain, of_sum[:, None], 2 * of_squares[:, None]), affine_grad


def input_gradient(
    grad: jax.Array,
    x: jax.Array,
    real: jax.Array,
    gain: jax.Array,
    constant: jax.Array,
    slope: jax.Array,
) -> jax.Array:
    total = grad.astype(jnp.float32) * gain + constant + x.astype(jnp.float32) * slope
    return jnp.where(real, total, 0).astype(x.dtype)
