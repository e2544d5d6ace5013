"""From a listed file to a clip of the wanted modality."""

import collections
import concurrent.futures
import dataclasses
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from jslr.cores import usable_cores
from jslr.data.dataset import Origin
from jslr.data.records import Clip
from jslr.errors import ClipError, UserError
from jslr.ingest.entries import Entry, check_file
from jslr.ingest.extractors import Extractor
from jslr.ingest.poses.clips import USUAL_REMARK
from jslr.ingest.poses.files import POSE_SUFFIXES, given_pose, read_pose
from jslr.ingest.reading import Reading
from jslr.pose.clip import PoseClip
from jslr.pose.normalise import PARTS
from jslr.video.clip import FrameClip, encode_centre

T = TypeVar("T")


def is_video(entry: Entry) -> bool:
    is_pose = entry.arrays is not None or entry.path.suffix.lower() in POSE_SUFFIXES
    return not (is_pose or os.path.isdir(entry.path))  # noqa: PTH112, as Path's raises for some names


class ClipReader:
    def __init__(self, origin: Origin, reading: Reading, parts: Sequence[str] = PARTS) -> None:
        """`parts` are those of the skeleton that are wanted from a video."""
        self.parts = parts
        self.origin, self.reading, self._choice = origin, reading, reading.choice
        self.extractors: set[str] = set()  # of the poses read so far; "" where a file does not tell
        self._remarks: dict[str, list[str]] = collections.defaultdict(list)  # each with its clips
        self._told = {USUAL_REMARK}
        self._extractor: Extractor | UserError | None = None
        self._loading = threading.Lock()

    @classmethod
    def of(cls, entries: Iterable[Entry], origin: Origin, reading: Reading) -> "ClipReader":
        """For a dataset of these entries, whose origin names the extractor if it will run."""
        videos = (is_video(entry) and os.path.exists(entry.path) for entry in entries)  # noqa: PTH110
        identity = reading.choice.identity if origin.modality == "pose" and any(videos) else ""
        return cls(dataclasses.replace(origin, extractor=identity), reading)

    def account(self, once: bool = False) -> list[str]:
        """What was assumed or mended since the last call. With `once`, only what is news."""
        remarks, self._remarks = self._remarks, collections.defaultdict(list)
        lines = [
            f"{f'{len(names)} clips, such as ' * (len(names) > 1)}{min(names)}: {remark}."
            for remark, names in remarks.items()
            if not (once and remark in self._told)
        ]
        self._told |= remarks.keys()
        return lines

    def __call__(self, entry: Entry) -> Clip:
        if entry.arrays is None and not os.path.isdir(entry.path):  # noqa: PTH112
            check_file(entry.path)
        if self.origin.modality == "frames":
            return self._frames(entry) if entry.arrays is None else self._given_frames(entry.arrays)
        clip = self._extracted(entry) if is_video(entry) else self._pose(entry)
        for remark in clip.remarks:
            self._remarks[remark].append(entry.info.id)
        return clip

    def _pose(self, entry: Entry) -> PoseClip:
        if entry.arrays is None:
            clip = read_pose(entry.path, entry.camera, self.reading, entry.span)
        else:
            clip = given_pose(entry.arrays, self.reading)
        self.extractors.add(clip.mapped_from)
        return clip

    def _extracted(self, entry: Entry) -> PoseClip:
        from jslr.ingest.extractors.following import extracted  # pose files are spared PyAV
        from jslr.ingest.video import open_video

        if self._extractor is None:
            with open_video(entry.path):  # no model is fetched for the sake of a broken file
                pass
        self.extractors.add(self._choice.identity)
        return extracted(entry.path, entry.span, self.extractor, self.parts, self.reading.fps)

    @property
    def extractor(self) -> Extractor:
        with self._loading:
            if self._extractor is None:
                try:
                    self._extractor = self._choice.load()
                except UserError as error:  # the other threads need not try again
                    self._extractor = error
        if isinstance(self._extractor, UserError):
            raise self._extractor
        return self._extractor

    def _given_frames(self, images: Any) -> FrameClip:
        from jslr.ingest.pictures import planes_of_rgb

        shape: tuple[int, ...] = getattr(images, "shape", ())
        if len(shape) != 4 or shape[3] != 3 or not all(shape) or images.dtype != np.uint8:
            raise ClipError("frames must be a uint8 array of shape (frames, height, width, 3)")
        sides = self._fitted(shape[2], shape[1])
        return FrameClip([encode_centre(planes_of_rgb(image, *sides)) for image in images])

    def _fitted(self, *sides: int) -> list[int]:
        """The even width and height to scale a frame to, before its centre is cut out."""
        size, crop = self.origin.size, self.origin.fit == "crop"
        return [2 * round(side * size / min(sides) / 2) if crop else size for side in sides]

    def _frames(self, entry: Entry) -> FrameClip:
        from jslr.ingest.video import open_video, steady_frames

        if not is_video(entry):
            raise ClipError("it is a pose file, and frames need a video")
        with open_video(entry.path) as video:
            jpegs = [
                encode_centre(
                    video.pictures.planes(frame, *self._fitted(video.width, video.height))
                )
                for frame in video.frames(entry.span)
            ]
        order, fps = steady_frames(video.times)
        return FrameClip([jpegs[at] for at in order], video.width, video.height, fps)


def attempts(
    read: Callable[[Entry], T], entries: Iterable[Entry], workers: int | None = None
) -> Iterator[tuple[Entry, T | ClipError]]:
    """Each entry with its result or its fault, in order. Threads read videos a few ahead."""

    def attempt(entry: Entry) -> T | ClipError:
        try:
            return read(entry)
        except ClipError as error:
            return error

    workers = workers or min(usable_cores(), 32)
    pending: collections.deque[tuple[Entry, Any]] = collections.deque()

    def oldest() -> tuple[Entry, T | ClipError]:
        entry, future = pending.popleft()
        return entry, future.result() if future else attempt(entry)

    pool = concurrent.futures.ThreadPoolExecutor(workers)
    try:
        for entry in entries:
            # Reading a pose file holds the interpreter, so a thread would only slow it.
            pending.append((entry, pool.submit(attempt, entry) if is_video(entry) else None))
            if len(pending) > 8 * workers:
                yield oldest()
        while pending:
            yield oldest()
    finally:
        pool.shutdown(cancel_futures=True)
