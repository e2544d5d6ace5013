"""Clips extracted from video, kept until their dataset is written.

An interrupted `prepare` carries on from here, and the jobs of an array each fill a share.
"""

import shutil
from pathlib import Path

import numpy as np

from jslr import storage
from jslr.data.records import CAMERA, Clip, digest
from jslr.ingest.entries import Entry, check_file
from jslr.ingest.readers import ClipReader, is_video
from jslr.pose.clip import PoseClip
from jslr.video.clip import FrameClip


class ExtractionCache:
    def __init__(self, reader: ClipReader, out: Path) -> None:
        self._reader = reader
        self._folder = out.resolve().with_name(f".{out.resolve().name}.extracted")

    def __call__(self, entry: Entry) -> Clip:
        if not is_video(entry):
            return self._reader(entry)
        check_file(entry.path)
        stat = entry.path.stat()
        key = entry.info.id, stat.st_size, stat.st_mtime_ns, entry.span, self._reader.origin
        path = self._folder / f"{digest(ascii(key).encode())}.npz"
        if path.exists():
            return _load(path)
        clip = self._reader(entry)
        _save(path, clip)
        return clip

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)


def _save(path: Path, clip: Clip) -> None:
    arrays = dict(vars(clip))
    if isinstance(clip, FrameClip):
        arrays["jpegs"] = np.frombuffer(b"".join(clip.jpegs), np.uint8)
        arrays["ends"] = np.cumsum([len(jpeg) for jpeg in clip.jpegs])
    with storage.replacing(path) as file:
        np.savez(file, **arrays)


def _load(path: Path) -> Clip:
    with np.load(path) as arrays:
        camera = [arrays[name].item() for name in CAMERA]
        if "jpegs" not in arrays:
            return PoseClip(arrays["keypoints"], arrays["scores"], *camera)
        jpegs = np.split(arrays["jpegs"], arrays["ends"][:-1])
        return FrameClip([jpeg.tobytes() for jpeg in jpegs], *camera)
