"""Score a model on a split of a dataset."""

import argparse

import jslr
from jslr.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_evaluation(parser)
    parser.add_argument(
        "--protocol",
        choices=["global", "episodic", "full", "kfold", "head"],
        help="default: global, or episodic where most queries' signs have no support clips",
    )
    parser.add_argument(
        "--disjoint",
        choices=["signer", "source"],
        help="global, full and episodic: support never shares this with the query",
    )
    parser.add_argument(
        "--metric",
        choices=["plain", "adapted"],
        default="plain",
        help="the papers' plain prototypes, or a metric adapted to the support, as predict uses",
    )
    episodic = parser.add_argument_group("episodic (several values make a grid)")
    episodic.add_argument(
        "--way", type=options.positive, nargs="+", default=[], help="default: the run's"
    )
    episodic.add_argument(
        "--shot", type=options.positive, nargs="+", default=[], help="default: the run's"
    )
    episodic.add_argument("--episodes", type=options.positive, default=1000, help="default: 1000")
    options.add_output(
        parser,
        "--embeddings",
        "file of embeddings",
        metavar="FILE.npz",
        help="also write the embeddings, with their labels",
    )
    options.add_json(parser, "evaluation")


def run(args: argparse.Namespace) -> None:
    from jslr import outputs
    from jslr.evaluation.wording import describe

    flags = "split", "support", "synonyms", "protocol", "disjoint", "way", "shot", "episodes"
    given = {flag: getattr(args, flag) for flag in (*flags, "embeddings", "metric")}
    result = jslr.evaluate(args.model, args.data, **given, **options.reading(args))
    print(describe(result))
    if args.json:
        outputs.write_json(args.json, "evaluation", result)
