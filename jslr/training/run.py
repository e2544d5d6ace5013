"""The run folder: what it was trained with, and who may write to it."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from jslr import storage
from jslr.config import flatten, from_json
from jslr.data.dataset import INDEX_FILE, Dataset, Origin
from jslr.errors import require

FORMAT_VERSION = 1
RUN_FILE = "run.json"
# Keys that may change when a run is resumed. The dataset is compared by content instead.
_FREE_KEYS = ("steps", "epochs", "log_every", "eval_every", "checkpoint_every", "data.", "compute.")


@dataclasses.dataclass(frozen=True)
class Run:
    path: Path
    config: ConfigDict
    labels: list[str]  # of the classes with training clips
    parts: tuple[str, ...]  # of the skeleton, as seen in training
    origin: Origin
    dataset_path: Path
    dataset_fingerprint: str

    @classmethod
    def describe(cls, path: Path, config: ConfigDict, dataset: Dataset) -> "Run":
        train = dataset.split("train")
        labels = [dataset.labels[label] for label in sorted(set(train.labels))]
        described = dataset.origin, dataset.path, dataset.fingerprint
        return cls(path.resolve(), config, labels, train.usual_parts, *described)

    @classmethod
    def open(cls, path: str | Path) -> "Run":
        require(
            (Path(path) / RUN_FILE).is_file(),
            f"There is no run at '{path}'; `jslr train` makes one.",
        )
        path = Path(path).resolve()
        stored = storage.read_versioned_json(path / RUN_FILE, FORMAT_VERSION)
        stored["config"]["compute"].setdefault("kernels", "auto")  # so that a flag can set it
        dataset = stored["dataset"]
        return cls(
            path,
            from_json(stored["config"]),
            stored["labels"],
            tuple(stored["parts"]),
            Origin(**dataset["origin"]),
            path / dataset["path"],
            dataset["fingerprint"],
        )

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def metrics_file(self) -> Path:
        return self.path / "metrics.jsonl"

    def dictionary_file(self, step: int) -> Path:
        return self.path / "prototypes" / f"{step}.npz"

    def save(self) -> None:
        inside = self.dataset_path.is_relative_to(self.path)  # then it moves with the run
        dataset = {
            "path": str(self.dataset_path.relative_to(self.path) if inside else self.dataset_path),
            "fingerprint": self.dataset_fingerprint,
            "origin": dataclasses.asdict(self.origin),
        }
        content = {"config": self.config.to_dict(), "dataset": dataset, "parts": self.parts}
        header = {"format_version": FORMAT_VERSION}
        storage.write_json(self.path / RUN_FILE, header | content | {"labels": self.labels})

    def training_dataset(self) -> Dataset:
        require(
            (self.dataset_path / INDEX_FILE).is_file(),
            f"The run's dataset is no longer at {self.dataset_path}. "
            f"Name its new place: `jslr evaluate {self.path} --data DATASET`.",
        )
        dataset = Dataset(self.dataset_path)
        require(
            dataset.fingerprint == self.dataset_fingerprint,
            f"{self.dataset_path} has changed since the run trained on it. "
            "Name the datasets to use with --data and --support.",
        )
        return dataset

    def check_continues(self) -> None:
        """Refuses a folder that holds anything but an earlier part of this same run."""
        if not (self.path / RUN_FILE).exists():
            ours = (self.checkpoints, self.metrics_file, self.dictionary_file(0).parent)
            for path in (*ours, self.path / "tensorboard"):
                require(
                    not path.exists(), f"{path} belongs to no jslr run. Choose another --workdir."
                )
            return
        check_same_config(self.path, self.config)
        require(
            Run.open(self.path).dataset_fingerprint == self.dataset_fingerprint,
            f"{self.path} holds a run on another dataset than {self.dataset_path}. "
            "Choose another --workdir.",
        )


def check_same_config(workdir: Path, config: ConfigDict) -> None:
    if (workdir / RUN_FILE).exists():
        changes = differences(Run.open(workdir).config, config)
        require(
            not changes,
            f"{workdir} holds a run of another config: {'; '.join(changes[:6])}. "
            f"Choose another --workdir, or resume that run with --config {workdir}.",
        )


@contextlib.contextmanager
def exclusive(workdir: Path) -> Iterator[None]:
    workdir.mkdir(parents=True, exist_ok=True)
    with storage.locked(workdir / ".lock", f"{workdir} is in use by a live run."):
        yield


def identity(config: ConfigDict) -> dict[str, Any]:
    """The keys that make a run what it is, as JSON stores them."""
    flat = flatten(json.loads(json.dumps(config.to_dict())))
    return {key: value for key, value in flat.items() if not key.startswith(_FREE_KEYS)}


def differences(stored: ConfigDict, wanted: ConfigDict) -> list[str]:
    old, new = identity(stored), identity(wanted)
    return [
        f"{key} is {old.get(key, 'unset')} there and {new.get(key, 'unset')} here"
        for key in old | new
        if old.get(key) != new.get(key)
    ]
