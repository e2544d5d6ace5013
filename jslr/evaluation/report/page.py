"""Gathering a report's contents, and filling the template."""

import collections
import importlib.util
import io
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from jslr.config import flatten
from jslr.data.dataset import Split
from jslr.data.inspection import clip_images
from jslr.data.labels import UNKNOWN, distinct_labels, label_key, label_numbers
from jslr.errors import UserError, require
from jslr.evaluation import wording
from jslr.evaluation.accuracy import Result
from jslr.evaluation.evaluate import Evaluation
from jslr.evaluation.report import plots
from jslr.recognition.embeddings import Embeddings

_PAIRS, _MATRIX_SIGNS, _MAP_SIGNS, _BARS = 9, 30, 10, 24
_FRAMES, _SIZE, _FRAME_MS = 24, 200, 90
_UMAP_LEAST_CLIPS = 10


def render(evaluation: Evaluation, signs: Sequence[str] = ()) -> str:
    """Signs that the run never trained on get episodes, and their errors from leave-one-out."""
    model, unseen = evaluation.model, evaluation.default_protocol == "episodic"
    detail = evaluation.full() if unseen else evaluation.global_()
    results = (
        [evaluation.episodic(), detail] if unseen else [detail, *filter(None, [detail.get("head")])]
    )
    support = evaluation.clips if unseen else evaluation.support
    confused = [pair[key] for pair in detail["confused"] for key in ("label", "guess")]
    by_key = {
        label_key(name): name for name in [*confused, *(row["name"] for row in detail["by_class"])]
    }
    notable = list(by_key.values())

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    return environment.get_template("report.html").render(
        name=model.path.name,
        config=flatten(model.config),
        results=results,
        detail=detail,
        geometry=wording.geometry(evaluation.geometry()),
        wording=wording,
        curves=model.metrics() and plots.curves(model.metrics(), model.step),
        breakdowns=_breakdowns(detail),
        confusion=plots.confusion(detail, notable[:_MATRIX_SIGNS]),
        maps=_maps(
            evaluation, None if unseen else support, distinct_labels(signs) or notable[:_MAP_SIGNS]
        ),
        pairs=_pairs(evaluation, detail, support, unseen),
        classes=_class_rows(detail),
    )


def _breakdowns(result: Result) -> dict[str, str]:
    figures = {}
    for key, what in (
        ("by_shots", "support clips of the sign"),
        ("by_signer", "signer"),
        ("by_source", "source"),
    ):
        rows = result[key]
        if len(rows) > 1 or key == "by_shots":
            least = sorted((row["queries"] for row in rows), reverse=True)[:_BARS][-1]
            figures[what] = plots.bars(
                [row for row in rows if row["queries"] >= least][:_BARS], what
            )
    return figures


def _class_rows(result: Result) -> list[Result]:
    guesses: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for error in result["errors"]:
        guesses[error["label"]][error["guess"]] += 1
    rows = [row | {"taken_for": guesses[row["name"]].most_common(3)} for row in result["by_class"]]
    return sorted(rows, key=lambda row: (row["top1"], -row["queries"]))


def _maps(
    evaluation: Evaluation, support: Embeddings | None, signs: Sequence[str]
) -> dict[str, str]:
    clips = Embeddings.joined(evaluation.clips, *([support] if support else []))
    classes = label_numbers(clips.labels, signs)
    absent = [sign for at, sign in enumerate(signs) if at not in classes]
    require(not absent, f"There are no clips of {', '.join(absent)} to map.")
    chosen = np.flatnonzero(classes != UNKNOWN)
    vectors = evaluation.model.similarity.project(clips.vectors[chosen])
    vectors = vectors - vectors.mean(0)
    left, strengths, _ = np.linalg.svd(vectors, full_matrices=False)
    layouts = {"PCA": np.pad(left * strengths, ((0, 0), (0, 1)))[:, :2]}
    if importlib.util.find_spec("umap") and len(chosen) >= _UMAP_LEAST_CLIPS:
        import umap

        with warnings.catch_warnings(action="ignore"):
            layouts["UMAP"] = umap.UMAP(min(15, len(chosen) - 1), random_state=0).fit_transform(
                vectors
            )
    is_query = chosen < len(evaluation.clips)
    return {
        name: plots.sign_map(points, classes[chosen], is_query, signs, name)
        for name, points in layouts.items()
    }


def _pairs(
    evaluation: Evaluation, result: Result, support: Embeddings, unseen: bool
) -> list[dict[str, Any]]:
    """Each pair's misread clip, beside the nearest clip of the sign that it was taken for."""
    clips, pairs = evaluation.clips, []
    try:
        examples = evaluation.split if unseen else evaluation.support_split
    except UserError:  # the training dataset is gone
        examples = None
    for pair in result["confused"][:_PAIRS]:
        query = int(np.flatnonzero(clips.ids == pair["clip"])[0])
        rivals = np.flatnonzero(label_numbers(support.labels, [pair["guess"]]) == 0)
        closeness = evaluation.model.similarity.logits(
            clips.vectors[[query]], support.vectors[rivals]
        )
        # Prototypes name no clip, and other datasets may have supplied the support.
        name = support.ids[rivals[closeness.argmax()]]
        nearest = np.flatnonzero(examples.ids == name if examples else False)
        pairs.append(
            pair
            | {
                "query": _animation(evaluation.split, query),
                "rival": examples and len(nearest) and _animation(examples, int(nearest[0])),
            }
        )
    return pairs


def _animation(split: Split, clip: int) -> str:
    first, *others = clip_images(split, clip, _FRAMES, _SIZE)
    content = io.BytesIO()
    first.save(content, "WEBP", save_all=True, append_images=others, duration=_FRAME_MS, loop=0)
    return plots.data_uri("webp", content.getvalue())
