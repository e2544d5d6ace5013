"""A video's frames through an extractor, decoded once, to the signer's poses."""

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jslr.errors import ClipError
from jslr.ingest.entries import Span
from jslr.ingest.extractors import Extractor, Person
from jslr.ingest.extractors.signer import Signer
from jslr.ingest.video import Video, open_video, steady_frames
from jslr.pose.clip import PoseClip
from jslr.pose.skeleton import WHOLEBODY_JOINTS

NOBODY = Person(np.zeros(4), np.zeros((WHOLEBODY_JOINTS, 2)), np.zeros(WHOLEBODY_JOINTS))


class Follower:
    """The state of one clip or stream."""

    def __init__(
        self, extractor: Extractor, parts: Sequence[str], memory: float = math.inf
    ) -> None:
        self._tracker, self.signer = extractor.tracker(parts), Signer(memory)

    def people(self, image: np.ndarray, time: float) -> dict[int, Person]:
        return self.signer.numbered(self._tracker(image, time), image.shape[1], time)

    def pose(self, image: np.ndarray, time: float) -> Person:
        """Of whoever seems to be the signer so far."""
        people, number = self.people(image, time), self.signer.number
        return people.get(number, NOBODY) if number is not None else NOBODY


def images(
    video: Video, frames: Iterable[tuple[float, Any]], extractor: Extractor, fps: float | None
) -> Iterator[tuple[float, np.ndarray]]:
    """Every so many frames, so that the rate comes nearest to `fps`."""
    stride = max(1, round(video.usual_fps / (fps or extractor.fps)))
    due = -math.inf
    for time, frame in frames:
        if time >= due or stride == 1:
            due = time + (stride - 0.5) / video.usual_fps
            scale = min(1, extractor.longest_side / max(video.width, video.height))
            size = (max(1, round(scale * side)) for side in (video.width, video.height))
            yield time, video.pictures.rgb(frame, *size)


def extracted(
    path: Path, span: Span, extractor: Extractor, parts: Sequence[str], fps: float | None = None
) -> PoseClip:
    """The signer is chosen from the whole clip, with no image kept."""
    follower, times, people = Follower(extractor, parts), [], []
    with open_video(path) as video:
        frames = ((video.times[-1], frame) for frame in video.frames(span))
        for time, image in images(video, frames, extractor, fps):
            times.append(time)
            people.append(follower.people(image, time))
    if (number := follower.signer.number) is None:
        raise ClipError("nobody is seen in it")
    if follower.signer.has_rival:
        raise ClipError("two people seem to sign in it; crop the video to one")
    order, rate = steady_frames(times)
    poses = [people[at].get(number, NOBODY) for at in order]
    scale = np.array([video.width / image.shape[1], video.height / image.shape[0]])
    keypoints = np.array([pose.keypoints * scale for pose in poses], np.float32)
    scores = np.array([pose.scores for pose in poses], np.float32)
    crowded = max(map(len, people)) > 1
    remarks = ("several people are seen, and the one who signs most was chosen",) * crowded
    return PoseClip(keypoints, scores, video.width, video.height, rate, remarks=remarks)
