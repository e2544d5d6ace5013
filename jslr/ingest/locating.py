"""Finding the file that a manifest names, perhaps without its suffix or its folder."""

import functools
import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from jslr.errors import require, some
from jslr.ingest.finding import CLIP_SUFFIXES, find_clips


def located(folder: Path, names: Sequence[str]) -> list[Path]:
    """Bare names are sought below `folder` only if none of them is beside the manifest."""
    paths = [_beside(folder, name) for name in names]
    root = folder.resolve().parent if folder.resolve().name.lower() == "splits" else folder
    if not any(paths) and not any("/" in name for name in names):
        by_name: dict[str, list[Path]] = {}
        for clip in find_clips(root).clips:
            for name in {clip.name, clip.stem}:
                by_name.setdefault(unicodedata.normalize("NFC", name), []).append(clip)
        paths = [_only(name, by_name.get(unicodedata.normalize("NFC", name), [])) for name in names]
    _stems.cache_clear()
    return [path or folder / name for path, name in zip(paths, names, strict=True)]


def _beside(folder: Path, name: str) -> Path | None:
    """macOS spells accents in file names in another way than editors do."""
    for spelling in dict.fromkeys(
        [name, *(unicodedata.normalize(x, name) for x in ("NFC", "NFD"))]
    ):
        path = folder / spelling
        if os.path.isfile(path):  # noqa: PTH113, which unlike Path's takes any name
            return path
        if match := _only(name, _stems(path.parent).get(path.name, [])):
            return match
    return folder / name if os.path.isdir(folder / name) else None  # noqa: PTH112


@functools.cache
def _stems(folder: Path) -> dict[str, list[Path]]:
    stems: dict[str, list[Path]] = {}
    for path in folder.glob("*") if os.path.isdir(folder) else ():  # noqa: PTH112
        if path.suffix.lower() in CLIP_SUFFIXES:
            stems.setdefault(path.stem, []).append(path)
    return stems


def _only(name: str, matches: list[Path]) -> Path | None:
    require(len(matches) < 2, f"{name} in the manifest could be any of {some(sorted(matches))}.")
    return matches[0] if matches else None
