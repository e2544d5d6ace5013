"""A protocol's result, from what became of each query."""

import collections
from typing import NamedTuple

import numpy as np

from jslr.data.labels import distinct_labels, label_key
from jslr.evaluation.accuracy import Result, accuracies, wilson_interval
from jslr.evaluation.exposure import Exposure
from jslr.recognition.embeddings import Embeddings
from jslr.recognition.scoring import UNRANKED

_CONFUSED_PAIRS = 50


class Outcome(NamedTuple):
    """Each field has one entry per query."""

    ranks: np.ndarray  # of the true class, from 0
    guesses: np.ndarray  # label names
    shots: np.ndarray  # support clips of the true class
    twins: np.ndarray  # whether the same recording is in the support


def summarise(
    protocol: str,
    queries: Embeddings,
    outcome: Outcome,
    support_labels: np.ndarray,
    exposure: Exposure,
) -> Result:
    right = outcome.ranks == 0
    errors = [
        {
            "label": str(queries.labels[at]),
            "guess": str(outcome.guesses[at]),
            "clip": str(queries.ids[at]),
            "twin": bool(outcome.twins[at]),
        }
        for at in np.flatnonzero(~right & (outcome.ranks != UNRANKED))
    ]
    return {
        "protocol": protocol,
        **accuracies(outcome.ranks, queries.labels),
        "classes": len(distinct_labels(support_labels.tolist())),
        "queries_without_support": int(((outcome.ranks == UNRANKED) & (queries.counts > 0)).sum()),
        **exposure.account(
            queries,
            np.arange(len(queries)),
            outcome.twins,
            lambda kept: accuracies(outcome.ranks[kept], queries.labels[kept]),
        ),
        "by_shots": _grouped(right, outcome.shots),
        "by_signer": _grouped(right, queries.signers),
        "by_source": _grouped(right, queries.sources),
        "by_class": _grouped(right, queries.labels),
        "confused": _confused(errors),
        "errors": errors,
    }


def _grouped(right: np.ndarray, keys: np.ndarray) -> list[Result]:
    names, groups = np.unique(keys, return_inverse=True)
    rows = zip(
        names.tolist(),
        np.bincount(groups, right).astype(int).tolist(),
        np.bincount(groups).tolist(),
        strict=True,
    )
    return [
        {
            "name": name,
            "queries": count,
            "top1": hits / count,
            "top1_interval": wilson_interval(hits, count),
        }
        for name, hits, count in rows
        if name != ""
    ]


def _confused(errors: list[Result]) -> list[Result]:
    """Pairs of signs by their errors in both directions, each with its first error."""
    pairs = collections.defaultdict(list)
    for error in errors:
        pairs[frozenset(map(label_key, (error["label"], error["guess"])))].append(error)
    ordered = sorted(pairs.values(), key=len, reverse=True)[:_CONFUSED_PAIRS]
    return [
        each[0] | {"count": len(each), "twins": sum(error["twin"] for error in each)}
        for each in ordered
    ]
