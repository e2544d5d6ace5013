"""Reading a prepared dataset."""

import collections
import dataclasses
import functools
import threading
from pathlib import Path
from typing import Any

import numpy as np

from jslr import formats
from jslr.data.labels import label_numbers
from jslr.errors import UserError, explained, require

INDEX_FILE = "jslr.json"
SPLITS = ("train", "val", "test")
_USUAL_SHARE = 0.05  # a part in fewer training clips than this is too rare to learn


def shard_name(split: str) -> str:
    return f"jslr-{split}.array_record-00000-of-00001"


@dataclasses.dataclass(frozen=True)
class Origin:
    modality: str = "pose"
    extractor: str = ""  # what made the poses, where jslr knows
    size: int = 224  # of stored frames
    fit: str = "stretch"  # how they were made square
    synthetic: bool = False

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            if type(getattr(self, field.name)) is not type(field.default):
                raise ValueError(f"its {field.name} is no {type(field.default).__name__}")


class Split:
    """The index's columns for one split, as arrays, and its records."""

    def __init__(self, dataset: "Dataset", name: str, columns: dict[str, list[Any]]) -> None:
        self.name, self.dataset = name, dataset
        rows = [row for row, split in enumerate(columns["split"]) if split == name]

        def column(key: str) -> list[Any]:
            return [columns[key][row] for row in rows]

        self.ids, self.signers, self.sources, self.recordings, self.lengths = (
            np.array(column(key)) for key in ("id", "signer", "source", "recording", "frames")
        )
        self.labels = label_numbers(column("label"), dataset.labels)
        self.part_counts = collections.Counter(part for parts in column("parts") for part in parts)
        self._path = dataset.path / shard_name(name)
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def label_names(self) -> np.ndarray:
        return np.array(self.dataset.labels)[self.labels]

    @property
    def usual_parts(self) -> tuple[str, ...]:
        counts = sorted(self.part_counts.items())
        return tuple(part for part, count in counts if count >= _USUAL_SHARE * len(self))

    def record(self, clip: int) -> Any:
        """The feature map of one clip's `Example` message."""
        from jslr.data.example import Example  # predicting reads no shard, so it is spared both

        try:
            with self._lock:
                (serialized,) = self._reader.read([clip])
        except (RuntimeError, ValueError, IndexError) as error:
            raise self.damaged(str(error)) from error
        return Example.FromString(serialized).features.feature

    def damaged(self, fault: str) -> UserError:
        return UserError(f"{self._path} is damaged ({fault}). Prepare it again.")

    @functools.cached_property
    def _reader(self) -> Any:
        from array_record.python.array_record_module import ArrayRecordReader

        return ArrayRecordReader(str(self._path), "readahead_buffer_size:0,max_parallelism:0")


class Dataset:
    def __init__(self, path: str | Path) -> None:
        require(
            str(path) and (Path(path) / INDEX_FILE).is_file(),
            f"There is no dataset at '{path}'. Make one with `jslr prepare SOURCE --out "
            f"{path or 'DATASET'}`,\nor try generated signs with `jslr train --config demo`.",
        )
        self.path = Path(path).resolve()
        index = formats.read_json("dataset", self.path / INDEX_FILE)
        with explained(f"{self.path / INDEX_FILE} is damaged"):
            self.origin = Origin(**index["origin"])
            self.fingerprint: str = index["fingerprint"]
            self.labels: list[str] = index["labels"]
            present = set(index["clips"]["split"])
            self.splits = {
                name: Split(self, name, index["clips"]) for name in SPLITS if name in present
            }

    def split(self, name: str) -> Split:
        require(
            name in self.splits,
            f"{self.path} has no {name!r} split; it has {', '.join(self.splits)}.",
        )
        return self.splits[name]
