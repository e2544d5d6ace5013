"""Measure a config's speed and memory on random clips. It needs no dataset."""

import argparse
from pathlib import Path

from jslr.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser, default="stgcn_small")
    parser.add_argument("--seconds", type=float, default=9, help="for each rate (default: 9)")
    parser.add_argument("--profile", type=Path, metavar="DIR", help="write a JAX trace of 3 steps")
    options.add_json(parser, "benchmark")


def run(args: argparse.Namespace) -> None:
    from jslr import outputs, runtime
    from jslr.benchmark.measure import measure
    from jslr.benchmark.report import table_rows
    from jslr.config import load_config

    runtime.enlarge_gpu_pool()
    figures = measure(load_config(args.config, args.overrides), args.seconds, args.profile)
    print(f"{args.config} on {figures['device']}, {figures['dtype']}")
    for name, value in table_rows(figures).items():
        print(f"  {name:<28}{value}")
    if args.json:
        outputs.write_json(args.json, "benchmark", figures)
