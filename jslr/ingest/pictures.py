"""Decoded frames as a player shows them: scaled, upright and in ordinary colours."""

from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter

_SCALING: dict[str, Any] = {"interpolation": "AREA", "threads": 1}  # clips run in parallel
_HDR_TRANSFERS = (16, 18)  # PQ and HLG, as H.273 numbers them
_TO_SDR = "out_transfer=bt709:out_primaries=bt709:out_color_matrix=bt709:intent=perceptual"


class Pictures:
    """For the frames of one video, of which `first` is one. Sizes are as shown."""

    def __init__(self, first: av.VideoFrame) -> None:
        self._reformatter: Any = VideoReformatter()
        self._is_hdr, self._graphs = first.color_trc in _HDR_TRANSFERS, dict[Any, Any]()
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
        return self._upright(self._scaled(frame, width, height, "rgb24").to_ndarray())

    def planes(self, frame: av.VideoFrame, width: int, height: int) -> list[np.ndarray]:
        """In JPEG's own Y, Cb and Cr, which halves the cost. Sizes are even."""
        colours = {"dst_colorspace": "ITU601", "dst_color_range": "JPEG"}
        return [
            self._upright(np.ndarray((x.height, x.width), np.uint8, x, strides=(x.line_size, 1)))
            for x in self._scaled(frame, width, height, "yuv420p", **colours).planes
        ]

    def _upright(self, image: np.ndarray) -> np.ndarray:
        return (image.swapaxes(0, 1) if self._transposed else image)[self._flips]

    def _scaled(self, frame: Any, width: int, height: int, form: str, **colours: Any) -> Any:
        sides = self.turned(width, height)
        frame = self._tone_mapped(frame, sides) if self._is_hdr else frame
        return self._reformatter.reformat(frame, *sides, form, **colours, **_SCALING)

    def _tone_mapped(self, frame: av.VideoFrame, sides: tuple[int, int]) -> Any:
        """Only FFmpeg's filter does it. It comes after scaling, as it is slow."""
        if (key := (frame.width, frame.height, sides)) not in self._graphs:
            self._graphs[key] = graph = av.filter.Graph()
            source = (
                f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:time_base=1/1"
                f":colorspace={int(frame.colorspace)}:range={int(frame.color_range)}"
            )
            graph.link_nodes(
                graph.add("buffer", source),
                graph.add("scale", "{}:{}:flags=area".format(*sides)),
                graph.add("scale", _TO_SDR),
                graph.add("format", "rgb24"),
                graph.add("buffersink"),
            ).configure()
        self._graphs[key].push(frame)
        return self._graphs[key].pull()


def planes_of_rgb(image: np.ndarray, width: int, height: int) -> list[np.ndarray]:
    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")
    return Pictures(frame).planes(frame, width, height)
