"""Train an encoder. Repeating the command resumes the run."""

import argparse
from pathlib import Path

from jslr.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config(parser)
    parser.add_argument("--workdir", type=Path, metavar="RUN", help="default: runs/<config name>")
    parser.add_argument(
        "--profile", action="store_true", help="write a JAX trace of a few steps to RUN/profile"
    )
    hosts = parser.add_argument_group("several hosts (detected under SLURM)")
    hosts.add_argument("--coordinator", metavar="HOST:PORT", help="the address of process 0")
    hosts.add_argument("--num-processes", type=int, metavar="N")
    hosts.add_argument("--process-id", type=int, metavar="I")


def run(args: argparse.Namespace) -> None:
    from jslr.config import load_config

    # Asking for a number of steps overrules a config that counts in epochs.
    epochs = {"epochs": 0} if "steps" in args.overrides else {}
    config = load_config(args.config, epochs | args.overrides)

    from jslr import runtime

    runtime.enable_compilation_cache()
    runtime.join_hosts(args.coordinator, args.num_processes, args.process_id)

    from jslr.experiment import train

    train(config, args.workdir or Path("runs") / Path(args.config).stem, args.profile)
