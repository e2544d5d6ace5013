"""List the signs that look most like a given one."""

import argparse

import jslr
from jslr.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("sign", metavar="SIGN")
    options.add_dictionary(parser)
    parser.add_argument(
        "--top", type=options.positive, default=5, help="signs to list (default: 5)"
    )


def run(args: argparse.Namespace) -> None:
    recognizer = jslr.load(args.model)
    found = recognizer.similar(args.sign, recognizer.dictionary(args.dictionary), args.top)
    print("closeness  sign")
    for label, closeness in found:
        print(f"{closeness:9.1f}  {label}")
