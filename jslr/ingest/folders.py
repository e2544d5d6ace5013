"""Collections laid out as a folder per sign, alone or inside a folder per split."""

from collections.abc import Iterator
from pathlib import Path

from jslr.data.labels import clean_label
from jslr.data.records import ClipInfo
from jslr.ingest.entries import SPLIT_NAMES, VIDEO_SUFFIXES, Entry, as_text
from jslr.ingest.pose_files import POSE_SUFFIXES

CLIP_SUFFIXES = POSE_SUFFIXES + VIDEO_SUFFIXES


def _is_junk(path: Path) -> bool:
    return path.name.startswith(".") or path.name == "__MACOSX"


def _subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_dir() and not _is_junk(path))


def clip_files(folder: Path) -> Iterator[Path]:
    """Every clip in or below `folder`, sorted."""
    for path in sorted(folder.rglob("*")):
        hidden = any(_is_junk(Path(part)) for part in path.relative_to(folder).parts)
        if path.suffix.lower() in CLIP_SUFFIXES and not hidden and not path.is_dir():
            yield path


def read_folders(root: Path) -> list[Entry]:
    tops = _subfolders(root)
    by_split = all(top.name.lower() in SPLIT_NAMES and _subfolders(top) for top in tops)
    splits = (
        [(SPLIT_NAMES[top.name.lower()], top) for top in tops] if by_split else [("train", root)]
    )
    return [
        Entry(
            path,
            ClipInfo(
                as_text(path.relative_to(root).as_posix()), clean_label(as_text(sign.name)), split
            ),
        )
        for split, folder in splits
        for sign in _subfolders(folder)
        for path in clip_files(sign)
    ]
