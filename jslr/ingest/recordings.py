"""A long video or pose file as a stream of the signer's poses."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jslr import console
from jslr.data.records import ClipInfo
from jslr.errors import ClipError, UserError
from jslr.ingest.entries import Entry, check_file
from jslr.ingest.poses.clips import USUAL_REMARK
from jslr.ingest.poses.files import read_long_pose
from jslr.ingest.readers import ClipReader, is_video

PoseFrame = tuple[float, np.ndarray, np.ndarray, tuple[float, float]]  # with its time and size
SIGNER_MEMORY = 5.0  # seconds, after which someone else can become the signer
_PIECE_FRAMES = 2000


def pose_frames(path: Path, reader: ClipReader) -> Iterator[PoseFrame]:
    try:
        if not path.is_dir():
            check_file(path)
        yield from (_of_video if is_video(Entry(path, ClipInfo("", ""))) else _of_poses)(
            path, reader
        )
    except ClipError as error:
        raise UserError(f"{path}: {error}.") from error


def _of_video(path: Path, reader: ClipReader) -> Iterator[PoseFrame]:
    from jslr.ingest.extractors.following import Follower, images
    from jslr.ingest.video import open_video

    with open_video(path) as video:
        follower = Follower(reader.extractor, reader.parts, SIGNER_MEMORY)
        with console.progress(None, "Spotting", "s", total=round(video.stated_seconds)) as bar:
            for time, image in images(
                video, video.all_frames(), reader.extractor, reader.reading.fps
            ):
                person = follower.pose(image, time)
                yield time, person.keypoints, person.scores, (image.shape[1], image.shape[0])
                bar.update(int(time) - bar.n)


def _of_poses(path: Path, reader: ClipReader) -> Iterator[PoseFrame]:
    pieces, told = read_long_pose(path, reader.reading, _PIECE_FRAMES), {USUAL_REMARK}
    for number, piece in enumerate(console.progress(pieces, "Spotting", "pieces")):
        clip = piece()
        if not clip.fps:
            raise ClipError("it does not state its frames a second; give them with --fps")
        for remark in (remark for remark in clip.remarks if remark not in told):
            told.add(remark)
            console.note(f"{path}: {remark}.")
        for at, pose in enumerate(zip(clip.keypoints, clip.scores, strict=True)):
            yield (number * _PIECE_FRAMES + at) / clip.fps, *pose, (clip.width, clip.height)
