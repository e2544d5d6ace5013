"""A model: an encoder's description, its weights, and the signs that it trained on."""

import abc
import dataclasses
import functools
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from jslr import console, own_classes
from jslr.data.batch import ClipBatch
from jslr.data.dataset import Dataset, Origin, Split
from jslr.data.inputs import input_for
from jslr.data.packing import ClipSource
from jslr.data.records import digest
from jslr.errors import UserError
from jslr.models.precision import dtype_for
from jslr.models.similarity import Similarity
from jslr.recognition import graphs
from jslr.recognition.dictionary import Dictionary
from jslr.recognition.embedder import Embedder
from jslr.recognition.embeddings import Embeddings
from jslr.target import Target

Weights = dict[str, Any]  # {"params": {"encoder": ..., "head": ...}, "batch_stats": ...}


def marks(recordings: np.ndarray) -> np.ndarray:
    """A number for each recording, which only someone who has that clip can tell it by."""
    digests = (digest(b"trained on ", name.encode()) for name in recordings.tolist())
    return np.array([int(each, 16) for each in digests], np.uint64)


@dataclasses.dataclass(frozen=True)
class Description:
    config: ConfigDict
    labels: list[str]  # of the classes with training clips
    parts: tuple[str, ...]  # of the skeleton, as seen in training
    origin: Origin
    fingerprints: list[str]  # of the training datasets, the first one first
    revision: int  # of the way in which it reads poses


class Encoding:
    """What all checkpoints of a run share: the input, the compiled encoder and opened splits."""

    def __init__(self, description: Description, target: Target, graph: bytes = b"") -> None:
        """A `graph` stands in for a class of the user's own, and takes one clip at a time."""
        self.description, self.target, self.graph = description, target, graph
        config = description.config
        self.input = input_for(config, description.parts, description.revision)
        self.dtype = np.dtype(np.float32 if graph else dtype_for(config.compute, target.platform))
        apply, size = (
            (graphs.applying(graph), 1) if graph else (self._apply, config.episode.group_size)
        )
        own = own_classes.is_own(config.model.name)  # its code may change unnoticed
        name = "" if own else repr(config.to_dict())
        self.embedder = Embedder(apply, self.dtype, self.input.sampling, size, target, name)
        self.sources: dict[Split, ClipSource] = {}

    @functools.cached_property
    def _encoder(self) -> Any:
        from jslr.models.build import build_encoder  # a graph needs no Flax

        return build_encoder(self.description.config, self.target)

    def _apply(self, variables: Any, clips: ClipBatch) -> jax.Array:
        return self._encoder.apply(variables, clips)

    def portable(self, variables: Any, clips: ClipBatch) -> jax.Array:
        """In float32, with no form that suits only one device."""
        from jslr.models.layers import Compute

        if self.graph:
            return graphs.applying(self.graph)(variables, clips)
        with jax.default_matmul_precision("highest"):
            return self._encoder.clone(compute=Compute(conv_form="native")).apply(variables, clips)

    def source(self, split: Split) -> ClipSource:
        if split not in self.sources:
            self.sources[split] = self.input.open(split)
        return self.sources[split]


class Model(abc.ABC):
    """It comes from a model file or from a run's checkpoint."""

    def __init__(
        self, path: Path, encoding: Encoding, weights: Weights, weights_id: str, step: int
    ) -> None:
        self.path, self.encoding, self.description = path, encoding, encoding.description
        self.weights, self.weights_id, self.step = weights, weights_id, step
        self.config = self.description.config
        self.similarity = Similarity(**self.config.similarity)
        self._embedded: dict[tuple[str, str], Embeddings] = {}

    @abc.abstractmethod
    def trained_signs(self) -> Dictionary:
        """The prototypes of the signs that it trained on, and their calibration."""

    @abc.abstractmethod
    def trained_on(self) -> np.ndarray:
        """The `marks` of every recording that it trained on, or that a model it began as did."""

    def training_signers(self) -> set[str]:
        return set()

    def earlier(self, weights_id: str) -> "Model | None":
        """The model that had these weights, where it was kept."""
        return None

    def default_dictionary(self) -> Dictionary:
        return self.trained_signs()

    def training_examples(self, dataset: Dataset | None = None) -> Embeddings:
        """Clip by clip where they can be had, else as prototypes. `dataset` is the training one."""
        if dataset is None or len(self.description.fingerprints) > 1:
            return self.trained_signs().examples
        return self.embed_split(dataset.split("train"))

    def training_dataset(self) -> Dataset:
        raise UserError(f"{self.path} holds no clips. Name the clips to score with --data.")

    def metrics(self) -> list[dict[str, float]]:
        """The lines that training logged, where they are kept."""
        return []

    @functools.cached_property
    def variables(self) -> dict[str, Any]:
        params, batch_stats = self.weights["params"]["encoder"], self.weights["batch_stats"]
        return jax.device_put({"params": params, "batch_stats": batch_stats})

    @property
    def classifier(self) -> dict[str, np.ndarray]:
        """The linear head, which is empty unless it trained as a classifier."""
        return self.weights["params"]["head"] if self.config.objective.name == "classifier" else {}

    def embed(self, source: ClipSource) -> np.ndarray:
        return self.encoding.embedder(self.variables, source)

    def embed_split(self, split: Split) -> Embeddings:
        key, origin = (split.dataset.fingerprint, split.name), split.dataset.origin
        if key not in self._embedded:
            self._embedded[key] = Embeddings.of(split, *self._vectors(split))
            if key[0] not in self.description.fingerprints:
                self.note_other_origin(origin)
        return self._embedded[key]

    def _vectors(self, split: Split) -> tuple[np.ndarray, np.ndarray]:
        """With whether each clip is still."""
        source, clip_input = self.encoding.source(split), self.encoding.input
        vectors = np.where(clip_input.usable(source)[:, None], self.embed(source), np.nan)
        return vectors, clip_input.still(source)

    def note_other_origin(self, origin: Origin) -> None:
        """Only where both origins are known: most pose files do not say what made them."""
        own = self.description.origin
        if own.modality == "frames" and origin.fit != own.fit:
            console.note(
                f"These frames were prepared with --fit {origin.fit}, and the model's training "
                f"frames with --fit {own.fit}. That can lower the accuracy."
            )
        makers = {each.extractor.lower().removesuffix(" holistic") for each in (origin, own)}
        if len(makers) > 1 and all(makers):
            console.note(
                f"These poses were found by {origin.extractor}, and the model's training poses by "
                f"{own.extractor}. The joints correspond, but the accuracy can be lower."
            )
