"""Score a run on a split of a dataset."""

import argparse
from pathlib import Path

from jslr.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_run(parser)
    parser.add_argument("--data", type=Path, metavar="DATASET", help="default: the run's own")
    parser.add_argument("--split", help="default: test, or val where there is no test")
    parser.add_argument(
        "--support", type=Path, metavar="DATASET", help="its train split makes the prototypes"
    )
    parser.add_argument(
        "--protocol",
        choices=["global", "episodic"],
        help="default: global, or episodic where the run trained on none of the classes",
    )
    options.add_json(parser)


def run(args: argparse.Namespace) -> None:
    from jslr import runtime, storage
    from jslr.evaluation.evaluate import choose_split, describe, evaluate
    from jslr.evaluation.model import Model

    runtime.enable_compilation_cache()
    model = Model.load(args.run)
    split = choose_split(model.run, args.data, args.split)
    result = evaluate(model, split, args.protocol, args.support)
    print(describe(result))
    if args.json:
        storage.write_json(args.json, result)
