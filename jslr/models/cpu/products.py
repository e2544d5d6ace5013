"""bfloat16 on a CPU, where only products gain from it, and only in one form."""

import jax
import jax.numpy as jnp

from jslr.models.cpu.barriers import stored
from jslr.models.products import Pair


def _narrow(x: jax.Array) -> jax.Array:
    """Stored flat, or XLA only relabels the axes of a transposed array."""
    return stored(x.astype(jnp.bfloat16).ravel()).reshape(x.shape)


def _product(left: jax.Array, right: jax.Array) -> jax.Array:
    return stored(jnp.dot(left, right, preferred_element_type=jnp.float32))


@jax.custom_vjp
def narrow_product(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """(..., in) @ (in, out) in bfloat16, from and to float32."""
    return _forward(x, kernel)[0]


def _forward(x: jax.Array, kernel: jax.Array) -> tuple[jax.Array, Pair]:
    rows, kernel = _narrow(x.reshape(-1, x.shape[-1])), _narrow(kernel)
    return _product(rows, kernel).reshape(*x.shape[:-1], -1), (rows, kernel)


def _backward(saved: Pair, grad: jax.Array) -> Pair:
    (rows, kernel), grads = saved, _narrow(grad.reshape(-1, grad.shape[-1]))
    by_x = _product(grads, _narrow(kernel.T)).reshape(*grad.shape[:-1], -1)
    if rows.shape[1] > grads.shape[1]:  # the narrower one is transposed
        return by_x, _product(_narrow(grads.T), rows).T
    return by_x, _product(_narrow(rows.T), grads)


narrow_product.defvjp(_forward, _backward)
