"""PCDR, ICDR and PRC. The RGB paper gives no formulas, so these are this project's reading."""

import numpy as np

from jslr.data.labels import label_numbers
from jslr.models.similarity import Similarity
from jslr.recognition.embeddings import Embeddings
from jslr.recognition.scoring import Prototypes, logit_blocks, rank

_EUCLIDEAN = Similarity()


def embedding_metrics(clips: Embeddings, similarity: Similarity) -> dict[str, float]:
    """Euclidean, after `similarity.project`. Each prototype is the mean of all its clips."""
    vectors = similarity.project(clips.vectors)
    prototypes = Prototypes(clips, similarity)
    truth = label_numbers(clips.labels, prototypes.labels)
    sizes = np.bincount(truth)
    if len(sizes) < 2:
        return {}

    ratios, reciprocal_ranks = np.empty((2, len(clips)))
    for block, logits in logit_blocks(vectors, prototypes.vectors, _EUCLIDEAN):
        reciprocal_ranks[block] = 1 / (1 + rank(logits, truth[block]).rank)
        is_own = truth[block, None] == np.arange(len(sizes))
        ratios[block] = logits[is_own] / np.where(is_own, -np.inf, logits).max(1)
    metrics = {"prc": float(reciprocal_ranks.mean())}
    # A twin can be another class's whole prototype, at distance 0, and would swamp the mean.
    if not (twins := prototypes.index.has_twin).all():
        metrics["pcdr"] = float(ratios[~twins].mean())

    within = overall = 0.0
    for block, logits in logit_blocks(vectors, vectors, _EUCLIDEAN):
        np.fill_diagonal(logits[:, block], 0)
        within += float(logits[truth[block, None] == truth].sum(dtype=np.float64))
        overall += float(logits.sum(dtype=np.float64))
    pairs_within, pairs_across = (sizes * (sizes - 1)).sum(), len(clips) ** 2 - (sizes**2).sum()
    if pairs_within:
        metrics["icdr"] = float(within / pairs_within / ((overall - within) / pairs_across))
    return metrics
