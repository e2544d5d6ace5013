"""From the names that a user gives to an `Evaluation`."""

import contextlib
import dataclasses
import tempfile
from collections.abc import Iterator
from pathlib import Path

from jslr import Name, console
from jslr.data.dataset import INDEX_FILE
from jslr.evaluation.evaluate import Evaluation, choose_split
from jslr.evaluation.synonyms import Synonyms
from jslr.ingest.extractors import ExtractorChoice
from jslr.opening import open_model
from jslr.recognition.model import Model


@contextlib.contextmanager
def open_evaluation(
    model: Name | Model,
    data: Name | None = None,
    split: str | None = None,
    support: Name | None = None,
    synonyms: Name | None = None,
    extractor: ExtractorChoice | None = None,
) -> Iterator[Evaluation]:
    """`data` and `support` are datasets, or sources that are prepared for as long as it is open."""
    accepted = Synonyms.read(Path(synonyms)) if synonyms else None
    opened = model if isinstance(model, Model) else open_model(model)
    with tempfile.TemporaryDirectory() as scratch:
        places = {
            source: _as_dataset(Path(source), opened, extractor, Path(scratch) / str(at))
            for at, source in enumerate(dict.fromkeys(filter(None, (data, support))))
        }
        queries = choose_split(opened, places.get(data or ""), split)
        yield Evaluation(opened, queries, places.get(support or ""), accepted)


def _as_dataset(source: Path, model: Model, extractor: ExtractorChoice | None, out: Path) -> Path:
    if (source / INDEX_FILE).is_file():
        return source
    from jslr.ingest.prepare import prepare
    from jslr.ingest.readers import ClipReader
    from jslr.ingest.sources import list_clips

    entries, origin = list_clips(source), model.description.origin
    choice = (extractor or ExtractorChoice()).suited_to(origin.extractor)
    reader = ClipReader.of(entries, dataclasses.replace(origin, synthetic=False), choice)
    prepared = prepare(entries, reader, out)
    console.note(f"{source} has {prepared.counts}.")
    for name, _, reason in prepared.skipped:
        console.note(f"Skipped {name}: {reason}.")
    return out
