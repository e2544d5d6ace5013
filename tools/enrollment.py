"""Enrolls signs that a run never trained on, 20 at a time from 3 clips each, and predicts the
rest of their clips. The split's other signs serve as unknown ones. See hold_out.py."""

import numpy as np
import tables
from scipy.stats import mannwhitneyu

from jslr.cli import reporting_errors
from jslr.data.labels import UNKNOWN, label_numbers
from jslr.errors import require
from jslr.evaluation import compare
from jslr.evaluation.accuracy import accuracies
from jslr.evaluation.evaluate import Evaluation
from jslr.recognition.embeddings import Embeddings
from jslr.recognition.scoring import Prototypes, rank

SIGNS, SHOTS, BINS = 20, 3, 10


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    bins = np.minimum(confidence * BINS, BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(right))


def measure(evaluation: Evaluation, with_trained: bool) -> list[object]:
    clips, trained = evaluation.clips, evaluation.model.trained_signs()
    clips = clips[np.random.default_rng(0).permutation(len(clips))]
    signs = list(dict.fromkeys(clips.labels))
    require(len(signs) > SIGNS, f"The split needs over {SIGNS} signs.")
    is_example = np.zeros(len(clips), bool)
    for sign in signs:
        is_example[np.flatnonzero(clips.labels == sign)[:SHOTS]] = True

    queries, columns = clips[~is_example], []
    for start in range(0, len(signs), SIGNS):
        examples = clips[is_example & np.isin(clips.labels, signs[start : start + SIGNS])]
        examples = Embeddings.joined(examples, trained.examples) if with_trained else examples
        prototypes = Prototypes(examples, evaluation.model.similarity)
        logits = np.concatenate([block for _, block in prototypes.logits(queries.vectors)])
        truth = label_numbers(queries.labels, prototypes.labels)
        confidence = trained.calibration.probabilities(logits).max(1)
        ranks, accepted = rank(logits, truth).rank, trained.calibration.known(logits)
        columns.append(
            (truth != UNKNOWN, ranks, confidence, logits.max(1), accepted, queries.labels)
        )
    known, ranks, confidence, closeness, accepted, labels = map(
        np.concatenate, zip(*columns, strict=True)
    )

    result = accuracies(ranks[known], labels[known])
    auroc = (
        mannwhitneyu(closeness[known], closeness[~known]).statistic / known.sum() / (~known).sum()
    )
    return [
        *(result["queries"], compare.top1([result]), compare.mean([result["top5"]])),
        f"{calibration_error(confidence[known], ranks[known] == 0):.3f}",
        f"{auroc:.3f}",
        f"{accepted[known].mean():.0%} / {accepted[~known].mean():.0%}",
    ]


def main() -> None:
    rows = [
        [name, dictionary, *measure(evaluation, with_trained)]
        for name, group in tables.seed_groups(tables.parser(__doc__).parse_args()).items()
        for evaluation in group
        for with_trained, dictionary in enumerate((f"{SIGNS} enrolled", "with the trained signs"))
    ]
    header = [
        "run",
        "dictionary",
        "queries",
        "top-1",
        "top-5",
        "calibration error",
        "AUROC",
        "known: enrolled / unknown",
    ]
    tables.print_table("Enrolled signs", header, rows)


if __name__ == "__main__":
    raise SystemExit(reporting_errors(main))
