"""Write one self-contained HTML page on a model: its curves, its accuracy and its errors."""

import argparse
from pathlib import Path

from jslr.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_evaluation(parser)
    options.add_output(
        parser, "--out", "report", default=Path("report.html"), help="default: report.html"
    )
    parser.add_argument(
        "--signs", nargs="+", default=[], metavar="SIGN", help="to map (default: the most confused)"
    )


def run(args: argparse.Namespace) -> None:
    from jslr import outputs
    from jslr.evaluation.report.page import render
    from jslr.evaluation.request import open_evaluation

    given = args.model, args.data, args.split, args.support, args.synonyms
    with open_evaluation(*given, **options.reading(args)) as evaluation:
        page = render(evaluation, args.signs)
    with outputs.writing(args.out, "report") as file:
        file.write(page.encode())
    print(f"Wrote {args.out}.")
