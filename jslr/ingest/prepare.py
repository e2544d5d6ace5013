"""`jslr prepare`: read every listed clip, and write those that are usable as a dataset."""

import collections
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jslr import console
from jslr.data import shards
from jslr.data.dataset import SPLITS
from jslr.data.labels import label_key
from jslr.data.records import ClipInfo, Content, content_of
from jslr.errors import ClipError, UserError
from jslr.ingest.entries import Entry
from jslr.ingest.extraction_cache import ExtractionCache
from jslr.ingest.layouts import MEDIAPIPE
from jslr.ingest.readers import ClipReader, attempts
from jslr.spreadsheet import write_csv


class Prepared(NamedTuple):
    counts: str
    skipped: list[tuple[str, str, str]]  # each one's path, label and reason
    summary: str


def extract_share(
    entries: Sequence[Entry], reader: ClipReader, out: Path, workers: int | None = None
) -> str:
    results = attempts(ExtractionCache(reader, out), entries, workers)
    bar = console.progress(results, "Extracting", "clips", total=len(entries))
    done = sum(not isinstance(result, ClipError) for _, result in bar)
    return f"{done} of {len(entries)} clips extracted. Run without --part once all parts are done."


def prepare(
    entries: Sequence[Entry],
    reader: ClipReader,
    out: Path,
    overwrite: bool = False,
    workers: int | None = None,
) -> Prepared:
    skipped: list[tuple[str, str, str]] = []
    cache = ExtractionCache(reader, out)

    def read(entry: Entry) -> Content:
        content = content_of(cache(entry))
        if reader.origin.modality == "pose" and not content.parts:
            raise ClipError("nobody is seen in it")
        return content

    def usable() -> Iterator[tuple[ClipInfo, Content]]:
        results = attempts(read, entries, workers)
        for entry, result in console.progress(results, "Preparing", "clips", total=len(entries)):
            if isinstance(result, ClipError):
                skipped.append((entry.info.id, entry.info.label, str(result)))
            else:
                yield entry.info, result
        if len(skipped) == len(entries):
            reasons = "".join(f"\n  {path}: {reason}" for path, _, reason in skipped[:5])
            raise UserError(f"None of the {len(entries)} clips is usable.{reasons}")

    with shards.staging(out, overwrite) as folder:
        rows = shards.write_dataset(folder, usable(), reader.origin)
        twins = _twins(rows)
        if skipped:
            write_csv(folder / "skipped.csv", ("path", "label", "reason"), skipped)
        if twins:
            write_csv(folder / "twins.csv", ("recording", "path", "label", "split"), twins)
    cache.discard()

    sizes = collections.Counter(row["split"] for row in rows)
    classes = len({label_key(row["label"]) for row in rows})
    splits = ", ".join(f"{sizes[split]} {split}" for split in SPLITS if split in sizes)
    counts = f"{len(rows)} clips of {classes} signs ({splits})"
    lines = [f"{out} holds {counts}."]
    if MEDIAPIPE in reader.extractors:
        lines.append(f"{MEDIAPIPE} points were mapped to COCO-WholeBody joints.")
    if skipped:
        lines.append(f"{len(skipped)} clips were skipped; {out / 'skipped.csv'} says why.")
    if twins:
        lines.append(
            f"{len(twins)} clips are twins (one recording, several names); see {out / 'twins.csv'}."
        )
    return Prepared(counts, skipped, "\n".join(lines))


def _twins(rows: Sequence[dict[str, Any]]) -> list[tuple[str, ...]]:
    copies = collections.Counter(row["recording"] for row in rows)
    columns = ("recording", "id", "label", "split")
    return sorted(
        tuple(row[key] for key in columns) for row in rows if copies[row["recording"]] > 1
    )
