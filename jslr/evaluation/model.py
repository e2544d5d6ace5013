"""A run's encoder with one checkpoint's weights."""

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jslr import console, storage
from jslr.data.dataset import Dataset, Split
from jslr.data.inputs import check_modality, input_for
from jslr.data.packing import ClipSource
from jslr.data.records import digest
from jslr.errors import UserError, require
from jslr.evaluation.calibration import calibrate
from jslr.evaluation.dictionary import Dictionary
from jslr.evaluation.embedder import Embedder
from jslr.evaluation.embeddings import Embeddings
from jslr.models.build import build_encoder
from jslr.models.similarity import Similarity
from jslr.target import Target
from jslr.training import checkpoints
from jslr.training.run import Run


class Encoding:
    """What all checkpoints of a run share: the input, the compiled encoder and opened splits."""

    def __init__(self, run: Run, target: Target) -> None:
        self.run, config = run, run.config
        self.input = input_for(config, run.parts)
        self.similarity = Similarity(**config.similarity)
        self.embedder = Embedder(
            build_encoder(config, target), self.input.sampling, config.episode.group_size, target
        )
        self.sources: dict[Split, ClipSource] = {}

    def source(self, split: Split) -> ClipSource:
        if split not in self.sources:
            self.sources[split] = self.input.open(split)
        return self.sources[split]


class Model:
    def __init__(
        self, encoding: Encoding, weights: dict[str, Any], step: int, store: bool = False
    ) -> None:
        """With `store`, embeddings are kept in the run folder for later commands."""
        self._store = store
        self.encoding, self.weights, self.step = encoding, weights, step
        self.run, self.similarity = encoding.run, encoding.similarity
        self._embedded: dict[tuple[str, str], Embeddings] = {}

    @classmethod
    def load(cls, path: str | Path) -> "Model":
        """The best checkpoint, else the latest."""
        run = Run.open(path)
        step = checkpoints.load_progress(run).step_to_use
        require(step, f"{path} has no checkpoint yet.")
        encoding = Encoding(run, Target.present())
        return cls(encoding, checkpoints.load_weights(run, step), step, store=True)

    @functools.cached_property
    def weights_id(self) -> str:
        return digest(*(leaf.tobytes() for leaf in jax.tree.leaves(self.weights)))

    @functools.cached_property
    def variables(self) -> dict[str, Any]:
        params, batch_stats = self.weights["params"]["encoder"], self.weights["batch_stats"]
        return jax.device_put({"params": params, "batch_stats": batch_stats})

    @property
    def classifier(self) -> dict[str, np.ndarray]:
        """The linear head, which is empty unless the run trained as a classifier."""
        return (
            self.weights["params"]["head"] if self.run.config.objective.name == "classifier" else {}
        )

    def embed(self, source: ClipSource) -> np.ndarray:
        return self.encoding.embedder(self.variables, source)

    def embed_split(self, split: Split) -> Embeddings:
        key = split.dataset.fingerprint, split.name
        if key not in self._embedded:
            self._embedded[key] = Embeddings.of(split, self._vectors(split))
        return self._embedded[key]

    def _vectors(self, split: Split) -> np.ndarray:
        check_modality(split, self.encoding.input.modality)
        if split.dataset.fingerprint != self.run.dataset_fingerprint:
            self.note_other_extractor(split.dataset.origin.extractor)
            self._note_other_fit(split.dataset.origin.fit)
        name = f"{self.weights_id}-{split.dataset.fingerprint}-{split.name}.npy"
        path = self.run.path / "embeddings" / name
        if self._store and path.exists():
            return np.load(path)
        vectors = self.embed(self.encoding.source(split))
        if self._store:
            with (
                contextlib.suppress(OSError),
                storage.replacing(path) as file,
            ):  # it may be read-only
                np.save(file, vectors)
        return vectors

    def note_other_extractor(self, extractor: str) -> None:
        if extractor and extractor != self.run.origin.extractor:
            trained = self.run.origin.extractor or "pose files"
            console.note(
                f"These poses are from {extractor}, and the run trained on {trained}. The joints "
                "correspond, but another extractor can lower the accuracy."
            )

    def _note_other_fit(self, fit: str) -> None:
        if self.run.origin.modality == "frames" and fit != self.run.origin.fit:
            console.note(
                f"These frames were prepared with --fit {fit}, and the run trained on "
                f"--fit {self.run.origin.fit}, which can lower the accuracy."
            )

    def training_dictionary(self, open_dataset: Callable[[], Dataset] | None = None) -> Dictionary:
        """The training classes, embedded on first use and then kept in the run folder."""
        path = self.run.dictionary_file(self.step)
        with contextlib.suppress(UserError):
            if (stored := Dictionary.load(path)).weights_id == self.weights_id:
                return stored
        dataset = (open_dataset or self.run.training_dataset)()
        examples = self.embed_split(dataset.split("train"))
        validation = self.embed_split(dataset.splits["val"]) if "val" in dataset.splits else None
        calibration = calibrate(examples, validation, self.similarity)
        dictionary = Dictionary(examples, self.weights_id, calibration)
        try:
            dictionary.save(path)
        except OSError as error:  # a read-only run is still usable
            console.note(f"The prototypes could not be stored in {path.parent}: {error.strerror}.")
        return dictionary
