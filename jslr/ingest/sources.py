"""Telling the kinds of collection apart."""

from pathlib import Path

from jslr.errors import require
from jslr.ingest.entries import Entry
from jslr.ingest.folders import read_folders
from jslr.ingest.lsa64 import read_lsa64
from jslr.ingest.manifest import read_manifest
from jslr.ingest.wlasl import read_wlasl


def list_clips(source: Path, subset: int | None = None, by_signer: bool = False) -> list[Entry]:
    require(source.exists(), f"{source} does not exist.")
    if source.is_dir():
        lists = [*source.glob("manifest.csv"), *sorted(source.glob("WLASL*.json"), reverse=True)]
        source = lists[0] if lists else source
    is_wlasl = source.is_file() and source.suffix.lower() == ".json"
    lsa64 = read_lsa64(source, by_signer) if source.is_dir() else []
    require(is_wlasl or not subset, "--subset applies to a WLASL index only.")
    require(lsa64 or not by_signer, "--split-by applies to an LSA64 folder only.")
    if source.is_file():
        entries = read_wlasl(source, subset) if is_wlasl else read_manifest(source)
    else:
        entries = lsa64 or read_folders(source)
    require(
        entries,
        f"{source} lists no clips. Give a manifest CSV, a folder per sign with videos or pose "
        "files in it, a WLASL index or an LSA64 folder.",
    )
    return entries
