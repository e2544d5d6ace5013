"""What the papers' table scripts share: runs grouped over seeds, and Markdown."""

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path

from jslr import console, runtime
from jslr.evaluation import compare
from jslr.evaluation.evaluate import Evaluation, choose_split


def parser(description: str) -> argparse.ArgumentParser:
    flags = argparse.ArgumentParser(description=description)
    flags.add_argument(
        "runs", type=Path, nargs="+", metavar="RUN", help="seeds of one config share a row"
    )
    flags.add_argument("--data", type=Path, help="default: each run's own dataset")
    flags.add_argument("--split", help="default: test, or val where there is no test")
    return flags


def seed_groups(args: argparse.Namespace) -> dict[str, list[Evaluation]]:
    """The rows of `jslr compare`, each as the evaluations of its seeds."""
    runtime.enable_compilation_cache()
    return {
        name + f" ({len(group)} seeds)" * (len(group) > 1): [
            Evaluation(model, choose_split(model, args.data, args.split)) for model in group
        ]
        for name, group in compare.seed_groups(args.runs).items()
    }


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"## {title}\n\n{console.markdown_table([header, *rows])}\n")
