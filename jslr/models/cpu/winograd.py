"""Convolutions of stride 1 with fewer products, in tiles of 4 outputs along each axis.

A tile of a 5-tap kernel takes 8 products instead of 20, and one of a 3 x 3 kernel 36 instead
of 144. See Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks".
"""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jslr.models.cpu.barriers import stored
from jslr.models.products import Pair, total

TAPS, TILE = (3, 4, 5), 4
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


def _axes(kernel: jax.Array) -> list[tuple[int, _Transforms]]:
    """The axes along which the kernel has taps, counted from the end."""
    sizes = enumerate(kernel.shape[:-2], start=1 - kernel.ndim)
    return [(axis, _transforms(taps)) for axis, taps in sizes if taps > 1]


def _to_points(x: jax.Array, kernel: jax.Array, which: str, flipped: bool = False) -> jax.Array:
    """Leaves one entry per tile along the kernel's axes, and adds a leading axis for each."""
    matrices = [(axis, getattr(transforms, which)) for axis, transforms in _axes(kernel)]
    rank, padding = x.ndim, [(0, 0)] * x.ndim
    for axis, matrix in matrices:
        overlap = matrix.shape[1] - TILE
        before = (overlap + (not flipped)) // 2  # an even kernel reaches further back
        padding[axis] = before, overlap - before + -x.shape[axis] % TILE
    x = stored(jnp.pad(x, padding))
    for axis, matrix in matrices:
        span = x.shape[axis] - matrix.shape[1] + 1
        # Spelt as multiply-adds, which fuse into one pass; a product this small is slow.
        terms = (
            column.reshape(-1, *[1] * rank)
            * jnp.expand_dims(jax.lax.slice_in_dim(x, at, at + span, TILE, axis), -rank - 1)
            for at, column in enumerate(matrix.T)
        )
        x = stored(total(terms))
    return x


def _from_points(points: jax.Array, kernel: jax.Array, sizes: tuple[int, ...]) -> jax.Array:
    """The outputs of `sizes`, from points as `_to_points` lays them out."""
    for axis, transforms in reversed(_axes(kernel)):
        last = points.ndim - len(sizes) - 1
        planes = [jax.lax.index_in_dim(points, at, last, False) for at in range(points.shape[last])]
        before, after = planes[0].shape[:axis], planes[0].shape[axis + 1 :]
        values = total(
            row[:, None] * plane.reshape(*before, -1, 1, math.prod(after))
            for row, plane in zip(transforms.outputs, planes, strict=True)
        )
        points = stored(values).reshape(*before, -1, *after)
    return jax.lax.slice(points, [0] * len(sizes), sizes)


def _kernel_matrix(kernel: jax.Array) -> np.ndarray:
    """(points, taps), over all axes."""
    return functools.reduce(np.kron, [transforms.kernel for _, transforms in _axes(kernel)])


def _product(points: jax.Array, kernel: jax.Array, positions: tuple[int, ...]) -> jax.Array:
    matrix, (channels, width) = _kernel_matrix(kernel), kernel.shape[-2:]
    kernel_points = jnp.tensordot(matrix, kernel.reshape(-1, channels, width), 1)
    y = points.reshape(len(matrix), -1, channels) @ kernel_points
    return _from_points(y.reshape(*points.shape[:-1], width), kernel, (*positions, width))


@jax.custom_vjp
def convolve(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """(batch, *positions, in) with a kernel (*taps, in, out), zero-padded to the same size."""
    return _product(_to_points(x, kernel, "inputs"), kernel, x.shape[:-1])


def _backward(saved: Pair, grad: jax.Array) -> Pair:
    """The derived gradient scatters into overlapping tiles, which is five times slower."""
    x, kernel = saved
    matrix, (channels, width) = _kernel_matrix(kernel), kernel.shape[-2:]
    x, grad = stored((x, grad))  # or the points of x would be made early, and held
    # With the roles of x and grad swapped, both gradients share one transform of grad.
    grad_points = _to_points(grad, kernel, "inputs", flipped=True)
    kernel_points = jnp.einsum(
        "pni,pno->pio",
        _to_points(x, kernel, "outputs").reshape(len(matrix), -1, channels),
        grad_points.reshape(len(matrix), -1, width),
    )
    flipped = jnp.flip(kernel, tuple(range(kernel.ndim - 2))).swapaxes(-1, -2)
    kernel_grad = jnp.tensordot(matrix.T[::-1], kernel_points, 1).reshape(kernel.shape)
    return stored((_product(grad_points, flipped, x.shape[:-1]), kernel_grad))


convolve.defvjp(lambda x, kernel: (convolve(x, kernel), (x, kernel)), _backward)
