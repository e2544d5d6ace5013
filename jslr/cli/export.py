"""Write preprocessing, encoder and dictionary as one StableHLO file that runs without jslr."""

import argparse
from pathlib import Path

import jslr
from jslr.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_run(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="FILE")
    options.add_dictionary(parser)


def run(args: argparse.Namespace) -> None:
    from jslr import storage
    from jslr.export import export

    recognizer = jslr.load(args.run)
    serialized = export(recognizer, recognizer.dictionary(args.dictionary))
    with storage.replacing(args.out) as file:
        file.write(serialized)
    print(f"Wrote {args.out}. Load it with jax.export.deserialize.")
