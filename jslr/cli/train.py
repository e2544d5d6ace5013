"""Train an encoder. Repeating the command resumes the run.

With a run's folder as --config, it takes that run's config, and by default resumes it.
"""

import argparse
from pathlib import Path

import jslr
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
    from jslr import cluster, runtime

    runtime.enlarge_gpu_pool()
    cluster.join_hosts(args.coordinator, args.num_processes, args.process_id)
    jslr.train(args.config, args.workdir, args.overrides, profile=args.profile)
