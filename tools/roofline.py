"""Compile a config's training step for H100s that are not there, and bound its time.

    python tools/roofline.py --config stgcn_200way [--config.KEY=VALUE ...] [--devices 4]

It needs JAX's CUDA plugin, but neither a GPU nor a dataset.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import jax
from bound import costs, h100
from bound.hlo import Module

from jslr import footprint, storage
from jslr.benchmark.clips import random_split
from jslr.cli import options, reporting_errors
from jslr.config import load_config
from jslr.errors import require
from jslr.training.recipe import Recipe
from jslr.training.trainer import Trainer


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    options.add_config(parser)
    parser.add_argument("--devices", type=int, choices=range(1, 9), default=1, metavar="N")
    parser.add_argument("--memory", type=float, metavar="GB", help="of a smaller card")
    parser.add_argument("--hlo", type=Path, metavar="FILE", help="write the compiled step's text")
    parser.add_argument(
        "--sources", type=options.positive, default=15, metavar="N", help="to list (default: 15)"
    )
    rest, overrides = options.split_overrides(sys.argv[1:])
    return parser.parse_args(rest, argparse.Namespace(overrides=overrides))


def summary(trainer: Trainer, total: costs.Cost) -> dict[str, str]:
    needed, pool = footprint.program_bytes(trainer.step), trainer.target.memory
    alone = f"which alone need {1e3 * total.product_seconds:.2f} ms"
    return {
        "plan": f"{trainer.plan}; frames come {'from a bank' if trainer.bank else 'as values'}",
        "memory": f"{needed / 1e9:.2f} GB of a pool of {pool / 1e9:.1f} GB",
        "traffic": f"{total.traffic / 1e9:.2f} GB, and {total.sent / 1e9:.3f} GB to other cards",
        "products": f"{total.flops / 1e12:.3f} TFLOP, {alone}",
        "kernels": f"{total.kernels:.0f}",
        "bound": f"{1e3 * total.seconds:.2f} ms, so at most {1 / total.seconds:.2f} episodes/s",
    }


def print_sources(sources: dict[str, costs.Cost], count: int) -> None:
    print(f"\n{'ms':>9}{'GB':>9}{'TFLOP':>9}{'kernels':>9}  worst sources")
    for source, cost in list(sources.items())[:count]:
        figures = 1e3 * cost.seconds, cost.traffic / 1e9, cost.flops / 1e12
        print(*(f"{figure:9.2f}" for figure in figures), f"{cost.kernels:9.0f}  {source}", sep="")


def main() -> None:
    args = parse_arguments()
    require(args.memory is None or args.memory > 0, "--memory must be above 0.")
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # a card that is here stays free
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_compilation_cache", False)

    config = load_config(args.config, args.overrides)
    target = h100.absent_target(args.devices, int(1e9 * (args.memory or 0)) or h100.MEMORY)
    with tempfile.TemporaryDirectory() as scratch:
        recipe = Recipe(config, [random_split(config, Path(scratch) / "data")], target)
        loader = recipe.open_loader()
        cpu, wall = time.process_time(), time.perf_counter()
        trainer = Trainer(recipe, loader)
        cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    text = trainer.step.as_text()
    if args.hlo:
        storage.write_text(args.hlo, text)

    sources = costs.by_source(Module(text))
    rows = summary(trainer, sum(sources.values(), costs.Cost()))
    rows["compiling"] = f"{cpu:.0f} s of CPU time, {wall:.0f} s on the clock, with the planning"
    print(f"{args.config} on {target}, JAX {jax.__version__}; figures are for each card")
    for name, value in rows.items():
        print(f"  {name:<11}{value}")
    print_sources(sources, args.sources)
    print("\nA bound is no measurement: real kernels are slower, and a card would tune others.")


if __name__ == "__main__":
    sys.exit(reporting_errors(main))
