"""Convolutions of stride 1 with fewer products, in tiles of 4 outputs along each axis.

A tile of a 5-tap kernel takes 8 products instead of 20, and one of a 3 x 3 kernel 36 instead
of 144. See Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks".
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jslr.models.products import Pair, total

TAPS, TILE = (3, 5), 4
_POINTS = np.array([0, 1, -1, 2, -2, 0.5, -0.5])


class _Transforms(NamedTuple):
    """Each is (points, values)."""

    inputs: np.ndarray
    kernel: np.ndarray
    outputs: np.ndarray


@functools.cache
def _transforms(taps: int) -> _Transforms:
    points = TILE + taps - 1

    def evaluation(terms: int) -> np.ndarray:
        finite = np.vander(_POINTS[: points - 1], terms, increasing=True)
        return np.vstack([finite, np.eye(terms)[-1]])  # the last point is infinity

    matrices = np.linalg.inv(evaluation(points)).T.round(12), evaluation(taps), evaluation(TILE)
    return _Transforms(*(matrix.astype(np.float32) for matrix in matrices))


def _to_points(x: jax.Array, axis: int, matrix: np.ndarray) -> jax.Array:
    """Adds a leading axis of points, and leaves one entry per tile along the negative `axis`."""
    size, overlap = x.shape[axis], matrix.shape[1] - TILE
    tiles = -(-size // TILE)
    after = (tiles + bool(overlap)) * TILE - size - overlap // 2
    padding = [(0, 0)] * x.ndim
    padding[axis] = overlap // 2, after
    blocks = jnp.pad(x, padding).reshape(*x.shape[:axis], -1, TILE, *x.shape[axis + 1 :])

    def value(at: int) -> jax.Array:
        run = jax.lax.slice_in_dim(blocks, at // TILE, at // TILE + tiles, axis=axis - 1)
        return jax.lax.index_in_dim(run, at % TILE, axis, keepdims=False)

    # Spelt as multiply-adds, which fuse into one pass; a product this small is slow.
    return total(
        column.reshape(-1, *[1] * x.ndim) * value(at) for at, column in enumerate(matrix.T)
    )


def _from_points(points: jax.Array, axis: int, matrix: np.ndarray, size: int) -> jax.Array:
    before, after = points.shape[1:axis], points.shape[axis + 1 :]
    values = total(
        row.reshape(-1, *[1] * len(after)) * jnp.expand_dims(points[at], axis)
        for at, row in enumerate(matrix)
    )
    return jax.lax.slice_in_dim(values.reshape(*before, -1, *after), 0, size, axis=axis)


def _axes(kernel: jax.Array) -> list[tuple[int, _Transforms]]:
    sizes = enumerate(kernel.shape[:-2], start=1 - kernel.ndim)
    return [(axis, _transforms(taps)) for axis, taps in sizes if taps > 1]


def _all_points(x: jax.Array, kernel: jax.Array, which: str) -> jax.Array:
    for axis, transforms in _axes(kernel):
        x = _to_points(x, axis, getattr(transforms, which))
    return x


def _kernel_matrix(kernel: jax.Array) -> np.ndarray:
    """(points, taps), over all axes, with the points ordered as `_all_points` leaves them."""
    matrix = np.ones((1, 1), np.float32)
    for _, transforms in _axes(kernel):
        joined = np.einsum("qt,pk->qpkt", transforms.kernel, matrix)
        matrix = joined.reshape(len(transforms.kernel) * len(matrix), -1)
    return matrix


@jax.custom_vjp
def convolve(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """(batch, *positions, in) with a kernel (*taps, in, out), zero-padded to the same size."""
    matrix, (channels, width) = _kernel_matrix(kernel), kernel.shape[-2:]
    points = _all_points(x, kernel, "inputs")
    kernel_points = jnp.tensordot(matrix, kernel.reshape(-1, channels, width), 1)
    y = points.reshape(len(matrix), -1, channels) @ kernel_points
    y = y.reshape(*points.shape[:-1], width)
    for axis, transforms in reversed(_axes(kernel)):
        y = _from_points(y, axis, transforms.outputs, x.shape[axis])
    return y


def _backward(saved: Pair, grad: jax.Array) -> Pair:
    """The derived gradient scatters into overlapping tiles, which is five times slower."""
    x, kernel = saved
    matrix, (channels, width) = _kernel_matrix(kernel), kernel.shape[-2:]
    # With the roles of x and grad swapped, both gradients share one transform of grad.
    kernel_points = jnp.einsum(
        "pni,pno->pio",
        _all_points(x, kernel, "outputs").reshape(len(matrix), -1, channels),
        _all_points(grad, kernel, "inputs").reshape(len(matrix), -1, width),
    )
    flipped = jnp.flip(kernel, tuple(range(kernel.ndim - 2))).swapaxes(-1, -2)
    kernel_grad = jnp.tensordot(matrix.T[::-1], kernel_points, 1)
    return convolve(grad, flipped), kernel_grad.reshape(kernel.shape)


convolve.defvjp(lambda x, kernel: (convolve(x, kernel), (x, kernel)), _backward)
