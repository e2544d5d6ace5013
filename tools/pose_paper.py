"""The tables of "Data-Efficient American Sign Language Recognition via Few-Shot Prototypical
Networks", from run folders."""

import dataclasses
from pathlib import Path

import tables

from jslr.cli import reporting_errors
from jslr.evaluation import compare
from jslr.evaluation.evaluate import Evaluation, choose_split

# Top-1, top-5 and top-10 on WLASL-2000's test split.
PUBLISHED = {
    "classifier, head": "30.37 / 59.24 / 70.26",
    "50-way prototypes": "40.62 / 75.40 / 83.46",
    "100-way prototypes": "43.43 / 76.79 / 84.02",
    "200-way prototypes": "43.75 / 77.10 / 84.50",
}
WLASL_TEST = 2878, 2000  # clips, classes
HEADER = ("run", "method", "queries", "top-1", "top-5", "top-10", "published")


def rows(name: str, group: list[Evaluation]) -> list[list[object]]:
    model, results = group[0].model, [evaluation.global_() for evaluation in group]
    methods = {f"{model.config.episode.way}-way prototypes": results}
    if model.classifier:
        methods = {
            "classifier, head": [each["head"] for each in results],
            "classifier, prototypes": results,
        }
    same_data = (results[0]["queries"], results[0]["classes"]) == WLASL_TEST
    return [
        [
            *(name, method, scores[0]["queries"], compare.top1(scores)),
            *(compare.mean([score[key] for score in scores]) for key in ("top5", "top10")),
            PUBLISHED.get(method, "") if same_data else "other data",
        ]
        for method, scores in methods.items()
    ]


def main() -> None:
    parser = tables.parser(__doc__)
    parser.add_argument(
        "--cross", type=Path, metavar="DATASET", help="queries from another dataset"
    )
    args = parser.parse_args()
    groups = tables.seed_groups(args)
    everything = [row for name, group in groups.items() for row in rows(name, group)]
    tables.print_table("Prototypes against the classifier", HEADER, everything)
    by_way = sorted(
        (row for row in everything if "-way" in row[1]), key=lambda row: int(row[1].split("-")[0])
    )
    tables.print_table("Episode width", HEADER, by_way)

    if args.cross:
        split = choose_split(next(iter(groups.values()))[0].model, args.cross, None)
        moved = {
            name: [dataclasses.replace(each, split=split) for each in group]
            for name, group in groups.items()
        }
        tables.print_table(
            "Queries from another dataset",
            HEADER,
            [row for item in moved.items() for row in rows(*item)],
        )

    pairs = [
        (name, pair["label"], pair["guess"], pair["count"], pair["twins"])
        for name, group in groups.items()
        for pair in group[0].global_()["confused"][:5]
    ]
    tables.print_table(
        "Most confused pairs, of the first seed",
        ("run", "sign", "taken for", "errors", "with a twin"),
        pairs,
    )


if __name__ == "__main__":
    raise SystemExit(reporting_errors(main))
