"""Times opening a dataset's training clips, and the loader's episodes without a training step."""

import argparse
import functools
import sys
from pathlib import Path

from jslr.benchmark.timing import rate, seconds_of
from jslr.cli import reporting_errors
from jslr.config import load_config
from jslr.data.dataset import Dataset
from jslr.data.loader import prefetched
from jslr.training.trainer import Trainer

_SECONDS = 6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="made by jslr prepare")
    parser.add_argument("--config", default="fast_200way", help="a preset's name, or a file")
    args = parser.parse_args()
    split = Dataset(args.dataset).split("train")
    trainer = Trainer(load_config(args.config), split)

    print(f"opening: {seconds_of(lambda: trainer.loader):.2f} s for {len(split)} clips")
    make = functools.partial(trainer.loader.episode, indexed=trainer.input.modality == "pose")
    with prefetched(make, range(1, 2**31)) as episodes:
        rates = rate(lambda: next(episodes), lambda: None, _SECONDS)
    print("loader: {median:.1f} episodes/s ({min:.1f} to {max:.1f})".format(**rates))


if __name__ == "__main__":
    sys.exit(reporting_errors(main))
