"""Flags that several commands share."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from jslr.errors import require

_PREFIX = "--config."


def add_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="the workdir of a training run")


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
