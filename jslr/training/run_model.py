"""A run's checkpoint as a model, with the embeddings and prototypes that its folder keeps."""

import contextlib
from pathlib import Path

import numpy as np

import jslr
from jslr import console, own_classes, storage
from jslr.arrays import read_npy, read_npz
from jslr.data.dataset import Dataset, Split
from jslr.data.mixture import ingredients
from jslr.data.records import digest
from jslr.errors import UserError, explained, require
from jslr.recognition.calibration import calibrate
from jslr.recognition.dictionary import Dictionary
from jslr.recognition.embeddings import Embeddings
from jslr.recognition.model import Encoding, Model, Weights, marks
from jslr.recognition.model_file import FileModel
from jslr.recognition.program_cache import code_version
from jslr.recognition.scoring import Prototypes
from jslr.target import Target
from jslr.training import checkpoints
from jslr.training.logs import Line, read_metrics
from jslr.training.run import RUN_FILE, Run


def read_trained_on(run: Run) -> np.ndarray:
    path = run.trained_on_file
    with explained(f"{path} is damaged"), path.open("rb") as file:
        return read_npy(file, path.stat().st_size)


class RunModel(Model):
    def __init__(
        self, run: Run, encoding: Encoding, weights: Weights, step: int, cache: bool = False
    ) -> None:
        """With `cache`, embeddings are kept in the run folder for later commands."""
        # Step 0 has another model's weights, and may read clips in another way than that did.
        reading = [] if step else [repr((run.config.to_dict(), run.parts)).encode()]
        weights_id = checkpoints.checksum([weights, *(np.frombuffer(x, np.uint8) for x in reading)])
        super().__init__(run.path, encoding, weights, weights_id, step)
        self.run, self._cache = run, cache
        self.datasets: dict[int, Dataset] = {}  # of training, by number, once they are open
        self._trained: Dictionary | None = None

    @classmethod
    def load(cls, path: str | Path) -> "RunModel":
        """The best checkpoint, else the latest."""
        run = Run.open(path)
        step, weights = checkpoints.load_for_use(run)
        with explained(f"{run.path / RUN_FILE} is damaged"):
            model = cls(run, Encoding(run, Target.present()), weights, step, cache=True)
        if not run.trained_on_file.exists():  # format 1, whose only checksum is in its prototypes
            stored = model._stored_dictionary()
            require(
                stored is None or stored.weights_id == model.weights_id,
                f"The checkpoint {run.checkpoints / str(step)} is damaged: its weights do not "
                f"match the checksum in {run.dictionary_file(step)}. Restore it from a copy.",
            )
        return model

    def trained_on(self) -> np.ndarray:
        if self.run.trained_on_file.exists():
            return read_trained_on(self.run)
        # Format 1 kept no list, but its prototypes name each training clip.
        found = marks(self.stored_examples().examples.recordings)
        if start := self.config.init_from:
            try:
                require(Path(start).resolve() != self.path, "")
                found = np.concatenate([found, RunModel.load(start).trained_on()])
            except UserError:
                console.note(f"This run began as {start}, whose training clips cannot be counted.")
        return np.unique(found)

    def training_signers(self) -> set[str]:
        with contextlib.suppress(UserError):
            return set(self.training_dataset().split("train").signers.tolist())
        stored = self._stored_dictionary()
        return set(stored.examples.signers.tolist()) if stored else set()

    def earlier(self, weights_id: str) -> Model | None:
        path = self.run.earlier_file(weights_id)
        return FileModel(path) if path.is_file() else None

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
        if (stored := self._stored_dictionary()) and stored.weights_id == self.weights_id:
            return stored
        examples, splits = self.embed_support().usable, self.training_dataset().splits
        validation = self.embed_split(splits["val"]).usable if "val" in splits else None
        calibration = calibrate(examples, validation, self.similarity)
        dictionary = Dictionary(examples, self.weights_id, calibration)
        try:
            with storage.replacing(path) as file:
                dictionary.write(file)
        except OSError as error:  # a read-only run is still usable
            console.note(f"The prototypes could not be stored in {path.parent}: {error.strerror}.")
        return dictionary

    def _stored_dictionary(self) -> Dictionary | None:
        with contextlib.suppress(UserError):  # it can be made again
            return Dictionary.load(self.run.dictionary_file(self.step))
        return None

    def _vectors(self, split: Split) -> tuple[np.ndarray, np.ndarray]:
        # A class of the user's own may change unnoticed.
        if not self._cache or own_classes.is_own(self.config.model.name):
            return super()._vectors(split)
        maker = self.config.to_dict(), self.encoding.dtype, self.encoding.target.platform
        key = digest(repr((maker, jslr.__version__, code_version())).encode())
        name = f"{self.weights_id}-{split.dataset.fingerprint}-{split.name}.npz"
        path = self.path / "embeddings" / name
        with contextlib.suppress(UserError), explained("It is absent, damaged or stale"):
            stored = read_npz(path, 4 * path.stat().st_size)
            return stored[key], stored["still"]
        vectors, still = super()._vectors(split)
        # The run may be read-only.
        with contextlib.suppress(OSError), storage.replacing(path) as file:
            np.savez(file, still=still, **{key: vectors})  # type: ignore[arg-type]
        return vectors, still
