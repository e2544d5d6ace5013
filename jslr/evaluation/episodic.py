"""The episodic protocol."""

import dataclasses

import numpy as np

from jslr.data.batch import PADDING
from jslr.data.episodes import ClassIndex, Draw, EpisodeSampler, EpisodeSize
from jslr.data.labels import distinct_labels, label_numbers
from jslr.errors import UserError, require
from jslr.evaluation.accuracy import TOPS, Z95, Result, accuracies
from jslr.evaluation.exposure import Exposure
from jslr.models.similarity import Similarity
from jslr.recognition.embeddings import Embeddings
from jslr.recognition.metric import Metric
from jslr.recognition.scoring import UNRANKED, rank

EPISODE_QUERIES = 15
_DISJOINT_TRIES = 200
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
    clips: Embeddings,
    similarity: Similarity,
    size: EpisodeSize,
    episodes: int,
    exposure: Exposure | None = None,
    disjoint: str | None = None,
    adapts: bool = False,
) -> Result:
    """The mean over random episodes. A class takes part if it has more clips than `size.shot`."""
    require(episodes >= 2, "An episodic score needs at least 2 episodes.")
    names = distinct_labels(clips.labels.tolist())
    classes = label_numbers(clips.labels, names)
    index = ClassIndex(classes, clips.recordings)
    size = dataclasses.replace(size, query=max(1, min(size.query, index.counts.max() - size.shot)))
    sampler, rng = EpisodeSampler(index, size, names, size.shot), np.random.default_rng(0)
    if disjoint:
        draw = _disjoint_draw(clips, index, disjoint, size, episodes, rng)
    else:
        draw = sampler.draw(rng, episodes)
    queries = draw.query.reshape(episodes, -1)
    vectors = np.where(clips.counts[:, None] > 0, similarity.project(clips.vectors), 0)
    truth = np.repeat(np.arange(size.way), size.query)[None]

    block = max(1, _BLOCK_VALUES // (size.way * (size.shot + size.query) * vectors.shape[1]))
    ranks = np.empty(queries.shape, int)
    for episode in range(episodes * adapts):
        support = clips[draw.support[episode].ravel()]
        metric = Metric.fit(support, similarity)
        shots = similarity.project(metric(support.vectors)) * (support.counts[:, None] > 0)
        means = shots.reshape(size.way, size.shot, -1).mean(1, np.float32)
        logits = similarity.logits(metric(clips.vectors[queries[episode]]), means)
        ranks[episode] = rank(logits, truth[0]).rank
    for start in range(0, episodes * (not adapts), block):
        part = slice(start, start + block)
        shown = np.maximum(clips.counts[draw.support[part]].sum(2, keepdims=True), 1)
        prototypes = vectors[draw.support[part]].sum(2) / shown.astype(np.float32)
        logits = similarity.logits(vectors[queries[part]], prototypes)
        ranks[part] = rank(logits, truth).rank

    ranks[clips.counts[queries] == 0] = UNRANKED
    asked = queries != PADDING
    require(asked.any(1).sum() >= 2, "Every query has a twin in its episode's support.")

    def score(kept: np.ndarray) -> Result:
        counted = np.zeros_like(asked)
        counted[asked] = kept
        result, used = accuracies(ranks[counted], classes[queries[counted]]), counted.any(1)
        for top in TOPS if used.sum() > 1 else ():
            means = ((ranks < top) & counted).sum(1)[used] / counted.sum(1)[used]
            reach = Z95 * means.std(ddof=1) / np.sqrt(len(means)) * np.array([-1, 1])
            result[f"top{top}"] = float(means.mean())
            result[f"top{top}_interval"] = np.clip(means.mean() + reach, 0, 1).tolist()
        return result

    no_twins = np.zeros(asked.sum(), bool)  # the draw leaves them out
    return {
        "protocol": "episodic",
        **score(~no_twins),
        **(exposure or Exposure()).account(clips, queries[asked], no_twins, score),
        "disjoint": disjoint,
        "classes": size.way,
        "way": size.way,
        "shot": size.shot,
        "episodes": episodes,
        "clips": len(clips),
        "classes_too_small": int((index.counts <= size.shot).sum()),
    }


def _disjoint_draw(
    clips: Embeddings,
    index: ClassIndex,
    kind: str,
    size: EpisodeSize,
    episodes: int,
    rng: np.random.Generator,
) -> Draw:
    """Each episode holds out some signers or sources, who give all its queries and no support."""
    names, makers = np.unique(getattr(clips, f"{kind}s"), return_inverse=True)
    require("" not in names, f"Not every clip names its {kind}.")
    support = np.empty((episodes, size.way, size.shot), int)
    queries = np.full((episodes, size.way, size.query), PADDING)
    for episode in range(episodes):
        for _ in range(_DISJOINT_TRIES):
            held = rng.permutation(len(names)) <= rng.integers(max(1, len(names) // 2))
            asked = np.add.reduceat(held[makers[index.clips]].astype(int), index.starts)
            eligible = np.flatnonzero((asked > 0) & (index.counts - asked >= size.shot))
            if len(eligible) >= size.way:
                break
        else:
            raise UserError(
                f"Too few classes have {size.shot} clips by some {kind}s and a query by another "
                f"for {size.way} ways. Lower --way or --shot."
            )
        for way, at in enumerate(rng.choice(eligible, size.way, replace=False)):
            own = rng.permutation(index.clips[index.starts[at] :][: index.counts[at]])
            chosen = own[held[makers[own]]][: size.query]
            support[episode, way] = own[~held[makers[own]]][: size.shot]
            queries[episode, way, : len(chosen)] = chosen
        twins = np.isin(index.recordings[queries[episode]], index.recordings[support[episode]])
        queries[episode, twins] = PADDING
    return Draw(support, queries)
