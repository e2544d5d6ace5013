"""Clips extracted from video, kept until their dataset is written.

An interrupted `prepare` carries on from here, and the jobs of an array each fill a share.
"""

import contextlib
import shutil
from pathlib import Path

from jslr import storage
from jslr.data.records import Clip, digest, packed, unpacked
from jslr.errors import UserError, explained
from jslr.ingest.entries import Entry, check_file
from jslr.ingest.readers import ClipReader, is_video


class ExtractionCache:
    def __init__(self, reader: ClipReader, out: Path) -> None:
        self._reader = reader
        self._folder = out.resolve().with_name(f".{out.resolve().name}.extracted")

    def __call__(self, entry: Entry) -> Clip:
        if not is_video(entry):
            return self._reader(entry)
        check_file(entry.path)
        stat = entry.path.stat()
        key = (
            entry.info.id,
            stat.st_size,
            stat.st_mtime_ns,
            entry.span,
            self._reader.origin,
            self._reader.reading.fps,
        )
        path = self._folder / f"{digest(ascii(key).encode())}.npz"
        with contextlib.suppress(UserError), explained("It is absent or damaged"):
            return unpacked(path.read_bytes())
        clip = self._reader(entry)
        with storage.replacing(path) as file:
            file.write(packed(clip))
        return clip

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
