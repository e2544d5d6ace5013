"""Times opening a dataset's training clips, and the loader's episodes without a training step."""

import argparse
import functools
import sys
import time
from pathlib import Path

from jslr.benchmark.timing import rate
from jslr.cli import reporting_errors
from jslr.config import load_config
from jslr.data.dataset import Dataset
from jslr.data.loader import prefetched
from jslr.target import Target
from jslr.training.recipe import Recipe

_SECONDS = 6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="made by jslr prepare")
    parser.add_argument("--config", default="fast_200way", help="a preset's name, or a file")
    args = parser.parse_args()
    split = Dataset(args.dataset).split("train")
    recipe = Recipe(load_config(args.config), [split], Target.present())

    started = time.perf_counter()
    loader = recipe.open_loader()
    print(f"opening: {time.perf_counter() - started:.2f} s for {len(split)} clips")
    make = functools.partial(loader.episode, indexed=recipe.input.modality == "pose")
    with prefetched(make, range(1, 2**31)) as episodes:
        rates = rate(lambda: next(episodes), lambda: None, _SECONDS)
    print("loader: {median:.1f} episodes/s ({min:.1f} to {max:.1f})".format(**rates))


if __name__ == "__main__":
    sys.exit(reporting_errors(main))
