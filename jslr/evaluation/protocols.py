"""The protocols that rank a whole dictionary. Episodes are in `episodic`."""

import dataclasses
from collections.abc import Iterable

import numpy as np

from jslr.data.episodes import ClassIndex
from jslr.data.labels import UNKNOWN, distinct_labels, label_numbers
from jslr.errors import require
from jslr.evaluation.accuracy import Result, accuracies
from jslr.evaluation.breakdowns import Outcome, summarise
from jslr.evaluation.exposure import Exposure
from jslr.evaluation.synonyms import Synonyms
from jslr.models.similarity import Similarity
from jslr.recognition.embeddings import Embeddings
from jslr.recognition.metric import Metric
from jslr.recognition.scoring import UNRANKED, Blocks, Prototypes, leave_one_out_logits, rank

FOLDS = 5


@dataclasses.dataclass(frozen=True)
class Scorer:
    """A query always counts as wrong if it shows no hand, or if its class has no support."""

    similarity: Similarity
    synonyms: Synonyms | None = None
    exposure: Exposure = dataclasses.field(default_factory=Exposure)
    adapts: bool = False  # the metric, to each support

    def against(self, queries: Embeddings, support: Embeddings) -> Outcome:
        if self.adapts:
            metric = Metric.fit(support, self.similarity)
            queries, support = metric.applied(queries), metric.applied(support)
        prototypes = Prototypes(support, self.similarity)
        twins = np.isin(queries.recordings, support.recordings)
        return self.ranked(
            queries, prototypes.logits(queries.vectors), prototypes.labels, prototypes.counts, twins
        )

    def ranked(
        self,
        queries: Embeddings,
        blocks: Blocks,
        labels: list[str],
        counts: np.ndarray,
        twins: np.ndarray,
    ) -> Outcome:
        truth = label_numbers(queries.labels, labels)
        ranks, guesses = np.empty((2, len(queries)), int)
        for block, logits in blocks:
            accepted = truth[block]
            if self.synonyms:
                accepted = self.synonyms.best_accepted(
                    queries.labels[block], accepted, labels, logits
                )
            ranks[block], guesses[block] = rank(logits, accepted)
        ranks[queries.counts == 0] = UNRANKED
        shots = np.where(truth == UNKNOWN, 0, counts[truth])
        return Outcome(ranks, np.array(labels)[guesses], shots, twins)

    def in_turns(
        self, queries: Embeddings, turns: Iterable[tuple[np.ndarray, Embeddings]]
    ) -> Outcome:
        """Each turn is a mask of queries, with the support that those are scored against."""
        count = len(queries)
        whole = Outcome(
            np.full(count, UNRANKED),
            np.full(count, "", object),
            np.zeros(count, int),
            np.zeros(count, bool),
        )
        for asked, support in turns:
            if asked.any() and support.counts.any():
                for column, part in zip(whole, self.against(queries[asked], support), strict=True):
                    column[asked] = part
        return whole

    def global_(
        self, queries: Embeddings, support: Embeddings, disjoint: str | None = None
    ) -> Result:
        """One prototype per class. With `disjoint`, not from the query's own signer or source."""
        if disjoint:
            own, theirs = getattr(queries, f"{disjoint}s"), getattr(support, f"{disjoint}s")
            require("" not in (*own, *theirs), f"Not every clip names its {disjoint}.")
            outcome = self.in_turns(
                queries, ((own == name, support[theirs != name]) for name in np.unique(own))
            )
        else:
            outcome = self.against(queries, support)
        return summarise("global", queries, outcome, support.labels, self.exposure) | {
            "disjoint": disjoint
        }

    def full(self, clips: Embeddings) -> Result:
        """Leave-one-out. The RGB paper leaves each clip in its own prototype, which flatters."""
        prototypes = Prototypes(clips, self.similarity)
        twins = ClassIndex(
            label_numbers(clips.labels, prototypes.labels), clips.recordings
        ).has_twin
        blocks = leave_one_out_logits(clips, prototypes)
        outcome = self.ranked(clips, blocks, prototypes.labels, prototypes.counts - 1, twins)
        paper = accuracies(self.against(clips, clips).ranks, clips.labels)
        return summarise("full", clips, outcome, clips.labels, self.exposure) | {
            "with_own_clip": paper
        }

    def kfold(self, clips: Embeddings, seed: int = 0) -> Result:
        """Each class is dealt over the folds, so one of under five clips misses some."""
        classes = label_numbers(clips.labels, distinct_labels(clips.labels.tolist()))
        recordings = np.unique(clips.recordings, return_inverse=True)[1]
        shuffled = np.random.default_rng(seed).permutation(len(clips))[recordings]
        folds = np.unique(classes * len(clips) + shuffled, return_inverse=True)[1] % FOLDS
        turns = ((folds == fold, clips[folds != fold]) for fold in range(FOLDS))
        outcome = self.in_turns(clips, turns)
        scores = [float((outcome.ranks[folds == fold] == 0).mean()) for fold in np.unique(folds)]
        spread = {
            "folds": scores,
            "fold_mean": float(np.mean(scores)),
            "fold_std": float(np.std(scores, ddof=1)) if len(scores) > 1 else 0.0,
        }
        return summarise("kfold", clips, outcome, clips.labels, self.exposure) | spread
