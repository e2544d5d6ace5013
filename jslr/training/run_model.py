"""A run's checkpoint as a model, with the embeddings and prototypes that its folder keeps."""

import contextlib
from pathlib import Path

import jax
import numpy as np

from jslr import console, storage
from jslr.data.dataset import Dataset, Split
from jslr.data.mixture import ingredients
from jslr.data.records import digest
from jslr.errors import UserError, require
from jslr.recognition.calibration import calibrate
from jslr.recognition.dictionary import Dictionary
from jslr.recognition.embeddings import Embeddings
from jslr.recognition.model import Encoding, Model, Weights
from jslr.recognition.scoring import Prototypes
from jslr.target import Target
from jslr.training import checkpoints
from jslr.training.logs import Line, read_metrics
from jslr.training.run import Run


class RunModel(Model):
    def __init__(
        self, run: Run, encoding: Encoding, weights: Weights, step: int, cache: bool = False
    ) -> None:
        """With `cache`, embeddings are kept in the run folder for later commands."""
        weights_id = digest(*(leaf.tobytes() for leaf in jax.tree.leaves(weights)))
        super().__init__(run.path, encoding, weights, weights_id, step)
        self.run, self._cache = run, cache
        self.datasets: dict[int, Dataset] = {}  # of training, by number, once they are open
        self._trained: Dictionary | None = None

    @classmethod
    def load(cls, path: str | Path) -> "RunModel":
        """The best checkpoint, else the latest."""
        run = Run.open(path)
        step = checkpoints.load_progress(run).step_to_use
        require(step, f"{path} has no checkpoint yet.")
        weights = checkpoints.load_weights(run, step)
        return cls(run, Encoding(run, Target.present()), weights, step, cache=True)

    def metrics(self) -> list[Line]:
        return read_metrics(self.run)

    def training_dataset(self, number: int = 0) -> Dataset:
        if number not in self.datasets:
            self.datasets[number] = self.run.training_dataset(number)
        return self.datasets[number]

    def trained_signs(self) -> Dictionary:
        if self._trained is None:
            stored = self.stored_examples()
            prototypes = Prototypes(stored.examples, self.similarity).anonymous()
            self._trained = Dictionary(prototypes, self.weights_id, stored.calibration)
        return self._trained

    def training_examples(self, dataset: Dataset | None = None) -> Embeddings:
        if dataset is not None:
            self.datasets[0] = dataset
        return self.stored_examples().examples

    def embed_support(self) -> Embeddings:
        """The training clips of the first dataset, and of those that share its labels."""
        settings = ingredients(self.config.data)
        datasets = (
            self.training_dataset(at) for at, each in enumerate(settings) if each.share_labels
        )
        return Embeddings.joined(*(self.embed_split(each.split("train")) for each in datasets))

    def stored_examples(self) -> Dictionary:
        """Embedded on first use, and then kept in the run folder."""
        path = self.run.dictionary_file(self.step)
        with contextlib.suppress(UserError):
            if (stored := Dictionary.load(path)).weights_id == self.weights_id:
                return stored
        examples, splits = self.embed_support(), self.training_dataset().splits
        validation = self.embed_split(splits["val"]) if "val" in splits else None
        calibration = calibrate(examples, validation, self.similarity)
        dictionary = Dictionary(examples, self.weights_id, calibration)
        try:
            dictionary.save(path)
        except OSError as error:  # a read-only run is still usable
            console.note(f"The prototypes could not be stored in {path.parent}: {error.strerror}.")
        return dictionary

    def _vectors(self, split: Split) -> np.ndarray:
        name = f"{self.weights_id}-{split.dataset.fingerprint}-{split.name}.npy"
        path = self.path / "embeddings" / name
        if self._cache and path.exists():
            return np.load(path)
        vectors = super()._vectors(split)
        if self._cache:  # the run may be read-only
            with contextlib.suppress(OSError), storage.replacing(path) as file:
                np.save(file, vectors)
        return vectors
