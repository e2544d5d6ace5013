"""Batch norm, residual, ReLU and mask as one operation, which takes few passes over memory.

Values are (groups, frames, lanes x channels), where lanes are joints or pixels. On more axes,
XLA fuses less and compiles for far longer. `real` is (groups, frames, 1), and the result is 0 in
the other frames.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name

from jslr.models.products import Pair

NORM_EPSILON = 1e-5
KEPT = "batch_norm"  # names what a rematerialised block keeps


class Affine(NamedTuple):
    scale: jax.Array
    bias: jax.Array
    shift: jax.Array  # (lanes, channels), added before the norm


def with_statistics(
    x: jax.Array,
    real: jax.Array,
    residual: jax.Array | None,
    affine: Affine,
    relu: bool,
    statistics: Pair,
) -> jax.Array:
    """Normalises by a given mean and variance."""
    return _applied(x, real, residual, relu, *_gain_and_offset(affine, *statistics))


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
    values = jnp.where(real, x.astype(jnp.float32), 0)
    sums = checkpoint_name(_sums(values, values), KEPT)
    count = real.sum(1, keepdims=True)

    def coefficients(sums: Pair, affine: Affine) -> tuple[Pair, Pair]:
        plain, square = (v.reshape(-1, *affine.shift.shape) / jnp.maximum(count, 1) for v in sums)
        shift = jnp.where(count > 0, affine.shift, 0)
        mean = (plain + shift).mean(1, keepdims=True)
        square = (square + shift * (2 * plain + shift)).mean(1, keepdims=True)
        variance = jnp.maximum(square - mean**2, 0)
        return _gain_and_offset(affine, mean, variance), (mean, variance)

    (gain, offset), pullback, statistics = jax.vjp(coefficients, sums, affine, has_aux=True)
    y = _applied(x, real, residual, relu, gain, offset)
    # Without a residual, `x` tells where the ReLU is open, and the gradient reads it anyway.
    return (y, statistics), (x, real, None if residual is None else y, gain, offset, pullback)


def _backward(relu: bool, saved: Any, grads: tuple[jax.Array, Pair]) -> Any:
    x, real, y, gain, offset, pullback = saved
    values, grad = x.astype(jnp.float32), grads[0]
    if y is not None or not relu:
        passed = grad = jnp.where(y > 0 if relu else real, grad, 0)
    else:
        # As a number, since XLA would store a boolean and read it back in both passes.
        passed = grad * jnp.sign(jnp.maximum(jnp.where(real, values * gain + offset, 0), 0))
    plain, along = _sums(passed.astype(jnp.float32), values)
    (of_sum, of_squares), affine_grad = pullback((along, plain))
    x_grad = jnp.where(real, passed * gain + of_sum + 2 * of_squares * values, 0)
    return x_grad.astype(x.dtype), None, None if y is None else grad, affine_grad


by_group.defvjp(_forward, _backward)


def _sums(values: jax.Array, factors: jax.Array) -> Pair:
    """Of `values`, and of their products with `factors`, over the frames.

    Lanes stay apart, so that a lane's shift never needs adding to its values.
    """
    # One reduction, or XLA would store the values for the two to share.
    zero = jnp.float32(0)
    sums = jax.lax.reduce(
        (values, values * factors), (zero, zero), lambda a, b: (a[0] + b[0], a[1] + b[1]), (1,)
    )
    return sums[0][:, None], sums[1][:, None]


def _gain_and_offset(affine: Affine, mean: jax.Array, variance: jax.Array) -> Pair:
    gain = affine.scale * jax.lax.rsqrt(variance + NORM_EPSILON)
    offset = affine.bias + (affine.shift - mean) * gain
    flat = -1, 1, affine.shift.size
    return jnp.broadcast_to(gain, offset.shape).reshape(flat), offset.reshape(flat)


def _applied(
    x: jax.Array,
    real: jax.Array,
    residual: jax.Array | None,
    relu: bool,
    gain: jax.Array,
    offset: jax.Array,
) -> jax.Array:
    y = x.astype(jnp.float32) * gain + offset
    y = y if residual is None else y + residual
    return jnp.where(real, jnp.maximum(y, 0) if relu else y, 0).astype(x.dtype)
