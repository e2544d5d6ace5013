"""A clip as a source lists it, before it is read."""

import dataclasses
from pathlib import Path

from jslr.data.records import ClipInfo

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclasses.dataclass(frozen=True)
class Entry:
    path: Path
    info: ClipInfo
    # Width, height and fps as the source states them. They override the file's own.
    camera: dict[str, float] = dataclasses.field(default_factory=dict)
