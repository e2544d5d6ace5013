"""Losses on an episode's embeddings."""

import dataclasses
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import optax

from jslr.data.batch import Targets
from jslr.errors import require
from jslr.models.layers import truncated_normal
from jslr.models.similarity import Similarity, classifier_logits

Head = dict[str, Any]


class Objective(Protocol):
    def init(self, key: jax.Array, width: int) -> Head:
        """The objective's own parameters."""
        ...

    def __call__(
        self, head: Head, embeddings: jax.Array, targets: Targets
    ) -> tuple[jax.Array, jax.Array]:
        """Loss and accuracy, from (clips, width) embeddings and targets of shape (clips,)."""
        ...


@dataclasses.dataclass(frozen=True)
class PrototypeLoss:
    """With `proxies`, every clip is also ranked against a learnt vector for each class.

    Each of an encoder's `members` has its own part of the embedding, and its own loss on it.
    """

    way: int
    similarity: Similarity
    classes: int = 0
    smoothing: float = 0.0
    proxies: float = 0.0  # that loss's weight
    members: int = 1
    leave_one_out: bool = False  # every clip is a query, against the others of its class

    def __post_init__(self) -> None:
        require(0 <= self.smoothing < 1, "objective.smoothing must be from 0 to under 1.")

    def init(self, key: jax.Array, width: int) -> Head:
        shape = (*[self.members] * (self.members > 1), self.classes, width // self.members)
        return {"proxies": 0.02 * jax.random.normal(key, shape)} if self.proxies else {}

    def __call__(
        self, head: Head, embeddings: jax.Array, targets: Targets
    ) -> tuple[jax.Array, jax.Array]:
        if self.members == 1:
            return self._member(head, embeddings, targets)
        parts = embeddings.reshape(len(embeddings), self.members, -1).swapaxes(0, 1)
        losses, accuracies = jax.vmap(self._member, (0, 0, None))(head, parts, targets)
        return losses.mean(), accuracies.mean()

    def _member(
        self, head: Head, embeddings: jax.Array, targets: Targets
    ) -> tuple[jax.Array, jax.Array]:
        ways = jnp.arange(self.way)
        filled, own = targets.is_support | targets.is_query, targets.way == ways[:, None]
        supports = own & (filled if self.leave_one_out else targets.is_support)
        present = supports.any(1)  # an episode may have fewer classes than `way`
        shares = supports / jnp.maximum(supports.sum(1, keepdims=True), 1)
        prototypes = shares @ self.similarity.project(embeddings)
        logits = self.similarity.logits(embeddings, prototypes)
        asked = targets.is_query & present[targets.way]
        if self.leave_one_out:
            counts = supports.sum(1)[targets.way, None]
            others = prototypes[targets.way] * counts - self.similarity.project(embeddings)
            others /= jnp.maximum(counts - 1, 1)
            alone = self.similarity.logits(embeddings[:, None], others[:, None])[:, 0]
            logits, asked = jnp.where(own.T, alone, logits), filled & (counts[:, 0] > 1)
        # Two ways may share a label, where twins have merged them. They are no rivals.
        alike = (targets.label[:, None] == (supports * targets.label).max(1)) & (
            targets.way[:, None] != ways
        )
        neutral = jax.lax.stop_gradient(logits.mean(1, keepdims=True, where=present))
        logits = jnp.where(alike, neutral, logits)
        loss, accuracy = _cross_entropy(logits, targets.way, asked, self.smoothing, present[None])
        if self.proxies:
            logits = self.similarity.logits(embeddings, head["proxies"])
            loss += self.proxies * _cross_entropy(logits, targets.label, filled, self.smoothing)[0]
        return loss, accuracy


@dataclasses.dataclass(frozen=True)
class ClassifierLoss:
    """The baseline: a linear layer with an output for each training class."""

    classes: int
    smoothing: float = 0.0

    def init(self, key: jax.Array, width: int) -> Head:
        return {
            "kernel": truncated_normal(key, (width, self.classes)),
            "bias": jnp.zeros(self.classes),
        }

    def __call__(
        self, head: Head, embeddings: jax.Array, targets: Targets
    ) -> tuple[jax.Array, jax.Array]:
        logits = classifier_logits(head, embeddings)
        return _cross_entropy(logits, targets.label, targets.is_query, self.smoothing)


def _cross_entropy(
    logits: jax.Array,
    truth: jax.Array,
    counted: jax.Array,
    smoothing: float,
    present: jax.Array | None = None,
) -> tuple[jax.Array, jax.Array]:
    """The mean loss and accuracy of the `counted` clips, among the classes that are `present`."""
    wanted = optax.smooth_labels(jax.nn.one_hot(truth, logits.shape[-1]), smoothing, where=present)
    losses = optax.softmax_cross_entropy(logits, wanted, where=present)
    right = (logits if present is None else jnp.where(present, logits, -jnp.inf)).argmax(
        -1
    ) == truth
    weights = counted / jnp.maximum(counted.sum(), 1)
    return (losses * weights).sum(), (right * weights).sum()
