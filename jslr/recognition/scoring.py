"""Ranking prototypes for queries, a block at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jslr.data.episodes import ClassIndex
from jslr.data.labels import UNKNOWN, distinct_labels, label_numbers
from jslr.models.similarity import Similarity
from jslr.recognition.embeddings import Embeddings

UNRANKED = np.iinfo(np.int32).max  # the rank of a class that has no prototype
_BLOCK_VALUES = 2**24
_STILL_SHARE = 0.3  # of its examples, for a sign to count as a still one
Blocks = Iterator[tuple[slice, np.ndarray]]  # some queries, and their (queries, classes) logits


class Prototypes:
    """The mean embedding of each label. A recording listed twice under one label counts once."""

    def __init__(self, support: Embeddings, similarity: Similarity) -> None:
        self.similarity, support = similarity, support.usable
        self.labels = distinct_labels(support.labels.tolist())
        self.index = ClassIndex(label_numbers(support.labels, self.labels), support.recordings)
        vectors, counts = support.vectors[self.index.clips], support.counts[self.index.clips]
        self.counts = np.add.reduceat(counts, self.index.starts)
        still = np.add.reduceat(support.still[self.index.clips] * counts, self.index.starts)
        self.still = still >= _STILL_SHARE * self.counts
        self.vectors = vectors.astype(np.float32, copy=False)
        self.vectors[counts == 1] = similarity.project(self.vectors[counts == 1])
        if len(vectors) > len(self.labels):
            shares = counts / self.counts.repeat(self.index.counts)
            self.vectors *= shares[:, None].astype(np.float32)
            self.vectors = np.add.reduceat(self.vectors, self.index.starts)

    def anonymous(self) -> Embeddings:
        """One entry for each sign, which names no clip and no signer."""
        blank = np.full(len(self.labels), "")
        return Embeddings(
            self.vectors, np.array(self.labels), blank, blank, blank, blank, self.counts, self.still
        )

    def logits(self, queries: np.ndarray) -> Blocks:
        return logit_blocks(queries, self.vectors, self.similarity)


def logit_blocks(queries: np.ndarray, prototypes: np.ndarray, similarity: Similarity) -> Blocks:
    size = max(1, _BLOCK_VALUES // len(prototypes))
    for start in range(0, len(queries), size):
        block = slice(start, start + size)
        yield block, similarity.logits(queries[block], prototypes)


class Ranking(NamedTuple):
    rank: np.ndarray  # of the true class, from 0
    guess: np.ndarray  # the best class


def rank(logits: np.ndarray, truth: np.ndarray) -> Ranking:
    """A tie goes to the lower class number, as in a prediction."""
    own = np.take_along_axis(logits, truth[..., None], axis=-1)
    earlier = np.arange(logits.shape[-1]) < truth[..., None]
    beaten = np.count_nonzero((logits > own) | ((logits == own) & earlier), axis=-1)
    unranked = (truth == UNKNOWN) | ~np.isfinite(own[..., 0])
    return Ranking(np.where(unranked, UNRANKED, beaten), logits.argmax(-1))


def leave_one_out_logits(clips: Embeddings, prototypes: Prototypes) -> Blocks:
    """As `Prototypes.logits` for the support itself, with each clip taken out of its own class."""
    similarity, truth = prototypes.similarity, label_numbers(clips.labels, prototypes.labels)
    for block, logits in prototypes.logits(clips.vectors):
        vectors, own = clips.vectors[block], truth[block]
        counts = prototypes.counts[own, None].astype(np.float32)
        others = prototypes.vectors[own] * counts - similarity.project(vectors)
        others /= np.maximum(counts - 1, 1)
        own_logits = similarity.logits(vectors[:, None], others[:, None])[:, 0]
        logits[np.arange(len(own)), own] = np.where(counts > 1, own_logits, -np.inf)[:, 0]
        yield block, logits


def highest(logits: np.ndarray, top: int) -> np.ndarray:
    """Best first; a tie goes to the lower class number."""
    top = min(top, len(logits))
    close = np.flatnonzero(logits >= np.partition(logits, -top)[-top])
    return close[np.argsort(-logits[close], kind="stable")][:top]
