"""Embeddings with what is known of their clips. Every protocol works on these alone."""

import dataclasses
from pathlib import Path

import numpy as np

from jslr import storage
from jslr.data.dataset import Split


@dataclasses.dataclass(frozen=True)
class Embeddings:
    """Each field has one entry per clip."""

    vectors: np.ndarray
    labels: np.ndarray  # names
    recordings: np.ndarray
    ids: np.ndarray
    signers: np.ndarray
    sources: np.ndarray
    counts: np.ndarray  # of clips: 1, or more for a vector that is already a sign's prototype

    @classmethod
    def of(cls, split: Split, vectors: np.ndarray) -> "Embeddings":
        origins = split.recordings, split.ids, split.signers, split.sources
        return cls(vectors, split.label_names, *origins, np.ones(len(split), int))

    @classmethod
    def joined(cls, *parts: "Embeddings") -> "Embeddings":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def save(self, path: Path) -> None:
        with storage.replacing(path) as file:
            np.savez(file, **{key: value for key, value in vars(self).items() if key != "counts"})

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, chosen: np.ndarray) -> "Embeddings":
        return Embeddings(**{name: values[chosen] for name, values in vars(self).items()})
