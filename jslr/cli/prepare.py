"""Turn a collection of clips into a dataset."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source", type=Path, metavar="SOURCE", help="a manifest CSV, or a folder per sign"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DATASET")
    parser.add_argument("--modality", choices=["pose"], default="pose")
    parser.add_argument("--overwrite", action="store_true", help="replace a dataset at --out")


def run(args: argparse.Namespace) -> None:
    from jslr.ingest.prepare import prepare
    from jslr.ingest.sources import list_clips

    print(prepare(list_clips(args.source), args.out, args.overwrite))
