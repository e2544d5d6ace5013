"""Train an encoder. Repeating the command resumes the run.

With a run's folder as --config, it takes that run's config, and by default resumes it.
"""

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
    from jslr.config import load_config, overridden, preset_names
    from jslr.training.run import RUN_FILE, Run

    # Asking for a number of steps overrules a config that counts in epochs.
    overrides = ({"epochs": 0} if "steps" in args.overrides else {}) | args.overrides
    named = Path(args.config)
    if args.config not in preset_names() and (named / RUN_FILE).is_file():
        config, workdir = overridden(Run.open(named).config, overrides), named
    else:
        config, workdir = load_config(args.config, overrides), Path("runs") / named.stem

    from jslr import cluster, runtime

    runtime.enable_compilation_cache()
    runtime.enlarge_gpu_pool()
    cluster.join_hosts(args.coordinator, args.num_processes, args.process_id)

    from jslr.experiment import train

    train(config, args.workdir or workdir, args.profile)
