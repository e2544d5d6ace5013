"""A clip as a source lists it, before it is read."""

import dataclasses
from pathlib import Path
from typing import Any

from jslr.data.records import ClipInfo
from jslr.errors import ClipError

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".flv", ".swf",
                  ".mpg", ".mpeg", ".mts", ".wmv", ".ogv", ".gif")  # fmt: skip
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclasses.dataclass(frozen=True)
class Span:
    """Part of a video, in seconds from its first frame."""

    start: float = 0.0
    end: float = float("inf")


@dataclasses.dataclass(frozen=True)
class Entry:
    path: Path
    info: ClipInfo
    # Width, height and fps as the source states them. They override a pose file's own.
    camera: dict[str, float] = dataclasses.field(default_factory=dict)
    span: Span = dataclasses.field(default_factory=Span)
    arrays: Any = None  # the clip itself, where it comes from memory and `path` only names it


def as_text(name: str) -> str:
    """A file name may hold bytes that are not text."""
    return name.encode(errors="backslashreplace").decode()


def check_file(path: Path) -> None:
    try:
        if not path.is_file():
            raise ClipError("it is a folder, not a file" if path.is_dir() else "the file is absent")
        if not path.stat().st_size:
            raise ClipError("the file is empty")
    except OSError as error:
        raise ClipError(f"it cannot be opened: {error.strerror}") from error
