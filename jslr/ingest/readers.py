"""From a listed file to a clip of the wanted modality."""

import collections
import concurrent.futures
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from jslr.data.dataset import Origin
from jslr.data.records import Clip
from jslr.errors import ClipError
from jslr.ingest.entries import Entry, check_file
from jslr.ingest.extractors import ExtractorChoice
from jslr.ingest.pose_files import POSE_SUFFIXES, read_pose
from jslr.ingest.video import open_video, steady_frames
from jslr.video.clip import FrameClip, encode_centre

T = TypeVar("T")


def is_video(entry: Entry) -> bool:
    return entry.path.suffix.lower() not in POSE_SUFFIXES


class ClipReader:
    def __init__(self, origin: Origin, choice: ExtractorChoice) -> None:
        self.origin, self._choice = origin, choice
        self._extractor: Any = None
        self._loading = threading.Lock()

    def __call__(self, entry: Entry) -> Clip:
        check_file(entry.path)
        if self.origin.modality == "frames":
            return self._frames(entry)
        if not is_video(entry):
            return read_pose(entry.path, entry.camera)
        with open_video(entry.path):  # no model is fetched for the sake of a broken file
            pass
        with self._loading:
            if self._extractor is None:
                from jslr.ingest.rtm import PoseExtractor

                self._extractor = PoseExtractor(self._choice)
        return self._extractor(entry.path, entry.span)

    def _frames(self, entry: Entry) -> FrameClip:
        if not is_video(entry):
            raise ClipError("it is a pose file, and frames need a video")
        size, crop, jpegs = self.origin.size, self.origin.fit == "crop", []
        with open_video(entry.path) as video:
            for frame in video.frames(entry.span):
                sides = video.width, video.height
                scale = size / min(sides) / 2
                fitted = [2 * round(side * scale) if crop else size for side in sides]
                jpegs.append(encode_centre(video.upright_planes(frame, *fitted)))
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

    workers = workers or min(os.cpu_count() or 1, 32)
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
