"""Write one self-contained HTML page on a run: its curves, its accuracy and its errors."""

import argparse
from pathlib import Path

from jslr.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_evaluation(parser)
    parser.add_argument(
        "--out", type=Path, default=Path("report.html"), help="default: report.html"
    )
    parser.add_argument(
        "--signs", nargs="+", default=[], metavar="SIGN", help="to map (default: the most confused)"
    )


def run(args: argparse.Namespace) -> None:
    from jslr import storage
    from jslr.evaluation.report.page import render

    storage.write_text(args.out, render(options.open_evaluation(args), args.signs))
    print(f"Wrote {args.out}.")
