"""A 5-tap convolution with 8 matrix products for every 4 frames, instead of 20.

This is F(4, 5) of Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks".
"""

import jax
import jax.numpy as jnp
import numpy as np

TAPS, _TILE = 5, 4
_POINTS = np.array([0, 1, -1, 2, -2, 0.5, -0.5])  # and infinity


def _evaluation(terms: int) -> np.ndarray:
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


_FROM_OUTPUTS = _evaluation(_TILE).astype(np.float32)
_FROM_KERNEL = _evaluation(TAPS).astype(np.float32)
_FROM_INPUTS = np.linalg.inv(_evaluation(2 * _TILE)).T.round(12).astype(np.float32)


def _tiles(x: jax.Array, reach: int) -> jax.Array:
    """(rows, tiles, 4, lanes x channels), with at least `reach` zero frames at each end."""
    rows, frames = x.shape[:2]
    padding = (0, 0), (reach, -frames % _TILE + reach), (0, 0)
    padded = jnp.pad(x.reshape(rows, frames, -1), padding)
    return padded.reshape(rows, -1, _TILE, padded.shape[-1])


def _to_points(matrix: np.ndarray, tiles: jax.Array) -> jax.Array:
    # Spelt as multiply-adds, which fuse into one pass; a product this small is slow.
    first, *others = (matrix[:, at, None, None, None] * tiles[:, :, at] for at in range(_TILE))
    return sum(others, first)


def _input_points(x: jax.Array) -> jax.Array:
    tiles = _tiles(x, reach=TAPS // 2)
    points = _to_points(_FROM_INPUTS[:, :_TILE], tiles[:, :-1])
    points += _to_points(_FROM_INPUTS[:, _TILE:], tiles[:, 1:])
    return points.reshape(len(points), -1, x.shape[-1])


@jax.custom_vjp
def convolve(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """`x` is (rows, frames, lanes, in) and `kernel` (5, in, out). Frames are zero-padded."""
    rows, frames, lanes, _ = x.shape
    products = _input_points(x) @ jnp.einsum("pk,kio->pio", _FROM_KERNEL, kernel)
    products = products.reshape(len(products), -1, 1, lanes * kernel.shape[-1])
    first, *others = (row[:, None] * products[at] for at, row in enumerate(_FROM_OUTPUTS))
    return sum(others, first).reshape(rows, -1, lanes, kernel.shape[-1])[:, :frames]


def _backward(saved: tuple[jax.Array, jax.Array], grad: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The derived gradient scatters into overlapping tiles, which is five times slower."""
    x, kernel = saved
    # With the roles of x and grad swapped, both gradients share one transform of grad.
    tiles = _tiles(x, reach=0)
    x_points = _to_points(_FROM_OUTPUTS, tiles).reshape(2 * _TILE, -1, x.shape[-1])
    kernel_points = jnp.einsum("pni,pno->pio", x_points, _input_points(grad))
    return (
        convolve(grad, kernel[::-1].swapaxes(1, 2)),
        jnp.einsum("pk,pio->kio", _FROM_KERNEL[:, ::-1], kernel_points),
    )


convolve.defvjp(lambda x, kernel: (convolve(x, kernel), (x, kernel)), _backward)
