"""Find a dictionary's signs in a long video or pose file, with their times.

It finds signs that are made one at a time, as in a lesson. It does not read fluent signing.
"""

import argparse
import dataclasses
from pathlib import Path

import jslr
from jslr.cli import options
from jslr.errors import require


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("recording", type=Path, metavar="RECORDING", help="a video or a pose file")
    options.add_dictionary(parser)
    options.add_threshold(parser)
    options.add_json(parser, "list of spotted signs")
    options.add_output(
        parser, "--out", "annotation file", metavar="FILE", help="FILE.eaf for ELAN, or FILE.vtt"
    )
    options.add_reading(parser, collections=False)


def run(args: argparse.Namespace) -> None:
    from jslr import outputs
    from jslr.ingest.poses.files import POSE_SUFFIXES
    from jslr.recognition import annotations

    form = args.out and args.out.suffix.lower()
    require(form in (None, ".eaf", ".vtt"), "--out must end in .eaf, for ELAN, or in .vtt.")
    recognizer = jslr.load(args.model, **options.reading(args))
    spots = recognizer.spot(args.recording, recognizer.dictionary(args.dictionary), args.threshold)
    for spot in spots:
        print(f"{spot.start:8.2f} to {spot.end:8.2f} s  {spot.probability:6.1%}  {spot.label}")
    print(f"{len(spots)} signs were found in {args.recording}.")
    if args.json:
        outputs.write_json(args.json, "list of spotted signs", list(map(dataclasses.asdict, spots)))
    if args.out:
        is_video = args.recording.is_file() and args.recording.suffix.lower() not in POSE_SUFFIXES
        video = args.recording if is_video else None
        with outputs.writing(args.out, "annotation file") as file:
            is_eaf = form == ".eaf"
            file.write(
                annotations.eaf(spots, video, args.out.parent)
                if is_eaf
                else annotations.webvtt(spots)
            )
