"""Summarise a dataset and draw some of its clips, so that faults show before training."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", type=Path, metavar="DATASET")
    parser.add_argument(
        "--out", type=Path, metavar="PNG", help="default: <dataset name>_samples.png"
    )


def run(args: argparse.Namespace) -> None:
    from jslr import storage
    from jslr.data.dataset import Dataset
    from jslr.data.inspection import sample_sheet, summary

    dataset = Dataset(args.dataset)
    print(summary(dataset))
    out = args.out or Path(f"{dataset.path.name}_samples.png")
    with storage.replacing(out) as file:
        sample_sheet(dataset).save(file, "PNG")
    print(f"Samples are drawn in {out}.")
