"""`jslr prepare`: read every listed clip, and write those that are usable as a dataset."""

import collections
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from jslr import console
from jslr.data import shards
from jslr.data.dataset import SPLITS
from jslr.data.labels import distinct_labels
from jslr.data.records import ClipInfo, Content, content_of
from jslr.errors import ClipError, UserError, some
from jslr.ingest.entries import Entry, Listing
from jslr.ingest.extraction_cache import ExtractionCache
from jslr.ingest.extractors.choice import MEDIAPIPE
from jslr.ingest.readers import ClipReader, attempts
from jslr.spreadsheet import write_csv


class Prepared(NamedTuple):
    counts: str
    unread: list[tuple[str, str, str]]  # each one's path, label and reason
    summary: str


def extract_share(
    entries: Sequence[Entry], reader: ClipReader, out: Path, workers: int | None = None
) -> str:
    results = attempts(ExtractionCache(reader, out), entries, workers)
    bar = console.progress(results, "Extracting", "clips", total=len(entries))
    done = sum(not isinstance(result, ClipError) for _, result in bar)
    return f"{done} of {len(entries)} clips extracted. Run without --part once all parts are done."


def prepare(
    listing: Listing,
    reader: ClipReader,
    out: Path,
    overwrite: bool = False,
    workers: int | None = None,
) -> Prepared:
    skipped: list[tuple[str, str, str]] = []
    cache, entries = ExtractionCache(reader, out), listing.entries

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
        if listing.left_out:
            write_csv(folder / "unused.csv", ("path", "reason"), listing.left_out)
        if twins:
            write_csv(folder / "twins.csv", ("recording", "path", "label", "split"), twins)
    cache.discard()

    sizes = collections.Counter(row["split"] for row in rows)
    labels = distinct_labels(row["label"] for row in rows)
    splits = ", ".join(f"{sizes[split]} {split}" for split in SPLITS if split in sizes)
    counts = f"{len(rows)} clips of {len(labels)} signs ({splits})"
    lines = [*listing.account(), *reader.account()]
    if rates := [row["fps"] for row in rows if reader.origin.extractor == MEDIAPIPE and row["fps"]]:
        lines.append(f"Poses were found at about {statistics.median(rates):.0f} frames a second.")
    if listing.left_out:
        lines.append(f"{out / 'unused.csv'} lists the {len(listing.left_out)} files left out.")
    if skipped:
        lines.append(f"{len(skipped)} clips were skipped; {out / 'skipped.csv'} says why.")
        lines.append(f"  The first is {skipped[0][0]}: {skipped[0][2]}.")
    if twins:
        lines.append(
            f"{len(twins)} clips are twins (one recording, several names); see {out / 'twins.csv'}."
        )
    lines += [f"{out} holds {counts}.", f"The signs: {some(list(map(repr, labels)))}."]
    return Prepared(counts, skipped, "\n".join(lines))


def _twins(rows: Sequence[dict[str, Any]]) -> list[tuple[str, ...]]:
    copies = collections.Counter(row["recording"] for row in rows)
    columns = ("recording", "id", "label", "split")
    return sorted(
        tuple(row[key] for key in columns) for row in rows if copies[row["recording"]] > 1
    )
