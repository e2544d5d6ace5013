"""Embeddings with what is known of their clips. Every protocol works on these alone."""

import dataclasses
from pathlib import Path

import numpy as np

from jslr import outputs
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
    # Of clips: 1, more for what is already a sign's prototype, and 0 where no hand is seen.
    counts: np.ndarray
    still: np.ndarray  # whether the hands keep still, or might

    @classmethod
    def of(cls, split: Split, vectors: np.ndarray, still: np.ndarray) -> "Embeddings":
        """NaN marks a clip that shows too little to embed."""
        origins = split.recordings, split.ids, split.signers, split.sources
        shown = ~np.isnan(vectors[:, 0])
        return cls(
            np.where(shown[:, None], vectors, 0), split.label_names, *origins, shown * 1, still
        )

    @classmethod
    def joined(cls, *parts: "Embeddings") -> "Embeddings":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def save(self, path: Path) -> None:
        with outputs.writing(path, "file of embeddings") as file:
            np.savez(
                file,
                **{
                    key: value
                    for key, value in vars(self).items()
                    if key not in ("counts", "still")
                },
            )

    @property
    def usable(self) -> "Embeddings":
        return self if self.counts.all() else self[self.counts > 0]

    def check(self) -> None:
        """For what was read from a file."""
        vectors, *texts, counts, still = vars(self).values()
        columns = [*((text, "U") for text in texts), (counts, "i"), (still, "b")]
        if not (
            (vectors.ndim, vectors.dtype.kind) == (2, "f")
            and all((x.shape, x.dtype.kind) == ((len(vectors),), kind) for x, kind in columns)
            and np.isfinite(vectors).all()
            and (counts > 0).all()
        ):
            raise ValueError("its arrays do not fit together")

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, chosen: np.ndarray) -> "Embeddings":
        return Embeddings(**{name: values[chosen] for name, values in vars(self).items()})
