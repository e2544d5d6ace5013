"""Comparing runs, grouped over their seeds."""

import collections
import json
import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from jslr import Name, console
from jslr.errors import UserError
from jslr.evaluation import wording
from jslr.evaluation.accuracy import Result
from jslr.evaluation.request import open_evaluation
from jslr.opening import open_model
from jslr.recognition.model import Model
from jslr.training.run import identity

Groups = dict[str, list[Model]]
_DETAILS = "by_", "errors", "confused", "grid", "head"


def _settings(model: Model) -> dict[str, Any]:
    """What makes two runs differ, other than their seed."""
    settings = identity(model.config) | {key: model.config[key] for key in ("steps", "epochs")}
    del settings["seed"]
    data = " + ".join(mark[:8] for mark in model.description.fingerprints)
    return settings | {"compute.dtype": model.config.compute.dtype, "dataset": data}


def seed_groups(names: Iterable[Name]) -> Groups:
    """Runs that differ only in their seed, under the first one's name. A copy counts once."""
    groups: dict[str, dict[str, Model]] = collections.defaultdict(dict)
    for model in map(open_model, names):
        group = groups[json.dumps(_settings(model), sort_keys=True)]
        if (first := group.setdefault(model.weights_id, model)) is not model:
            console.note(f"{model.path} has the same weights as {first.path}, so it counts once.")
    named: Groups = {}
    for first, *others in (group.values() for group in groups.values()):
        named[str(first.path) if first.path.name in named else first.path.name] = [first, *others]
    return named


def rows(groups: Groups, data: Path | None = None, split: str | None = None) -> list[Result]:
    """Each run is scored as `jslr evaluate` scores it by default."""
    settings = [_settings(group[0]) for group in groups.values()]
    keys = dict.fromkeys(key for each in settings for key in each)
    differing = [key for key in keys if any(s.get(key) != settings[0].get(key) for s in settings)]
    found = []
    for (name, group), own in zip(groups.items(), settings, strict=True):
        row: Result = {"name": name, "runs": [str(model.path) for model in group]}
        row |= {"settings": {key: own.get(key) for key in differing}}
        try:
            found.append(row | {"results": [_score(model, data, split) for model in group]})
        except UserError as error:
            found.append(row | {"results": [], "unscored": str(error)})
    if not any(row["results"] for row in found) and (data or split):
        raise UserError(str(found[0]["unscored"]))
    return found


def _score(model: Model, data: Path | None, split: str | None) -> Result:
    with open_evaluation(model, data, split) as evaluation:
        result = evaluation.score()
    return {key: value for key, value in result.items() if not key.startswith(_DETAILS)}


def table(rows: Sequence[Result]) -> str:
    lines = [["run", "seeds", *rows[0]["settings"], "scored on", "queries", "top-1", "top-5"]]
    notes = []
    for row in rows:
        settings = ("" if value is None else value for value in row["settings"].values())
        scores, results = [""] * 4, row["results"]
        if results:
            task = f"{results[0]['split']}: {wording.task(results[0])}"
            scores = [
                task,
                results[0]["queries"],
                top1(results),
                mean([r["top5"] for r in results]),
            ]
        lines.append([row["name"], len(row["runs"]), *settings, *scores])
        remarks = wording.remarks(results[0]) if results else [row["unscored"]]
        notes += [f"{row['name']}: {remark}" for remark in remarks]
    legend = "Scores are percentages: over seeds with ± their deviation, else with a 95% interval."
    return "\n".join([console.markdown_table(lines), "", legend, *notes])


def mean(values: Sequence[float], scale: float = 100, digits: int = 2) -> str:
    """With the standard deviation, if there are several."""
    text = f"{scale * statistics.mean(values):.{digits}f}"
    return text + (f" ± {scale * statistics.stdev(values):.{digits}f}" if len(values) > 1 else "")


def top1(results: Sequence[Result]) -> str:
    """Over seeds with the standard deviation; for one run with its 95% interval."""
    low, high = results[0]["top1_interval"]
    interval = f" ({100 * low:.1f} to {100 * high:.1f})" if len(results) == 1 else ""
    return mean([result["top1"] for result in results]) + interval
