"""How close an embedding is to a prototype. The loss calls this with JAX, scoring with NumPy."""

import dataclasses
from collections.abc import Mapping

from jslr.data.batch import Array
from jslr.errors import require

DISTANCES = ("euclidean", "squared", "cosine")
_TINY = 1e-12  # keeps the square root's gradient finite


@dataclasses.dataclass(frozen=True)
class Similarity:
    distance: str = "euclidean"
    scale: float = 1.0

    def __post_init__(self) -> None:
        require(self.distance in DISTANCES, f"similarity.distance must be one of {DISTANCES}.")
        require(self.scale > 0, "similarity.scale must be above 0.")

    def project(self, embeddings: Array) -> Array:
        """Embeddings as they enter a prototype's mean: of unit length for cosine."""
        if self.distance != "cosine":
            return embeddings
        return embeddings * (_squared_norm(embeddings) + _TINY)[..., None] ** -0.5

    def logits(self, queries: Array, prototypes: Array) -> Array:
        """(..., queries, width) and (..., classes, width) to (..., queries, classes)."""
        if self.distance == "cosine":
            return self.scale * self.project(queries) @ self.project(prototypes).mT
        # Distances ignore a shared offset, and removing it avoids cancellation below.
        centre = prototypes[..., :1, :]
        queries, prototypes = queries - centre, prototypes - centre
        squared = (-2 * queries) @ prototypes.mT
        squared += _squared_norm(queries)[..., None]
        squared += _squared_norm(prototypes)[..., None, :]
        xp = squared.__array_namespace__()
        squared = xp.maximum(squared, _TINY)
        return -self.scale * (xp.sqrt(squared) if self.distance == "euclidean" else squared)


def classifier_logits(head: Mapping[str, Array], embeddings: Array) -> Array:
    return embeddings @ head["kernel"] + head["bias"]


def _squared_norm(vectors: Array) -> Array:
    return vectors.__array_namespace__().vecdot(vectors, vectors)
