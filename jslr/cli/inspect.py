"""Summarise a dataset and draw some of its clips, so that faults show before training."""

import argparse
from pathlib import Path

from jslr.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", type=Path, metavar="DATASET")
    options.add_output(
        parser, "--out", "picture", metavar="PNG", help="default: <dataset name>_samples.png"
    )


def run(args: argparse.Namespace) -> None:
    from jslr import outputs
    from jslr.data.dataset import Dataset
    from jslr.data.inspection import sample_sheet, summary

    dataset = Dataset(args.dataset)
    print(summary(dataset))
    out = args.out or Path(f"{dataset.path.name}_samples.png")
    outputs.write_picture(out, sample_sheet(dataset))
    print(f"Samples are drawn in {out}.")
