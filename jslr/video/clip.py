"""A clip of square RGB frames, kept as JPEGs."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import simplejpeg

_QUALITY = 90


@dataclasses.dataclass(frozen=True)
class FrameClip:
    """`width` and `height` are the video's, before its frames were made square."""

    jpegs: Sequence[bytes]
    width: float = 0.0
    height: float = 0.0
    fps: float = 0.0


def encode_frame(rgb: np.ndarray) -> bytes:
    return simplejpeg.encode_jpeg(np.ascontiguousarray(rgb), _QUALITY, colorsubsampling="420")


def encode_centre(planes: Sequence[np.ndarray]) -> bytes:
    """The central square of an image given as Y, Cb and Cr planes."""

    def square(plane: np.ndarray) -> np.ndarray:
        side = min(plane.shape)
        top, left = ((length - side) // 2 for length in plane.shape)
        return np.ascontiguousarray(plane[top : top + side, left : left + side])

    return simplejpeg.encode_jpeg_yuv_planes(*map(square, planes), _QUALITY)


def decode_frame(jpeg: bytes, size: int) -> np.ndarray:
    """(size, size, 3). The decoder itself shrinks by eighths, which skips most of its work."""
    rgb = simplejpeg.decode_jpeg(jpeg, min_height=size, min_width=size)
    if rgb.shape[:2] == (size, size):
        return rgb
    from PIL import Image

    return np.asarray(Image.fromarray(rgb).resize((size, size), Image.Resampling.BILINEAR))
