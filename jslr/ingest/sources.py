"""Telling the kinds of collection apart."""

from pathlib import Path

from jslr.errors import require
from jslr.ingest.entries import Entry
from jslr.ingest.folders import CLIP_SUFFIXES, read_folders
from jslr.ingest.manifest import read_manifest


def list_clips(source: Path) -> list[Entry]:
    require(source.exists(), f"{source} does not exist.")
    if source.is_file():
        return read_manifest(source)
    if (source / "manifest.csv").is_file():
        return read_manifest(source / "manifest.csv")
    entries = read_folders(source)
    require(
        entries,
        f"{source} holds no manifest.csv and no folder per sign with clips "
        f"({', '.join(CLIP_SUFFIXES)}).",
    )
    return entries
