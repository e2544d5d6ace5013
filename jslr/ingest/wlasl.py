"""A WLASL index beside its videos or pose files."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from jslr.data.labels import clean_label
from jslr.data.records import ClipInfo
from jslr.errors import ClipError, UserError
from jslr.ingest.entries import SPLIT_NAMES, VIDEO_SUFFIXES, Entry, Span
from jslr.ingest.folders import clip_files

_FPS = 25  # the index counts frames from 1 at this rate, whatever a file's own
_SLACK = 3 / _FPS
_EVIDENCE = 3  # clips that show a whole folder to be cut already


def read_wlasl(index: Path, subset: int | None = None) -> list[Entry]:
    """`subset` keeps the first glosses, as WLASL-100 does."""
    # A copy may hold a clip twice: `videos` has the authors' cut ones, `raw_videos` the rest.
    found = sorted(clip_files(index.parent), key=lambda path: path.parent.name == "videos")
    files = {path.stem: path for path in found}
    try:
        glosses = json.loads(index.read_bytes())[:subset]
        entries = [
            _entry(gloss["gloss"], instance, files, index.parent)
            for gloss in glosses
            for instance in gloss["instances"]
        ]
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{index} is no WLASL index ({type(error).__name__}: {error}).") from error
    return _without_second_cuts(entries)


def _entry(gloss: str, instance: dict[str, Any], files: dict[str, Path], root: Path) -> Entry:
    name = str(instance["video_id"]).zfill(5)
    path = files.get(name, root / "videos" / f"{Path(name).name}.mp4")
    first, last = instance.get("frame_start", 1), instance.get("frame_end", -1)
    span = Span(max(first - 1, 0) / _FPS, last / _FPS if last > 0 else Span().end)
    signer, source = (str(instance.get(key, "")) for key in ("signer_id", "source"))
    split = SPLIT_NAMES[instance["split"]]
    info = ClipInfo(path.relative_to(root).as_posix(), clean_label(gloss), split, signer, source)
    return Entry(path, info, span=span)


def _is_cut(entry: Entry) -> bool | None:
    """Whether the file is as long as its span alone; None where that cannot be told."""
    from jslr.ingest.video import open_video

    span = entry.span
    if not span.start or span.end == Span().end or entry.path.suffix.lower() not in VIDEO_SUFFIXES:
        return None
    try:
        with open_video(entry.path) as video:
            lengths = video.stated_seconds, video.stated_frames / _FPS
    except ClipError:
        return None
    # Some scripts cut by frame numbers and keep the file's rate, so the count may match instead.
    misfit = min(abs(length - (span.end - span.start)) for length in lengths)
    return misfit <= _SLACK and misfit < span.end - lengths[0]


def _without_second_cuts(entries: list[Entry]) -> list[Entry]:
    verdicts = list(map(_is_cut, entries))
    by_folder: dict[Path, list[bool]] = {}
    for entry, verdict in zip(entries, verdicts, strict=True):
        if verdict is not None:
            by_folder.setdefault(entry.path.parent, []).append(verdict)
    # A span without an end says nothing of its file's length, so the neighbours decide.
    cut_folders = {
        folder for folder, cut in by_folder.items() if len(cut) >= _EVIDENCE and all(cut)
    }
    return [
        dataclasses.replace(entry, span=Span())
        if verdict or entry.path.parent in cut_folders
        else entry
        for entry, verdict in zip(entries, verdicts, strict=True)
    ]
