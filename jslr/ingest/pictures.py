"""Decoded frames as a player shows them: scaled, upright and in ordinary colours."""

import functools
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from PIL import Image, ImageFilter

_SCALING: dict[str, Any] = {"interpolation": "AREA", "threads": 1}  # clips run in parallel
_HDR_TRANSFERS = (16, 18)  # PQ and HLG, as H.273 numbers them
_TO_SDR = "out_transfer=bt709:out_primaries=bt709:intent=relative_colorimetric"
_LEVELS = 52  # of each colour, 5 apart


class Pictures:
    """For the frames of one video, of which `first` is one. Sizes are as shown."""

    def __init__(self, first: av.VideoFrame) -> None:
        self._reformatter: Any = VideoReformatter()
        self._hdr = (first.color_trc, first.color_primaries) * (first.color_trc in _HDR_TRANSFERS)
        matrix = first.side_data.get("DISPLAYMATRIX")  # type: ignore[call-overload]
        a, b, _, c, d = (1, 0, 0, 0, 1) if matrix is None else np.frombuffer(matrix, np.int32)[:5]
        self._transposed = abs(b) > abs(a)
        # A mirror turns the sign of one of these, and a half turn those of both.
        self._flips = tuple(
            np.s_[:: -1 if x < 0 else 1] for x in ((b, c) if self._transposed else (d, a))
        )

    def turned(self, width: int, height: int) -> tuple[int, int]:
        return (height, width) if self._transposed else (width, height)

    def rgb(self, frame: av.VideoFrame, width: int, height: int) -> np.ndarray:
        image = self._scaled(frame, width, height, "rgb24").to_ndarray()
        if self._hdr:
            image = np.asarray(Image.fromarray(image).filter(_tone_map(*self._hdr)))
        return self._upright(image)

    def planes(self, frame: av.VideoFrame, width: int, height: int) -> list[np.ndarray]:
        """In JPEG's own Y, Cb and Cr, which halves the cost. Sizes are even."""
        if self._hdr:
            return planes_of_rgb(self.rgb(frame, width, height), width, height)
        colours = {"dst_colorspace": "ITU601", "dst_color_range": "JPEG"}
        return [
            self._upright(np.ndarray((x.height, x.width), np.uint8, x, strides=(x.line_size, 1)))
            for x in self._scaled(frame, width, height, "yuv420p", **colours).planes
        ]

    def _upright(self, image: np.ndarray) -> np.ndarray:
        return (image.swapaxes(0, 1) if self._transposed else image)[self._flips]

    def _scaled(self, frame: Any, width: int, height: int, form: str, **colours: Any) -> Any:
        sides = self.turned(width, height)
        return self._reformatter.reformat(frame, *sides, form, **colours, **_SCALING)


@functools.cache
def _tone_map(transfer: int, primaries: int) -> ImageFilter.Color3DLUT:
    """FFmpeg's filter takes seconds to start, so it maps a lattice of colours, once."""
    lattice = 5 * np.indices((_LEVELS,) * 3, np.uint8)[::-1].reshape(3, _LEVELS, -1)
    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(lattice.transpose(1, 2, 0)), "rgb24")
    frame.color_trc, frame.color_primaries = transfer, primaries
    graph = av.filter.Graph()
    source = f"video_size={frame.width}x{frame.height}:pix_fmt=rgb24:time_base=1/1"
    steps = ("buffer", source), ("scale", _TO_SDR), ("format", "rgb24"), ("buffersink", None)
    graph.link_nodes(*(graph.add(*step) for step in steps)).configure()
    graph.push(frame)
    mapped: Any = graph.pull()
    return ImageFilter.Color3DLUT(_LEVELS, mapped.to_ndarray().reshape(-1, 3) / np.float32(255))


def planes_of_rgb(image: np.ndarray, width: int, height: int) -> list[np.ndarray]:
    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")
    return Pictures(frame).planes(frame, width, height)
