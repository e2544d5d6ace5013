"""Write a model as one file: FILE.jslr for jslr, or FILE.stablehlo to run with JAX alone."""

import argparse
from pathlib import Path

import jslr
from jslr.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument(
        "--out", type=Path, required=True, metavar="FILE", help="its suffix picks the form"
    )
    options.add_dictionary(parser)
    parser.add_argument(
        "--half", action="store_true", help="store 16-bit numbers, in half the size"
    )


def run(args: argparse.Namespace) -> None:
    recognizer = jslr.load(args.model)
    recognizer.export(
        args.out, args.dictionary and recognizer.dictionary(args.dictionary), args.half
    )
    print(f"Wrote {args.out} ({args.out.stat().st_size / 1e6:.1f} MB).")
