"""Decoding video with PyAV, a frame at a time."""

import contextlib
import heapq
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import av
import numpy as np

from jslr.errors import ClipError
from jslr.ingest.entries import Span, check_file
from jslr.ingest.pictures import Pictures
from jslr.pose.clip import MAX_FRAMES

MAX_SECONDS = 120
MAX_PIXELS = 4096 * 3072
# Playlists and the like are left out, since they make FFmpeg open other files and URLs.
_OPTIONS = {
    "format_whitelist": "mov,matroska,avi,flv,swf,mpeg,mpegts,asf,ogg,gif",
    "protocol_whitelist": "file",
}
_ROUNDING = 1e-3  # seconds
_USUAL_FPS = 25.0


class Video:
    """An open video file. `width` and `height` are as shown, known once a frame is decoded."""

    pictures: Pictures

    def __init__(self, container: Any, path: Path) -> None:
        if not container.streams.video or container.streams.video[0].codec_context is None:
            raise ClipError("it holds no video that can be decoded")
        self._container, self._stream = container, container.streams.video[0]
        self._path = path
        self.width = self.height = 0
        self.times: list[float] = []
        _check_pixels(self._stream.codec_context)

    @property
    def stated_seconds(self) -> float:
        """By the header, which may overstate it; 0 if it says nothing."""
        if self._stream.duration:
            return float(self._stream.duration * self._stream.time_base)
        return (self._container.duration or 0) / av.time_base

    @property
    def usual_fps(self) -> float:
        # With a variable rate, FFmpeg may guess the clock's rate, far above the frames'.
        rates = self._stream.guessed_rate, self._stream.average_rate
        return float(min(filter(None, rates), default=_USUAL_FPS))

    @property
    def stated_frames(self) -> int:
        return self._stream.frames

    def frames(self, span: Span) -> Iterator[av.VideoFrame]:
        span = self._in_seconds(span)
        if min(span.end, self.stated_seconds) - span.start > MAX_SECONDS:
            raise _too_long()
        self.times = []
        for time, frame in self._timed_frames(span.start):
            if time >= span.end - _ROUNDING:
                break
            if time < span.start - _ROUNDING:
                continue
            if time - span.start > MAX_SECONDS or len(self.times) == MAX_FRAMES:
                raise _too_long()
            self._take(frame)
            self.times.append(time)
            yield frame
        if not self.times:
            past_end = f"it starts at {span.start:.2f} s, past the end of the video"
            raise ClipError(past_end if span.start else "it holds no frame")

    def all_frames(self) -> Iterator[tuple[float, av.VideoFrame]]:
        """With their times, however long the video is."""
        self._stream.thread_type = "AUTO"
        for time, frame in self._timed_frames(0):
            self._take(frame)
            yield time, frame

    def _take(self, frame: av.VideoFrame) -> None:
        _check_pixels(frame)
        if not self.width:
            self.pictures = Pictures(frame)
            sides = round(frame.width * (self._stream.sample_aspect_ratio or 1)), frame.height
            self.width, self.height = self.pictures.turned(*sides)

    def _in_seconds(self, span: Span) -> Span:
        """The packets' times say when each frame is shown, with nothing decoded."""
        fps = self.usual_fps
        if not span.in_frames:
            return Span() if span.is_all_of(self.stated_seconds * fps, fps) else span
        with open_video(self._path) as again:
            packets = again._container.demux(again._stream)
            ticks = sorted(
                (x.dts or 0) if x.pts is None else x.pts
                for x in packets
                if x.size and not x.is_discard
            )
        chosen = span.frames_of(len(ticks), fps)
        times = [*(float((x - ticks[0]) * self._stream.time_base) for x in ticks), math.inf]
        return Span(times[chosen.start or 0], times[chosen.stop])

    def _timed_frames(self, start: float) -> Iterator[tuple[float, av.VideoFrame]]:
        stream, tick = self._stream, float(self._stream.time_base)
        origin, period = stream.start_time, 1 / self.usual_fps
        if start > 1 and origin is not None:
            try:
                self._container.seek(origin + int(min(start - 1, 1e6) / tick), stream=stream)
            except av.FFmpegError:  # a failed seek may have moved, so the file is opened anew
                with open_video(self._path) as again:
                    yield from again._timed_frames(0)
                return
        time, reached = -period, 0.0
        # AVI stores no times, so frames that are decoded out of order carry each other's.
        waiting: list[int] | None = [] if self._container.format.name == "avi" else None
        for packet in self._container.demux():
            if packet.is_corrupt:
                raise ClipError("the video is cut off or damaged")
            if packet.pts is not None:
                reached = max(
                    reached, float((packet.pts + (packet.duration or 0)) * packet.time_base)
                )
            if packet.stream.index != stream.index:
                continue
            if waiting is not None and packet.dts is not None:
                heapq.heappush(waiting, packet.dts)
            for frame in packet.decode():
                pts = heapq.heappop(waiting) if waiting else frame.pts
                origin = pts if origin is None else origin
                stated = time if pts is None else (pts - origin) * tick
                # Some programs give every frame the same time.
                time = stated if stated > time + _ROUNDING else time + period
                yield time, frame
        self._check_whole(reached)

    def _check_whole(self, reached: float) -> None:
        """A cut file may decode cleanly, and a frame count may lie; an index does not."""
        index = self._stream.index_entries
        indexed_bytes = index[-1].pos + index[-1].size if len(index) else 0
        # Matroska keeps its index at the end, but states its duration exactly.
        ends_early = (
            "matroska" in self._container.format.name and reached < 0.9 * self.stated_seconds - 0.1
        )
        if indexed_bytes > self._path.stat().st_size or ends_early:
            raise ClipError("the video is cut off")


@contextlib.contextmanager
def open_video(path: Path) -> Iterator[Video]:
    check_file(path)
    try:
        with av.open(
            f"file:{path.resolve()}", container_options=_OPTIONS, metadata_errors="ignore"
        ) as container:
            yield Video(container, path)
    except av.FFmpegError as error:
        with path.open("rb") as file:
            is_page = file.read(200).lstrip().startswith(b"<")
        cause = "a web page, not a video" if is_page else f"no video, or cut off ({error.strerror})"
        raise ClipError(f"it is {cause}") from error


def steady_frames(times: Sequence[float]) -> tuple[np.ndarray, float]:
    """The frame on show at each tick of a constant rate, and that rate."""
    steps = np.diff(times)
    if not steps.any():
        return np.arange(len(times)), 0.0
    period = float(np.median(steps[steps > 0]))
    if np.abs(steps - period).max() < period / 2:
        return np.arange(len(times)), 1 / float(steps.mean())
    period = max(period, (times[-1] - times[0]) / (MAX_FRAMES - 1))
    ticks = np.arange(times[0] + period / 2, times[-1] + period, period)
    return np.searchsorted(times, ticks) - 1, 1 / period


def _check_pixels(picture: Any) -> None:
    if picture.width * picture.height > MAX_PIXELS:
        raise ClipError(
            f"at {picture.width} x {picture.height} it is larger than 4K; scale it down"
        )


def _too_long() -> ClipError:
    return ClipError(
        f"it is longer than {MAX_SECONDS} seconds; cut it to one sign, or use `jslr spot`"
    )
