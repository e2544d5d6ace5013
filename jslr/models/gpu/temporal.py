"""The middle of a temporal block, norm, ReLU, convolution and norm, through the kernel.

Each way, the kernel applies one norm to its input. It writes that input too, since cuDNN needs
both for the gradient of the weights.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from jslr.models import conv, norm
from jslr.models.gpu.conv_kernel import convolve
from jslr.models.layers import GroupBatchNorm, TemporalConv
from jslr.models.norm import Affine
from jslr.models.products import Pair


def block(
    unit: Any, convolution: TemporalConv, last: GroupBatchNorm, x: jax.Array, mask: jax.Array
) -> jax.Array:
    """What a `TemporalBlock` of these layers computes in training."""
    y, joint_bias, x = unit.product(x)
    values, real, first = unit.norm.operands(y, mask, joint_bias)
    kernel, second = convolution.weights(y.shape[-1]), last.operands(y, mask)[2]
    y, *statistics = _between_norms(values, real, first, kernel, second, len(x) * x.shape[1])
    for layer, own in zip((unit.norm, last), statistics, strict=True):
        layer.record(own)
    return y.reshape(x.shape) + x


@functools.partial(jax.custom_vjp, nondiff_argnums=(5,))
def _between_norms(
    x: jax.Array, real: jax.Array, first: Affine, kernel: jax.Array, second: Affine, rows: int
) -> tuple[jax.Array, Pair, Pair]:
    """The result, and both norms' statistics. `rows` counts the rows of all groups."""
    return _forward(x, real, first, kernel, second, rows)[0]


def _forward(
    x: jax.Array, real: jax.Array, first: Affine, kernel: jax.Array, second: Affine, rows: int
) -> Any:
    kernel = kernel.astype(x.dtype)
    fit, statistics = norm.fitted(norm.masked_sums(x, real), real, first)
    rectified = functools.partial(norm.applied, relu=True)
    terms = fit.gain, fit.offset
    middle, y, sums = convolve(rectified, (x,), real, terms, kernel, rows, with_sums=True)
    last, last_statistics = norm.fitted(sums, real, second)
    result = norm.applied(y, real, last.gain, last.offset), statistics, last_statistics
    return result, (x, real, fit, middle, kernel, y, last)


def _backward(rows: int, saved: Any, grads: Any) -> Any:
    x, real, fit, middle, kernel, y, last = saved
    terms, second_grad = norm.gradient_terms(jnp.where(real, grads[0], 0), y, last)
    y_grad, middle_grad, _ = convolve(
        norm.input_gradient, (grads[0], y), real, terms, kernel[::-1].mT, rows, with_sums=False
    )
    x_grad, first_grad = norm.gradients(norm.through_relu(middle_grad, x, real, fit), x, real, fit)

    by_row = rows, -1, x.shape[-1] // kernel.shape[-1], kernel.shape[-1]
    of_kernel = functools.partial(conv.along_frames, "native", middle.reshape(by_row))
    (kernel_grad,) = jax.linear_transpose(of_kernel, kernel)(y_grad.reshape(by_row))
    return x_grad, None, first_grad, kernel_grad.astype(jnp.float32), second_grad


_between_norms.defvjp(_forward, _backward)
