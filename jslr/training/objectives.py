"""Losses on an episode's embeddings."""

import dataclasses
import functools
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import optax

from jslr.data.batch import Targets
from jslr.errors import require
from jslr.models.cpu.barriers import stored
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
        supports = (targets.way == ways[:, None]) & targets.is_support
        shares = supports / supports.sum(1, keepdims=True)
        prototypes = shares @ self.similarity.project(embeddings)
        logits = self.similarity.logits(embeddings, prototypes)
        # Two ways may share a label, where twins have merged them. They are no rivals.
        alike = (targets.label[:, None] == (supports * targets.label).max(1)) & (
            targets.way[:, None] != ways
        )
        logits = jnp.where(alike, jax.lax.stop_gradient(logits.mean(1, keepdims=True)), logits)
        loss, accuracy = _cross_entropy(logits, targets.way, targets.is_query, self.smoothing)
        if self.proxies:
            logits = self.similarity.logits(embeddings, head["proxies"])
            filled = targets.is_support | targets.is_query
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
    logits: jax.Array, truth: jax.Array, counted: jax.Array, smoothing: float
) -> tuple[jax.Array, jax.Array]:
    weights = counted / jnp.maximum(counted.sum(), 1)
    right = logits.argmax(-1) == truth
    return (_losses(logits, truth, smoothing) * weights).sum(), (right * weights).sum()


def _losses_forward(logits: jax.Array, truth: jax.Array, smoothing: float) -> Any:
    logits = stored(logits)
    normaliser = jax.nn.logsumexp(logits, -1)
    own = jnp.take_along_axis(logits, truth[:, None], -1)[:, 0]
    losses = normaliser - (1 - smoothing) * own - smoothing * logits.mean(-1)
    return losses, (logits, truth, normaliser)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _losses(logits: jax.Array, truth: jax.Array, smoothing: float) -> jax.Array:
    """Each clip's cross-entropy. The derived gradient takes several passes over the logits."""
    return _losses_forward(logits, truth, smoothing)[0]


def _losses_backward(smoothing: float, saved: Any, grad: jax.Array) -> tuple[jax.Array, None]:
    logits, truth, normaliser = stored(saved)
    wanted = optax.smooth_labels(jax.nn.one_hot(truth, logits.shape[-1]), smoothing)
    return stored((jnp.exp(logits - normaliser[:, None]) - wanted) * grad[:, None]), None


_losses.defvjp(_losses_forward, _losses_backward)
