"""A clip as a source lists it, before it is read."""

import dataclasses
import math
import re
from pathlib import Path
from typing import Any

from jslr.data.labels import clean_label
from jslr.data.records import ClipInfo
from jslr.errors import ClipError, some

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".flv", ".swf",
                  ".mpg", ".mpeg", ".mts", ".m2ts", ".ts", ".wmv", ".ogv", ".gif")  # fmt: skip
CUT_SLACK = 3  # frames by which a cut file may differ from its range
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclasses.dataclass(frozen=True)
class Span:
    """Part of a file, from its first frame. The end is not included."""

    start: float = 0.0
    end: float = math.inf
    in_frames: bool = False  # else in seconds

    def __bool__(self) -> bool:
        return self.start > 0 or self.end < math.inf

    def is_all_of(self, count: float, fps: float) -> bool:
        """A file that ends too soon for the span, and is as long as it, is already cut."""
        start, end = self._frames(fps)
        return start > CUT_SLACK and abs(end - start - count) <= CUT_SLACK < end - count

    def _frames(self, fps: float) -> tuple[float, float]:
        if not (self.in_frames or fps):
            raise ClipError("its range is in seconds, and its fps is not known")
        return (self.start, self.end) if self.in_frames else (self.start * fps, self.end * fps)

    def frames_of(self, count: int, fps: float) -> slice:
        start, end = (0, count) if self.is_all_of(count, fps) else self._frames(fps)
        if round(start) >= count:
            raise ClipError(f"its range starts at frame {start:.0f}, past the end of the file")
        return slice(round(start), round(min(end, count)))


@dataclasses.dataclass(frozen=True)
class Entry:
    path: Path
    info: ClipInfo
    # Width, height and fps as the source states them. They override a pose file's own.
    camera: dict[str, float] = dataclasses.field(default_factory=dict)
    span: Span = dataclasses.field(default_factory=Span)
    arrays: Any = None  # the clip itself, where it comes from memory and `path` only names it


@dataclasses.dataclass
class Listing:
    """A source's clips, with an account of all else in it."""

    entries: list[Entry] = dataclasses.field(default_factory=list)
    left_out: list[tuple[str, str]] = dataclasses.field(default_factory=list)  # path and reason
    notes: list[str] = dataclasses.field(default_factory=list)

    def account(self) -> list[str]:
        by_reason: dict[str, list[str]] = {}
        for path, reason in self.left_out:
            by_reason.setdefault(reason, []).append(path)
        left_out = (f"Left out, {why}: {some(paths, 3)}." for why, paths in by_reason.items())
        return [*self.notes, *left_out]


def signer_id(value: object) -> str:
    """pandas writes 9 as 9.0 in a column with gaps."""
    return re.sub(r"^(\d+)[.,]0+$", r"\1", clean_label("" if value is None else str(value)))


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
