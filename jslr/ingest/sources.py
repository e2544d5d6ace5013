"""Telling the kinds of collection apart."""

import collections
import contextlib
import dataclasses
import json
import os
import re
from pathlib import Path

from jslr import spreadsheet
from jslr.data.dataset import INDEX_FILE
from jslr.data.records import digest
from jslr.errors import UserError, explained, require, some
from jslr.ingest.entries import SPLIT_NAMES, Listing, as_text
from jslr.ingest.finding import find_clips, is_clip_file, is_junk
from jslr.ingest.folders import read_folders
from jslr.ingest.lsa64 import read_lsa64
from jslr.ingest.manifest import read_manifest, read_records
from jslr.ingest.reading import Reading
from jslr.ingest.wlasl import read_wlasl

_TABLE = re.compile(rf"(annotations|(?:.*[_-])?({'|'.join(SPLIT_NAMES)}))\.(csv|tsv|json)")
_HELD_OUT = {"test": 0.2, "val": 0.1}  # shares of the clips, in a split by signer


def list_clips(
    source: Path, reading: Reading | None = None, subset: int | None = None, by_signer: bool = False
) -> Listing:
    reading = reading or Reading()
    require(source.exists(), f"{source} does not exist.")
    require(
        not (source / INDEX_FILE).exists(), f"{source} is a dataset. Give the clips it came from."
    )
    if source.is_dir() and not reading.label:
        lists = [*source.glob("manifest.csv"), *sorted(source.glob("WLASL*.json"), reverse=True)]
        source = lists[0] if lists else source
    if source.is_file() and not is_clip_file(source):
        require(not reading.label, f"--label is for a clip or a folder, and {source} is neither.")
        listing = _listed(source, reading, subset)
    else:
        require(not subset, "--subset applies to a WLASL index only.")
        listing = _tables_in(source, reading) or _found(source, reading, by_signer)
    require(
        listing.entries,
        f"{source} lists no clips. Give a manifest CSV, a folder per sign with videos or pose "
        "files in it, a WLASL index or an LSA64 folder.",
    )
    if by_signer and listing.entries[0].info.source != "lsa64":
        _split_by_signer(listing)
    return listing


def _listed(path: Path, reading: Reading, subset: int | None, split: str = "") -> Listing:
    if path.suffix.lower() == ".json":
        with explained(f"{path} is no WLASL index or list of clips"):
            records = json.loads("".join(spreadsheet.read_lines(path)))
            if "instances" in records[0]:
                return read_wlasl(path, records, subset)
        listing = read_records(path, records, reading.columns, split or "train")
    else:
        listing = read_manifest(path, reading.columns, split or "train")
    require(not subset, "--subset applies to a WLASL index only.")
    return listing if split else _with_unlisted(listing, path.parent)


def _tables_in(folder: Path, reading: Reading) -> Listing | None:
    """As train.csv and test.csv, or annotations.csv, where they name clips that are there."""
    whole = Listing()
    for path in [] if reading.label else sorted([*folder.glob("*.*"), *folder.glob("splits/*.*")]):
        if name := _TABLE.fullmatch(path.name.lower()):
            try:
                part = _listed(path, reading, None, SPLIT_NAMES[name[2] or "train"])
            except UserError as error:
                require("needs a header" in str(error) or path.suffix == ".json", str(error))
                continue
            if any(entry.path.exists() for entry in part.entries) or whole.entries:
                whole.entries += part.entries
                whole.notes += [f"{path.name} lists {len(part.entries)} clips.", *part.notes]
    return _with_unlisted(whole, folder) if whole.entries else None


def _with_unlisted(listing: Listing, root: Path) -> Listing:
    """With the clips that lie beside the listed ones."""
    used = {entry.path for entry in listing.entries}
    for folder in sorted({path.parent for path in used}):
        with contextlib.suppress(OSError, ValueError):
            for path in sorted(set(folder.iterdir()) - used):
                if is_clip_file(path) and not is_junk(path.name):
                    name = as_text(os.path.relpath(path, root))
                    listing.left_out.append((name, "as the manifest does not list it"))
    return listing


def _found(source: Path, reading: Reading, by_signer: bool) -> Listing:
    clips, others = find_clips(source)
    require(
        reading.label or clips != [source],
        f"{source} is one clip. Name its sign with --label, as in --label hello.",
    )
    listing = None if reading.label else read_lsa64(source, clips, by_signer)
    listing = listing or (read_folders(source, clips, reading) if clips else Listing())
    for path in others:
        reason = "a link in a loop, or unreadable" if path.is_dir() else "no video or pose file"
        listing.left_out.append((as_text(str(path.relative_to(source))), f"as it is {reason}"))
    return listing


def _split_by_signer(listing: Listing) -> None:
    """The same signers are held out each time, however the clips are ordered."""
    counts = collections.Counter(entry.info.signer for entry in listing.entries)
    require(
        "" not in counts and len(counts) > 1,
        "--split-by signer needs two signers or more, and a signer for every clip, as in a "
        "manifest's signer column.",
    )
    left, splits = sorted(counts, key=lambda name: digest(ascii(name).encode())), dict[str, str]()
    for split, share in _HELD_OUT.items():
        room, chosen = share * counts.total(), list[str]()
        for signer in left:
            if counts[signer] <= room:
                room -= counts[signer]
                chosen.append(signer)
        chosen = (chosen or [min(left, key=counts.__getitem__)])[: len(left) - 1]
        left = [signer for signer in left if signer not in chosen]
        splits |= dict.fromkeys(chosen, split)
        listing.notes += [f"The {split} signers are {some(sorted(chosen), 12)}."] * bool(chosen)
    listing.entries = [
        dataclasses.replace(
            entry,
            info=dataclasses.replace(entry.info, split=splits.get(entry.info.signer, "train")),
        )
        for entry in listing.entries
    ]
