"""The tables of "Few-Shot Training of Prototype Networks for Sign Language Recognition",
from run folders."""

import itertools
import math

import jax
import tables

from jslr.cli import reporting_errors
from jslr.errors import UserError
from jslr.evaluation import compare
from jslr.evaluation.evaluate import Evaluation

WAYS, SHOTS = (5, 10), (1, 5, 10)
PUBLISHED_EPISODES, PUBLISHED_FULL = {(5, 10): "92.0"}, "94.33"  # of SlowFast at 5/3/2
LSA64_TEST = 600, 12  # clips, classes


def is_published(evaluation: Evaluation) -> bool:
    config, labels = evaluation.model.config, evaluation.split.labels
    same_data = (len(labels), len(set(labels))) == LSA64_TEST
    return same_data and (config.model.name, config.episode.way) == ("slowfast", 5)


def episodes(group: list[Evaluation], way: int, shot: int) -> str:
    try:
        ours = compare.top1([evaluation.episodic([way], [shot]) for evaluation in group])
    except UserError:
        return "too few clips"
    published = PUBLISHED_EPISODES.get((way, shot)) if is_published(group[0]) else None
    return ours + (f"; published {published}" if published else "")


def backbone(name: str, group: list[Evaluation]) -> list[object]:
    model, full = group[0].model, [evaluation.full() for evaluation in group]
    size, geometry = model.config.episode, [evaluation.geometry() for evaluation in group]
    geometry = [each | each.get("paper_geometry", {}) for each in geometry]
    return [
        name,
        f"{size.way}/{size.shot}/{size.query}",
        f"{sum(leaf.size for leaf in jax.tree.leaves(model.variables['params'])):,}",
        full[0]["queries"],
        compare.top1(full),
        compare.top1([result["with_own_clip"] for result in full]),
        PUBLISHED_FULL if is_published(group[0]) else "",
        *(
            compare.mean([each[key] for each in geometry], 1, 3) if key in geometry[0] else ""
            for key in ("pcdr", "icdr", "prc")
        ),
    ]


def folds(name: str, group: list[Evaluation]) -> list[object]:
    by_fold = list(zip(*(evaluation.kfold()["folds"] for evaluation in group), strict=True))
    means = [math.fsum(seeds) / len(seeds) for seeds in by_fold]
    return [name, ", ".join(map(compare.mean, by_fold)), compare.mean(means)]


def main() -> None:
    groups = tables.seed_groups(tables.parser(__doc__).parse_args())
    settings = list(itertools.product(WAYS, SHOTS))
    tables.print_table(
        "Episodes",
        ["run", *(f"{way}-way {shot}-shot" for way, shot in settings)],
        [
            [name, *(episodes(group, *setting) for setting in settings)]
            for name, group in groups.items()
        ],
    )
    header = [
        "run",
        "episode",
        "parameters",
        "clips",
        "leave-one-out",
        "with own clip",
        "published",
        "PCDR with own clip",
        "ICDR",
        "PRC with own clip",
    ]
    tables.print_table(
        "Backbones, on the full protocol", header, list(itertools.starmap(backbone, groups.items()))
    )
    tables.print_table(
        "5-fold", ["run", "folds", "mean"], list(itertools.starmap(folds, groups.items()))
    )


if __name__ == "__main__":
    raise SystemExit(reporting_errors(main))
