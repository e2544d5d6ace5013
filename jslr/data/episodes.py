"""Drawing the classes and clips of episodes."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jslr.data.batch import PADDING
from jslr.errors import UserError, require, some


@dataclasses.dataclass(frozen=True)
class EpisodeSize:
    way: int
    shot: int
    query: int

    def __post_init__(self) -> None:
        require(
            self.way >= 2 and self.shot >= 1 and self.query >= 1,
            "An episode needs at least 2 ways, 1 shot and 1 query, "
            f"not {self.way}, {self.shot} and {self.query}.",
        )


class Draw(NamedTuple):
    """Clip numbers, with PADDING where a class has too few."""

    support: np.ndarray  # (episodes, way, shot)
    query: np.ndarray  # (episodes, way, query)


class ClassIndex:
    """The clips of each class, counting a recording once within a class."""

    def __init__(self, labels: np.ndarray, recordings: np.ndarray) -> None:
        self.recordings = np.unique(recordings, return_inverse=True)[1]
        self.clips = np.unique(labels * len(labels) + self.recordings, return_index=True)[1]
        self.classes, self.starts, self.counts = np.unique(
            labels[self.clips], return_index=True, return_counts=True
        )

    @property
    def has_twin(self) -> np.ndarray:
        """For each clip, whether its recording is also in another class."""
        return np.bincount(self.recordings[self.clips])[self.recordings] > 1


def twin_families(labels: np.ndarray, recordings: np.ndarray) -> np.ndarray:
    """Labels numbered anew, with one number for all classes that shared recordings link."""
    from scipy import sparse

    columns = np.unique(recordings, return_inverse=True)[1]
    holds = sparse.csr_array((np.ones(len(labels)), (labels, columns)))
    return sparse.csgraph.connected_components(holds @ holds.T)[1][labels]


class EpisodeSampler:
    """A class takes part if it has `min_shot` + 1 clips: supports first, but always a query."""

    def __init__(
        self,
        index: ClassIndex,
        size: EpisodeSize,
        names: Sequence[str],
        min_shot: int = 1,
        classes: np.ndarray | None = None,
    ) -> None:
        """It draws among `classes`, by default all."""
        self.size, self._index = size, index
        among = np.isin(index.classes, index.classes if classes is None else classes)
        self._eligible = np.flatnonzero(among & (index.counts > min_shot))
        if len(self._eligible) < size.way:
            raise UserError(_shortage(index, among, size.way, min_shot + 1, names))

    @property
    def most_clips(self) -> int:
        """The number of clips in the fullest episode."""
        counts = np.sort(self._index.counts[self._eligible])[-self.size.way :]
        return int(np.minimum(counts, self.size.shot + self.size.query).sum())

    def episode(self, rng: np.random.Generator, number: int) -> Draw:
        return self.draw(rng)

    def draw(self, rng: np.random.Generator, episodes: int = 1) -> Draw:
        index, way, shot, query = self._index, self.size.way, self.size.shot, self.size.query
        classes = np.concatenate([rng.choice(self._eligible, way, False) for _ in range(episodes)])
        # Classes run along the last axis, since NumPy is slow along a short one.
        counts = index.counts[classes]
        picks = _distinct_below(rng, counts, shot + query)
        clips = np.where(picks >= 0, index.clips[index.starts[classes] + picks], PADDING)

        shots, columns = np.minimum(shot, counts - 1), np.arange(len(classes))
        support = np.where(np.arange(shot)[:, None] < shots, clips[:shot], PADDING)
        queries = clips[shots + np.arange(query)[:, None], columns]

        # One recording may stand under two labels; as a query it would match itself.
        episode = columns // way * len(index.recordings)
        in_support = (episode + index.recordings[support])[support != PADDING]
        queries[_among(episode + index.recordings[queries], in_support)] = PADDING
        return Draw(support.T.reshape(episodes, way, shot), queries.T.reshape(episodes, way, query))


class BatchSampler:
    """For the classifier: as many clips as an episode has, all queries, in shuffled epochs."""

    def __init__(self, clips: np.ndarray, size: EpisodeSize, seed: int) -> None:
        self.size, self._clips, self._seed = size, clips, seed
        self.most_clips = min(len(clips), size.way * (size.shot + size.query))

    def episode(self, rng: np.random.Generator, number: int) -> Draw:
        epochs, places = np.divmod(
            max(number - 1, 0) * self.most_clips + np.arange(self.most_clips), len(self._clips)
        )
        orders = [
            np.random.default_rng([self._seed, epoch, 1]).permutation(self._clips)
            for epoch in range(epochs[0], epochs[-1] + 1)
        ]
        clips = np.stack(orders)[epochs - epochs[0], places]
        return Draw(np.zeros((1, 1, 0), int), clips[None, None])


class MixedSampler:
    """Each episode comes from one of the samplers, chosen at random by their weights."""

    def __init__(
        self, samplers: Sequence[BatchSampler | EpisodeSampler], weights: Sequence[float]
    ) -> None:
        self._samplers, self._chances = samplers, np.divide(weights, sum(weights))
        self.size = max((each.size for each in samplers), key=lambda size: size.way)
        self.most_clips = max(each.most_clips for each in samplers)

    def episode(self, rng: np.random.Generator, number: int) -> Draw:
        return self._samplers[rng.choice(len(self._chances), p=self._chances)].episode(rng, number)


Sampler = BatchSampler | EpisodeSampler | MixedSampler


def _distinct_below(rng: np.random.Generator, limits: np.ndarray, size: int) -> np.ndarray:
    """(size, limits): distinct numbers under each limit, in random order, then negative ones.

    Floyd's algorithm, whose cost does not grow with the limits.
    """
    tops = np.maximum(limits - size + np.arange(size)[:, None], -1)
    shares, keys = rng.random((2, len(limits), size))
    picks = np.where(tops >= 0, (shares.T * (tops + 1)).astype(int), -1)
    for row in range(1, size):
        np.copyto(picks[row], tops[row], where=(picks[:row] == picks[row]).any(0))
    return picks[(keys + (picks.T < 0)).argsort().T, np.arange(len(limits))]


def _among(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """`np.isin`, at a fraction of its cost for an episode's few hundred numbers."""
    others = np.sort(others)
    return others.take(others.searchsorted(values), mode="clip") == values


def _shortage(
    index: ClassIndex, among: np.ndarray, way: int, needed: int, names: Sequence[str]
) -> str:
    small = np.flatnonzero(among & (index.counts < needed))
    usable = among.sum() - len(small)
    listed = [f"{names[index.classes[at]]} ({index.counts[at]})" for at in small]
    return (
        f"A {way}-way episode needs {way} classes with at least {needed} different clips, "
        f"and there are {usable}. "
        + (f"Too small: {some(listed, 8)}. " if listed else "")
        + (f"Use at most {usable} ways, or add clips." if usable >= 2 else "Add clips.")
    )
