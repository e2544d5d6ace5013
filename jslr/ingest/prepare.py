"""`jslr prepare`: read every listed clip, and write those that are usable as a dataset."""

import collections
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from jslr import console
from jslr.data import shards
from jslr.data.dataset import SPLITS, Origin
from jslr.data.labels import label_key
from jslr.data.records import ClipInfo, Content, pose_content
from jslr.errors import ClipError, UserError
from jslr.ingest.entries import Entry
from jslr.ingest.pose_files import read_pose
from jslr.spreadsheet import write_csv


def prepare(entries: Sequence[Entry], out: Path, overwrite: bool = False) -> str:
    """Returns a summary for the user."""
    skipped: list[tuple[str, str, str]] = []

    def usable() -> Iterator[tuple[ClipInfo, Content]]:
        for entry in console.progress(entries, "Preparing", "clips"):
            try:
                yield entry.info, _read(entry)
            except ClipError as error:
                skipped.append((entry.info.id, entry.info.label, str(error)))
        if len(skipped) == len(entries):
            path, _, reason = skipped[0]
            raise UserError(f"None of the {len(entries)} clips is usable. {path}: {reason}.")

    with shards.staging(out, overwrite) as folder:
        rows = shards.write_dataset(folder, usable(), Origin())
        twins = _twins(rows)
        if skipped:
            write_csv(folder / "skipped.csv", ("path", "label", "reason"), skipped)
        if twins:
            write_csv(folder / "twins.csv", ("recording", "path", "label", "split"), twins)

    sizes = collections.Counter(row["split"] for row in rows)
    classes = len({label_key(row["label"]) for row in rows})
    splits = ", ".join(f"{sizes[split]} {split}" for split in SPLITS if split in sizes)
    lines = [f"{len(rows)} clips of {classes} signs in {out} ({splits})."]
    if skipped:
        lines.append(f"{len(skipped)} clips were skipped; {out / 'skipped.csv'} says why.")
    if twins:
        lines.append(
            f"{len(twins)} clips are twins (one recording, several names); see {out / 'twins.csv'}."
        )
    return "\n".join(lines)


def _read(entry: Entry) -> Content:
    content = pose_content(read_pose(entry.path, entry.camera))
    if not content.parts:
        raise ClipError("nobody is seen in it")
    return content


def _twins(rows: Sequence[dict[str, Any]]) -> list[tuple[str, ...]]:
    copies = collections.Counter(row["recording"] for row in rows)
    columns = ("recording", "id", "label", "split")
    return sorted(
        tuple(row[key] for key in columns) for row in rows if copies[row["recording"]] > 1
    )
