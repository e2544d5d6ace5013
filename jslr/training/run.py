"""The run folder: what it was trained with, and who may write to it."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from jslr import formats, storage
from jslr.config import flatten, from_json
from jslr.data.dataset import INDEX_FILE, Dataset, Origin
from jslr.data.mixture import Mixture, ingredients
from jslr.data.records import digest
from jslr.errors import explained, require
from jslr.recognition.model import Description

RUN_FILE = "run.json"
# Keys that may change when a run is resumed. Datasets are compared by content instead.
_FREE_KEYS = ("steps", "epochs", "log_every", "eval_every", "checkpoint_every", "data.", "compute.")
_READ_KEYS = (
    *("seed", "steps", "epochs", "log_every", "eval_every", "checkpoint_every", "init_from"),
    *("model.name", "objective.name", "optimizer", "similarity", "frames", "augment"),
    *(f"episode.{key}" for key in ("way", "shot", "query", "group_size", "shrink")),
    *("data.dir", "data.generate", "compute.dtype", "compute.chunk_groups"),
)


@dataclasses.dataclass(frozen=True)
class Run(Description):
    path: Path
    dataset_paths: list[Path]

    @classmethod
    def describe(cls, path: Path, config: ConfigDict, clips: Mixture, revision: int) -> "Run":
        datasets = [split.dataset for split in clips.splits]
        origin, fingerprints = datasets[0].origin, [each.fingerprint for each in datasets]
        paths = path.resolve(), [each.path for each in datasets]
        return cls(config, clips.names, clips.parts, origin, fingerprints, revision, *paths)

    @classmethod
    def open(cls, path: str | Path) -> "Run":
        require(
            (Path(path) / RUN_FILE).is_file(),
            f"There is no run or model file at '{path}'; `jslr train` makes a run.",
        )
        path = Path(path).resolve()
        with explained(f"{path / RUN_FILE} is damaged"):
            stored = formats.read_json("run", path / RUN_FILE)
            _require_keys(stored["config"])
            return cls(
                from_json(stored["config"]),
                stored["labels"],
                tuple(stored["parts"]),
                Origin(**stored["origin"]),
                [dataset["fingerprint"] for dataset in stored["datasets"]],
                stored["revision"],
                path,
                [path / dataset["path"] for dataset in stored["datasets"]],
            )

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def metrics_file(self) -> Path:
        return self.path / "metrics.jsonl"

    @property
    def trained_on_file(self) -> Path:
        return self.path / "trained_on.npy"

    def earlier_file(self, weights_id: str) -> Path:
        return self.path / "earlier" / f"{digest(weights_id.encode())}.jslr"

    def dictionary_file(self, step: int) -> Path:
        return self.path / "prototypes" / f"{step}.npz"

    def save(self, trained_on: np.ndarray) -> None:
        def place(path: Path) -> str:  # a dataset inside the run moves with it
            return str(path.relative_to(self.path) if path.is_relative_to(self.path) else path)

        datasets = zip(self.dataset_paths, self.fingerprints, strict=True)
        content = formats.header("run") | {
            "config": self.config.to_dict(),
            "datasets": [{"path": place(path), "fingerprint": mark} for path, mark in datasets],
            "origin": dataclasses.asdict(self.origin),
            "parts": self.parts,
            "revision": self.revision,
            "labels": self.labels,
        }
        with storage.replacing(self.trained_on_file) as file:
            np.save(file, trained_on)
        storage.write_json(self.path / RUN_FILE, content)

    def training_dataset(self, number: int = 0) -> Dataset:
        path = self.dataset_paths[number]
        require(
            (path / INDEX_FILE).is_file(),
            f"The run's dataset is no longer at {path}. "
            f"Name its new place: `jslr evaluate {self.path} --data DATASET`.",
        )
        dataset = Dataset(path)
        require(
            dataset.fingerprint == self.fingerprints[number],
            f"{path} has changed since the run trained on it. "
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
            Run.open(self.path).fingerprints == self.fingerprints,
            f"{self.path} holds a run on another dataset than "
            f"{' and '.join(map(str, self.dataset_paths))}. Choose another --workdir.",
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
    kept = {key: value for key, value in flatten(config).items() if not key.startswith(_FREE_KEYS)}
    for at, dataset in enumerate(ingredients(config.data)):
        section = f"data.more[{at - 1}]" if at else "data"
        kept |= {f"{section}.{key}": value for key, value in vars(dataset).items() if key != "dir"}
    with explained("A config may hold only numbers, text, tuples and dicts"):
        return json.loads(json.dumps(kept))


def differences(stored: ConfigDict, wanted: ConfigDict) -> list[str]:
    old, new = identity(stored), identity(wanted)
    return [
        f"{key} is {old.get(key, 'unset')} there and {new.get(key, 'unset')} here"
        for key in old | new
        if old.get(key) != new.get(key)
    ]


def _require_keys(config: dict[str, Any]) -> None:
    """Those that jslr reads by name. The other sections are passed on whole."""
    flat = flatten(config)
    for key in _READ_KEYS:
        if key not in flat and not isinstance(config.get(key), dict):
            raise KeyError(key)
