"""The episodic protocol."""

import dataclasses

import numpy as np

from jslr.data.batch import PADDING
from jslr.data.episodes import ClassIndex, EpisodeSampler, EpisodeSize
from jslr.data.labels import distinct_labels, label_numbers
from jslr.errors import require
from jslr.evaluation.accuracy import TOPS, Z95, Result, accuracies
from jslr.models.similarity import Similarity
from jslr.recognition.embeddings import Embeddings
from jslr.recognition.scoring import rank

EPISODE_QUERIES = 15
_BLOCK_VALUES = 2**20  # of gathered embeddings, so that a block stays in cache


def largest_episode(labels: np.ndarray, recordings: np.ndarray, way: int, shot: int) -> EpisodeSize:
    """`way` and `shot`, or the most that these clips allow."""
    counts = np.sort(ClassIndex(np.unique(labels, return_inverse=True)[1], recordings).counts)
    require(
        len(counts) > 1 and counts[-2] > 1,
        "Episodes need two classes with two different clips each.",
    )
    shot = min(shot, int(counts[-2]) - 1)
    return EpisodeSize(min(way, int((counts > shot).sum())), shot, EPISODE_QUERIES)


def score_episodic(
    clips: Embeddings, similarity: Similarity, size: EpisodeSize, episodes: int, seed: int = 0
) -> Result:
    """The mean over random episodes. A class takes part if it has more clips than `size.shot`."""
    require(episodes >= 2, "An episodic score needs at least 2 episodes.")
    names = distinct_labels(clips.labels.tolist())
    classes = label_numbers(clips.labels, names)
    index = ClassIndex(classes, clips.recordings)
    size = dataclasses.replace(size, query=max(1, min(size.query, index.counts.max() - size.shot)))
    draw = EpisodeSampler(index, size, names, size.shot).draw(np.random.default_rng(seed), episodes)
    queries = draw.query.reshape(episodes, -1)
    vectors = similarity.project(clips.vectors)
    truth = np.repeat(np.arange(size.way), size.query)[None]

    block = max(1, _BLOCK_VALUES // (size.way * (size.shot + size.query) * vectors.shape[1]))
    ranks = np.empty(queries.shape, int)
    for start in range(0, episodes, block):
        part = slice(start, start + block)
        logits = similarity.logits(vectors[queries[part]], vectors[draw.support[part]].mean(2))
        ranks[part] = rank(logits, truth).rank

    asked = queries != PADDING
    require(asked.any(1).sum() >= 2, "Every query has a twin in its episode's support.")
    result = accuracies(ranks[asked], classes[queries[asked]])
    for top in TOPS:
        means = ((ranks < top) & asked).sum(1)[asked.any(1)] / asked.sum(1)[asked.any(1)]
        reach = Z95 * means.std(ddof=1) / np.sqrt(len(means))
        result[f"top{top}"] = float(means.mean())
        result[f"top{top}_interval"] = np.clip(
            means.mean() + np.array([-reach, reach]), 0, 1
        ).tolist()
    return {
        "protocol": "episodic",
        **result,
        "classes": size.way,
        "way": size.way,
        "shot": size.shot,
        "episodes": episodes,
        "clips": len(clips),
        "classes_too_small": int((index.counts <= size.shot).sum()),
    }
