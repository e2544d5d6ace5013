"""Name the sign in each clip."""

import argparse
import dataclasses
from pathlib import Path

import jslr
from jslr.cli import options
from jslr.errors import ClipError, require, some


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument(
        "clips",
        type=Path,
        nargs="+",
        metavar="CLIP",
        help="a video, a pose file, or a folder of them",
    )
    options.add_dictionary(parser)
    parser.add_argument(
        "--top", type=options.positive, default=5, help="signs to list (default: 5)"
    )
    options.add_threshold(parser)
    options.add_json(parser, "list of predictions")
    options.add_reading(parser, collections=False)


def run(args: argparse.Namespace) -> None:
    from jslr import console, outputs
    from jslr.ingest.finding import find_clips

    found = [find_clips(given) for given in args.clips]
    paths = [path for each in found for path in each.clips]
    if others := [str(path) for each in found for path in each.others]:
        console.note(f"Passed over, as no video or pose file: {some(others)}.")
    require(paths, f"{args.clips[0]} holds no video or pose file.")
    faults: list[ClipError] = []

    def skip(error: ClipError) -> None:
        faults.append(error)
        console.note(str(error))

    recognizer = jslr.load(args.model, **options.reading(args))
    predictions = recognizer.predict(
        paths, recognizer.dictionary(args.dictionary), args.top, skip, args.threshold
    )
    for prediction in predictions:
        print(prediction.clip + ("" if prediction.known else ": no sign is close. The least far:"))
        for sign in prediction.signs:
            print(f"  {sign.probability:6.1%}  {sign.label}")
        if prediction.several:
            print("  This clip seems to hold several signs; `jslr spot` finds each.")
    if args.json:
        outputs.write_json(
            args.json, "list of predictions", list(map(dataclasses.asdict, predictions))
        )
    require(not faults, f"{len(faults)} of {len(paths)} clips could not be used.")
