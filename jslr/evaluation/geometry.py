"""PCDR, ICDR and PRC. The RGB paper gives no formulas, so these are this project's reading."""

import dataclasses

import numpy as np

from jslr.data.labels import distinct_labels, label_numbers
from jslr.evaluation.accuracy import Result
from jslr.models.similarity import Similarity
from jslr.recognition.embeddings import Embeddings
from jslr.recognition.scoring import Blocks, Prototypes, leave_one_out_logits, logit_blocks, rank

_EUCLIDEAN = Similarity()


def embedding_metrics(clips: Embeddings, similarity: Similarity) -> Result:
    """Euclidean, after `similarity.project`. A clip is left out of its own prototype."""
    vectors = similarity.project(clips.vectors)
    clips = dataclasses.replace(clips, vectors=vectors)
    if len(distinct_labels(clips.labels.tolist())) < 2:
        return {}
    prototypes = Prototypes(clips, _EUCLIDEAN)
    truth = label_numbers(clips.labels, prototypes.labels)
    sizes = np.bincount(truth)

    def measured(blocks: Blocks, counted: np.ndarray) -> Result:
        ratios, reciprocal_ranks = np.empty((2, len(clips)))
        for block, logits in blocks:
            reciprocal_ranks[block] = 1 / (1.0 + rank(logits, truth[block]).rank)
            is_own = truth[block, None] == np.arange(len(sizes))
            ratios[block] = logits[is_own] / np.where(is_own, -np.inf, logits).max(1)
        # A twin can be another class's whole prototype, at distance 0, and would swamp the mean.
        kept = {
            "prc": reciprocal_ranks[counted],
            "pcdr": ratios[counted & ~prototypes.index.has_twin],
        }
        return {name: float(values.mean()) for name, values in kept.items() if len(values)}

    paired = prototypes.counts[truth] > 1
    metrics = measured(leave_one_out_logits(clips, prototypes), paired)
    metrics["geometry_clips"] = int(paired.sum())
    metrics["paper_geometry"] = measured(prototypes.logits(vectors), np.ones(len(clips), bool))

    within = overall = 0.0
    for block, logits in logit_blocks(vectors, vectors, _EUCLIDEAN):
        np.fill_diagonal(logits[:, block], 0)
        within += float(logits[truth[block, None] == truth].sum(dtype=np.float64))
        overall += float(logits.sum(dtype=np.float64))
    pairs_within, pairs_across = (sizes * (sizes - 1)).sum(), len(clips) ** 2 - (sizes**2).sum()
    if pairs_within:
        metrics["icdr"] = float(within / pairs_within / ((overall - within) / pairs_across))
    return metrics
