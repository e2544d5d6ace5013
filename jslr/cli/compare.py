"""Set runs side by side: a table of their scores, and their training curves.

Runs that differ only in their seed share a row. The keys in which rows differ are columns.
"""

import argparse
from pathlib import Path

from jslr.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("models", nargs="+", metavar="RUN", help="run folders or .jslr files")
    options.add_clips_to_score(parser)
    options.add_output(
        parser,
        "--out",
        "picture",
        default=Path("compare.png"),
        help="the curves (default: compare.png)",
    )
    options.add_json(parser, "comparison")


def run(args: argparse.Namespace) -> None:
    from jslr import outputs
    from jslr.errors import require
    from jslr.evaluation import compare
    from jslr.evaluation.report.plots import compared_curves

    require(args.out.suffix.lower() in (".png", ".svg"), "--out must end in .png or .svg.")
    groups = compare.seed_groups(args.models)
    rows = compare.rows(groups, args.data, args.split)
    print(compare.table(rows))
    if args.json:
        outputs.write_json(args.json, "comparison", rows)
    curves = {name: [model.metrics() for model in group] for name, group in groups.items()}
    if any(map(any, curves.values())):
        with outputs.writing(args.out, "picture") as file:
            file.write(compared_curves(curves, args.out.suffix[1:].lower()))
        print(f"\nThe curves are drawn in {args.out}.")
