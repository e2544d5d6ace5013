"""Flags that several commands share."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from jslr.errors import require
from jslr.ingest.extractors import DEFAULT_PRESET, PRESETS, ExtractorChoice

_PREFIX = "--config."


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is no whole number above 0")
    return int(text)


def add_extractor(parser: argparse.ArgumentParser) -> "argparse._ArgumentGroup":
    group = parser.add_argument_group("poses from video (needs the 'pose' extra)")
    group.add_argument(
        "--extractor", choices=PRESETS, help=f"default: the model's, or {DEFAULT_PRESET}"
    )
    group.add_argument("--detector-model", type=Path, metavar="ONNX", help="a local YOLOX")
    group.add_argument("--pose-model", type=Path, metavar="ONNX", help="a local whole-body RTMPose")
    group.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    return group


def extractor_choice(args: argparse.Namespace) -> ExtractorChoice:
    return ExtractorChoice(args.extractor, args.detector_model, args.pose_model, args.device)


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a training run's folder, or a .jslr file")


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
    add_extractor(parser)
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


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the result as JSON")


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
