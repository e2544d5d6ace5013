"""Score a run on a split of a dataset."""

import argparse
from pathlib import Path

from jslr.cli import options
from jslr.errors import require


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_evaluation(parser)
    parser.add_argument(
        "--protocol",
        choices=["global", "episodic", "full", "kfold", "head"],
        help="default: global, or episodic where the run trained on none of the classes",
    )
    parser.add_argument(
        "--disjoint",
        choices=["signer", "source"],
        help="global and full: support never shares this with the query",
    )
    episodic = parser.add_argument_group("episodic (several values make a grid)")
    episodic.add_argument(
        "--way", type=options.positive, nargs="+", default=[], help="default: the run's"
    )
    episodic.add_argument(
        "--shot", type=options.positive, nargs="+", default=[], help="default: the run's"
    )
    episodic.add_argument("--episodes", type=options.positive, default=1000, help="default: 1000")
    parser.add_argument(
        "--embeddings",
        type=Path,
        metavar="FILE.npz",
        help="also write the embeddings, with their labels",
    )
    options.add_json(parser)


def run(args: argparse.Namespace) -> None:
    from jslr import storage
    from jslr.evaluation.wording import describe

    evaluation = options.open_evaluation(args)
    protocol = args.protocol or (
        "episodic" if args.way or args.shot else evaluation.default_protocol
    )
    for flag, given, protocols in (
        ("--way and --shot", args.way or args.shot, ["episodic"]),
        ("--support", args.support, ["global"]),
        ("--disjoint", args.disjoint, ["global", "full"]),
        ("--synonyms", args.synonyms, ["global", "full", "kfold", "head"]),
    ):
        require(
            not given or protocol in protocols,
            f"{flag} can be used with --protocol {' or '.join(protocols)}, not {protocol}.",
        )
    score = {
        "global": lambda: evaluation.global_(args.disjoint),
        "episodic": lambda: evaluation.episodic(args.way, args.shot, args.episodes),
        "full": lambda: evaluation.full(args.disjoint),
        "kfold": evaluation.kfold,
        "head": evaluation.head,
    }[protocol]
    result = score() | evaluation.geometry()
    print(describe(result))
    if args.json:
        storage.write_json(args.json, result)
    if args.embeddings:
        evaluation.clips.save(args.embeddings)
