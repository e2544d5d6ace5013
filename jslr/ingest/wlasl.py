"""A WLASL index beside its videos or pose files."""

import re
from pathlib import Path
from typing import Any

from jslr.data.labels import clean_label
from jslr.data.records import ClipInfo
from jslr.errors import ClipError, explained, require
from jslr.ingest.entries import (
    CUT_SLACK,
    SPLIT_NAMES,
    VIDEO_SUFFIXES,
    Entry,
    Listing,
    Span,
    as_text,
    signer_id,
)
from jslr.ingest.finding import find_clips

_FPS = 25  # the index counts frames from 1 at this rate, whatever a file's own


def read_wlasl(index: Path, glosses: list[Any], subset: int | None = None) -> Listing:
    """`subset` keeps the first glosses, as WLASL-100 does."""
    # A copy may hold a clip twice: `videos` has the authors' cut ones, `raw_videos` the rest.
    found = sorted(find_clips(index.parent).clips, key=lambda path: path.parent.name == "videos")
    files, listing = {path.stem: path for path in found}, Listing()
    for number, gloss in enumerate(glosses[:subset], 1):
        with explained(f"{index} is no WLASL index, or its gloss {number} is damaged"):
            label, instances = clean_label(gloss["gloss"]), list(gloss["instances"])
            require(label, f"{index}: gloss {number} has no name.")
        for at, instance in enumerate(instances, 1):
            name = instance.get("video_id", at) if isinstance(instance, dict) else at
            with explained(f"{index}: the entry {name} of {label!r} is damaged"):
                listing.entries.append(_entry(label, instance, files, index.parent))
    used = {entry.path for entry in listing.entries}
    unused = (as_text(str(path.relative_to(index.parent))) for path in found if path not in used)
    listing.left_out = [(name, "as no entry of the index uses it") for name in unused]
    return listing


def _entry(label: str, instance: dict[str, Any], files: dict[str, Path], root: Path) -> Entry:
    name = signer_id(instance["video_id"]).zfill(5)
    # The authors' download script names a YouTube video by its id, and does not cut it.
    youtube = re.search(r"(?:[?&]v=|youtu\.be/)([\w-]{11})", str(instance.get("url")))
    whole = None if name in files or not youtube else files.get(youtube[1])
    path = whole or files.get(name, root / "videos" / f"{Path(name).name}.mp4")
    first, last = float(instance.get("frame_start", 1)), float(instance.get("frame_end", -1))
    span = Span(max(first - 1, 0) / _FPS, last / _FPS if last > 0 else Span().end)
    if path.suffix.lower() not in VIDEO_SUFFIXES or (not whole and _is_cut(path, span)):
        span = Span()
    if (split := str(instance["split"]).strip().lower()) not in SPLIT_NAMES:
        raise ValueError(f"its split is {split!r}, not train, val or test")
    signer, source = (signer_id(instance.get(key)) for key in ("signer_id", "source"))
    clip = path.relative_to(root).as_posix() + f"#{name}" * bool(whole)
    return Entry(
        path, ClipInfo(as_text(clip), label, SPLIT_NAMES[split], signer, source), span=span
    )


def _is_cut(path: Path, span: Span) -> bool:
    """Whether the file is as long as its span alone. The authors copy an open-ended one whole."""
    from jslr.ingest.video import open_video

    if not span.start or span.end == Span().end:
        return False
    try:
        with open_video(path) as video:
            lengths = video.stated_seconds, video.stated_frames / _FPS
    except ClipError:
        return False
    # Some scripts cut by frame numbers and keep the file's rate, so the count may match instead.
    misfit = min(abs(length - (span.end - span.start)) for length in lengths)
    return misfit <= CUT_SLACK / _FPS and misfit < span.end - lengths[0]
