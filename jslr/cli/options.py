"""Flags that several commands share."""

import argparse
import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from jslr import outputs, storage
from jslr.errors import require
from jslr.ingest.extractors.choice import DEFAULT_PRESET, NAMES
from jslr.ingest.reading import Reading

_PREFIX = "--config."


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is no whole number above 0")
    return int(text)


def number(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError(text)
    return value


def _frame_size(text: str) -> tuple[int, int]:
    width, _, height = text.lower().partition("x")
    return positive(width), positive(height)


def add_reading(parser: argparse.ArgumentParser, collections: bool = True) -> None:
    """A flag for each field of `Reading`."""
    if collections:
        group = parser.add_argument_group("collections, where jslr asks for one of these")
        group.add_argument("--label", help="the sign that all the clips show")
        group.add_argument(
            "--sign-level",
            type=positive,
            metavar="N",
            help="which level of nested folders names the signs; 1 is the outermost",
        )
        group.add_argument(
            "--columns", metavar="FIELD=COLUMN,...", help="of a manifest, as path=File,label=Word"
        )
    group = parser.add_argument_group("pose files")
    group.add_argument(
        "--layout",
        help="coco, mediapipe or openpose, or the parts in order, as body,left,right,face; "
        "default: found from the skeleton",
    )
    group.add_argument("--axes", help="their order, as joints,frames,values; default: by shape")
    group.add_argument(
        "--frame-size", type=_frame_size, metavar="WxH", help="for files that do not state it"
    )
    group = parser.add_argument_group("poses from video")
    group.add_argument(
        "--extractor",
        choices=NAMES,
        help=f"default: the one that suits the model, or {DEFAULT_PRESET}",
    )
    group.add_argument(
        "--fps",
        type=number,
        help="read about this many frames a second; default: 15 for mediapipe, else all. "
        "It is also the rate of pose files that state none",
    )
    group.add_argument(
        "--model-folder",
        type=Path,
        metavar="DIR",
        help="where the extractors' files are kept; default: $JSLR_MODELS, or the user's cache",
    )
    group.add_argument("--detector-model", type=Path, metavar="ONNX", help="a local YOLOX")
    group.add_argument("--pose-model", type=Path, metavar="ONNX", help="a local whole-body RTMPose")
    group.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")


def reading(args: argparse.Namespace) -> dict[str, Any]:
    names = (field.name for field in dataclasses.fields(Reading))
    return {name: getattr(args, name) for name in names if name in args}


def add_output(parser: argparse.ArgumentParser, flag: str, kind: str, **options: Any) -> None:
    name = parser.add_argument(flag, type=Path, **options).dest
    parser.get_default("outputs")[name] = kind


def check_outputs(args: argparse.Namespace) -> None:
    """Before any work. Every other path on the command line counts as an input."""
    given = {name: getattr(args, name) for name in args.outputs if getattr(args, name)}
    others = (value for name, value in vars(args).items() if name not in given)
    values = [each for value in others for each in (value if isinstance(value, list) else [value])]
    for name, path in given.items():
        outputs.check(path, args.outputs[name], (each for each in values if isinstance(each, Path)))
    files = [path.resolve() for path in given.values() if not storage.is_stream(path)]
    require(len(set(files)) == len(files), "Two outputs have the same name. Give each its own.")


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", help="asl2000, a training run's folder, or a .jslr file"
    )


def add_clips_to_score(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data",
        type=Path,
        metavar="DATASET",
        help="a dataset, or any source that prepare takes; default: the run's own",
    )
    parser.add_argument("--split", help="default: test, or val where there is no test")


def add_evaluation(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add_clips_to_score(parser)
    add_reading(parser)
    parser.add_argument(
        "--support", type=Path, metavar="DATASET", help="its train split makes the prototypes"
    )
    parser.add_argument(
        "--synonyms",
        type=Path,
        metavar="CSV",
        help="a line for each group of labels that count as one",
    )


def add_dictionary(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--dictionary",
        type=Path,
        help="from `jslr enroll`; default: the model's own signs",
    )


def add_threshold(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--threshold",
        type=number,
        help="the closeness at which a sign counts as known; default: fitted to the dictionary",
    )


def add_json(parser: argparse.ArgumentParser, kind: str) -> None:
    add_output(parser, "--json", kind, metavar="FILE", help="also write the result as JSON")


def add_config(parser: argparse.ArgumentParser, default: str | None = None) -> None:
    parser.add_argument(
        "--config",
        required=default is None,
        default=default,
        help="a config file, or a preset's name such as demo; --config.KEY=VALUE changes a key",
    )


def split_overrides(argv: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Takes out `--config.KEY=VALUE` and `--config.KEY VALUE`, which argparse cannot declare."""
    rest, overrides, words = [], {}, iter(argv)
    for word in words:
        if not word.startswith(_PREFIX):
            rest.append(word)
            continue
        key, has_value, value = word.removeprefix(_PREFIX).partition("=")
        if not has_value:
            value = next(words, "--")
            require(not value.startswith("--"), f"{word} needs a value, as in {word}=VALUE.")
        overrides[key] = value
    return rest, overrides
