"""Name the sign in each clip."""

import argparse
from pathlib import Path

from jslr.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_run(parser)
    parser.add_argument("clips", type=Path, nargs="+", metavar="CLIP", help="a pose file")
    parser.add_argument("--top", type=int, default=5, help="signs to list (default: 5)")
    options.add_json(parser)


def run(args: argparse.Namespace) -> None:
    from jslr import runtime, storage
    from jslr.evaluation.model import Model
    from jslr.evaluation.predict import predict

    runtime.enable_compilation_cache()
    results = predict(Model.load(args.run), args.clips, args.top)
    for result in results:
        print(result["clip"] + ("" if result["known"] else ": no sign is close"))
        for sign in result["signs"]:
            print(f"  {sign['probability']:6.1%}  {sign['label']}")
    if args.json:
        storage.write_json(args.json, results)
