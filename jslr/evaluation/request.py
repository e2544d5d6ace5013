"""From the names that a user gives to an `Evaluation`."""

import contextlib
import dataclasses
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jslr import Name, console
from jslr.data.dataset import INDEX_FILE
from jslr.evaluation.evaluate import Evaluation, choose_split
from jslr.evaluation.synonyms import Synonyms
from jslr.ingest.reading import Reading
from jslr.opening import open_model
from jslr.recognition.model import Model


@contextlib.contextmanager
def open_evaluation(
    model: Name | Model,
    data: Name | None = None,
    split: str | None = None,
    support: Name | None = None,
    synonyms: Name | None = None,
    **reading: Any,
) -> Iterator[Evaluation]:
    """`data` and `support` are datasets, or sources that are prepared for as long as it is open."""
    accepted = Synonyms.read(Path(synonyms)) if synonyms else None
    opened = model if isinstance(model, Model) else open_model(model)
    with tempfile.TemporaryDirectory() as scratch:
        places = {
            source: _as_dataset(Path(source), opened, Reading(**reading), Path(scratch) / str(at))
            for at, source in enumerate(dict.fromkeys(filter(None, (data, support))))
        }
        queries = choose_split(opened, places.get(data or ""), split)
        yield Evaluation(opened, queries, places.get(support or ""), accepted)


def _as_dataset(source: Path, model: Model, reading: Reading, out: Path) -> Path:
    if (source / INDEX_FILE).is_file():
        return source
    from jslr.ingest.prepare import prepare
    from jslr.ingest.readers import ClipReader
    from jslr.ingest.sources import list_clips

    listing, origin = list_clips(source, reading), model.description.origin
    reading, origin = (
        reading.suited_to(origin.extractor, model.description.parts),
        dataclasses.replace(origin, synthetic=False),
    )
    reader = ClipReader.of(listing.entries, origin, reading)
    prepared = prepare(listing, reader, out)
    skipped = (f"Skipped {name}: {reason}." for name, _, reason in prepared.unread)
    for line in (
        f"{source} has {prepared.counts}.",
        *listing.account(),
        *reader.account(),
        *skipped,
    ):
        console.note(line)
    return out
