"""What the papers' table scripts share: runs grouped over seeds, and Markdown."""

import argparse
import collections
import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path

from jslr import runtime
from jslr.evaluation.evaluate import Evaluation, choose_split
from jslr.evaluation.model import Model
from jslr.training.run import identity


def parser(description: str) -> argparse.ArgumentParser:
    flags = argparse.ArgumentParser(description=description)
    flags.add_argument(
        "runs", type=Path, nargs="+", metavar="RUN", help="seeds of one config share a row"
    )
    flags.add_argument("--data", type=Path, help="default: each run's own dataset")
    flags.add_argument("--split", help="default: test, or val where there is no test")
    return flags


def seed_groups(args: argparse.Namespace) -> dict[str, list[Evaluation]]:
    """Runs that differ only in their seed, under the first one's name."""
    runtime.enable_compilation_cache()
    groups = collections.defaultdict(list)
    for model in map(Model.load, args.runs):
        run = model.run
        settings = identity(run.config) | {
            "seed": 0,
            "length": (run.config.steps, run.config.epochs),
        }
        key = repr(sorted(settings.items())), run.dataset_fingerprint
        groups[key].append(Evaluation(model, choose_split(run, args.data, args.split)))
    named: dict[str, list[Evaluation]] = {}
    for group in groups.values():
        path = group[0].model.run.path
        name = str(path) if path.name in named else path.name
        named[name + f" ({len(group)} seeds)" * (len(group) > 1)] = group
    return named


def mean(values: Sequence[float], scale: float = 100, digits: int = 2) -> str:
    """With the standard deviation, if there are several."""
    text = f"{scale * statistics.mean(values):.{digits}f}"
    return text + (f" ± {scale * statistics.stdev(values):.{digits}f}" if len(values) > 1 else "")


def top1(results: Sequence[dict]) -> str:
    """Over seeds with the standard deviation; for one run with its 95% interval."""
    low, high = results[0]["top1_interval"]
    interval = f" ({100 * low:.1f} to {100 * high:.1f})" if len(results) == 1 else ""
    return mean([result["top1"] for result in results]) + interval


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"## {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        cells = (str(cell).replace("|", "\\|").replace("<", "&lt;") for cell in row)
        print(f"| {' | '.join(cells)} |")
    print()
