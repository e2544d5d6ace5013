"""Writing a dataset: TFDS shards in ArrayRecord form, and an index of the clips."""

import collections
import contextlib
import dataclasses
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from array_record.python.array_record_module import ArrayRecordWriter

from jslr import formats, storage
from jslr.data.dataset import INDEX_FILE, SPLITS, Origin, shard_name
from jslr.data.example import serialized
from jslr.data.labels import distinct_labels
from jslr.data.records import CAMERA, ClipInfo, Content, digest, tfds_features
from jslr.errors import explained, require, some

_OUR_FILES = {
    *(INDEX_FILE, *map(shard_name, SPLITS), "dataset_info.json", "features.json"),
    *("skipped.csv", "twins.csv", "unused.csv", ".DS_Store"),
}


@contextlib.contextmanager
def staging(out: Path, overwrite: bool = False) -> Iterator[Path]:
    """A hidden folder that becomes `out` on success, so that `out` is whole or absent."""
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    draft, old, lock = (out.with_name(f".{out.name}.{end}") for end in ("partial", "old", "lock"))
    with storage.locked(lock, f"Another process is writing {out}."):
        check_free(out, overwrite)
        for leftover in (draft, old):
            shutil.rmtree(leftover, ignore_errors=True)
        draft.mkdir()
        try:
            yield draft
            check_free(out, overwrite)  # again, since preparing can take hours
            if out.exists():
                shutil.copymode(out, draft)
                out.rename(old)
            draft.rename(out)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        shutil.rmtree(old, ignore_errors=True)
        lock.unlink(missing_ok=True)


def check_free(out: Path, overwrite: bool) -> None:
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return
    require((out / INDEX_FILE).is_file(), f"{out} exists and is no dataset. Choose another --out.")
    require(overwrite, f"{out} already holds a dataset. Add --overwrite to replace it.")
    foreign = sorted(
        path.name for path in out.iterdir() if path.name not in _OUR_FILES or path.is_dir()
    )
    require(not foreign, f"Replacing {out} would delete {some(foreign)}. Move that first.")


def write_dataset(
    folder: Path, clips: Iterable[tuple[ClipInfo, Content]], origin: Origin
) -> list[dict[str, Any]]:
    """Streams the clips into one shard per split, and returns the index's rows."""
    from tensorflow_datasets import core, folder_dataset

    rows: list[dict[str, Any]] = []
    features = tfds_features(origin.modality)
    compression = "zstd:1" if origin.modality == "pose" else "uncompressed"
    failed = "The dataset could not be written"

    def close(writer: ArrayRecordWriter) -> None:
        with explained(failed):
            writer.close()

    with contextlib.ExitStack() as stack:
        writers: dict[str, ArrayRecordWriter] = {}
        for info, content in clips:
            if info.split not in writers:
                shard = str(folder / shard_name(info.split))
                writers[info.split] = ArrayRecordWriter(shard, f"group_size:1,{compression}")
                stack.callback(close, writers[info.split])
            if content.mapped_from and not origin.extractor:
                origin = dataclasses.replace(origin, extractor=content.mapped_from)
            described = vars(info)
            texts = {key: value for key, value in described.items() if key != "split"}
            with explained(failed):
                writers[info.split].write(serialized(texts | content.fields))
            measured = {key: getattr(content, key) for key in ("frames", "recording", "parts")}
            rows.append(described | measured | {key: content.fields[key] for key in CAMERA})
    require(rows, "No clip could be read, so no dataset was written.")

    sizes = collections.Counter(row["split"] for row in rows)
    folder_dataset.write_metadata(
        data_dir=folder,
        features=features,
        split_infos=[
            core.SplitInfo(split, [size], (folder / shard_name(split)).stat().st_size)
            for split, size in sizes.items()
        ],
        version="1.0.0",
        check_data=False,
    )
    _write_index(folder, rows, origin)
    for path in folder.iterdir():
        with path.open("rb") as file:
            os.fsync(file.fileno())
    return rows


def _write_index(folder: Path, rows: Sequence[dict[str, Any]], origin: Origin) -> None:
    essence = [[value for key, value in row.items() if key != "id"] for row in rows]
    index = {
        **formats.header("dataset"),
        "origin": dataclasses.asdict(origin),
        "fingerprint": digest(json.dumps(essence).encode()),
        "labels": distinct_labels(row["label"] for row in rows),
        "clips": {column: [row[column] for row in rows] for column in rows[0]},
    }
    storage.write_json(folder / INDEX_FILE, index, indent=None)
