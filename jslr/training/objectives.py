"""Losses on an episode's embeddings."""

import dataclasses
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import optax

from jslr.data.batch import Targets
from jslr.models.similarity import Similarity


class Objective(Protocol):
    def init(self, key: jax.Array, width: int) -> dict[str, Any]:
        """The objective's own parameters."""
        ...

    def __call__(
        self, head: dict[str, Any], embeddings: jax.Array, targets: Targets
    ) -> tuple[jax.Array, jax.Array]:
        """Loss and accuracy, from (clips, width) embeddings and targets of shape (clips,)."""
        ...


@dataclasses.dataclass(frozen=True)
class PrototypeLoss:
    way: int
    similarity: Similarity

    def init(self, key: jax.Array, width: int) -> dict[str, Any]:
        return {}

    def __call__(
        self, head: dict[str, Any], embeddings: jax.Array, targets: Targets
    ) -> tuple[jax.Array, jax.Array]:
        members = (targets.way == jnp.arange(self.way)[:, None]) & targets.is_support
        shares = members / members.sum(1, keepdims=True)
        prototypes = shares @ self.similarity.project(embeddings)
        logits = self.similarity.logits(embeddings, prototypes)
        return _cross_entropy(logits, targets.way, targets.is_query)


def _cross_entropy(
    logits: jax.Array, truth: jax.Array, counted: jax.Array
) -> tuple[jax.Array, jax.Array]:
    weights = counted / jnp.maximum(counted.sum(), 1)
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, truth)
    return (losses * weights).sum(), ((logits.argmax(-1) == truth) * weights).sum()
