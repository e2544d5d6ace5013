"""Rotated squares of an image, which MediaPipe's models look at. Points are complex: x + iy."""

from typing import NamedTuple

import numpy as np
from PIL import Image


class Crop(NamedTuple):
    centre: complex
    up: complex  # from the middle of its bottom edge to that of its top edge

    @classmethod
    def along(cls, centre: complex, towards: complex, side: float, shift: float = 0) -> "Crop":
        """`shift` moves it up, by that share of its side."""
        up = complex(side * towards / abs(towards) if towards else -1j * side)
        return cls(complex(centre) + shift * up, up)

    @classmethod
    def around(cls, points: np.ndarray, towards: complex, scale: float, shift: float = 0) -> "Crop":
        """`scale` times the longer side of the points' box. `shift` is a share of its height."""
        turn = 1j * towards / abs(towards) if towards else 1
        upright = points / turn
        low, high = (complex(f(upright.real), f(upright.imag)) for f in (np.min, np.max))
        size = high - low
        centre = ((low + high) / 2 - 1j * shift * size.imag) * turn
        return cls.along(centre, towards, scale * max(size.real, size.imag))

    def pixels(self, image: Image.Image, size: int, low: float = 0) -> np.ndarray:
        """(size, size, 3), from `low` to 1. What lies outside the image is black."""
        # Rotating costs far more a pixel than enlarging, so a small crop is rotated as it is.
        side = min(size, max(8, round(1.2 * abs(self.up))))
        step, corner = 1j * self.up / side, complex(self.to_image(np.array(0), 1))
        matrix = step.real, -step.imag, corner.real, step.imag, step.real, corner.imag
        smooth = Image.Resampling.BILINEAR
        square = image.transform((side, side), Image.Transform.AFFINE, matrix, smooth)
        square = square.resize((size, size), smooth)
        values = np.asarray(square) * np.float32((1 - low) / 255)
        return values + np.float32(low) if low else values

    def to_image(self, points: np.ndarray, size: int) -> np.ndarray:
        """From the pixels of this crop at `size`."""
        return self.centre + (points / size - (0.5 + 0.5j)) * 1j * self.up

    def is_near(self, other: "Crop") -> bool:
        """In place, size and direction."""
        ratio = other.up / self.up
        return abs(other.centre - self.centre) < 0.2 * abs(self.up) and abs(np.log(ratio)) < 0.6
