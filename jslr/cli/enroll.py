"""Build or extend a dictionary from a few clips of each sign, with no training."""

import argparse
from pathlib import Path

import jslr
from jslr.cli import options
from jslr.errors import require

_LOCK_SECONDS = 600


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument(
        "examples",
        type=Path,
        nargs="?",
        metavar="EXAMPLES",
        help="a folder per sign, or any source that prepare takes",
    )
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="DICTIONARY",
        help="a file, extended if it exists",
    )
    parser.add_argument(
        "--with-trained", action="store_true", help="add the signs that the model trained on"
    )
    parser.add_argument("--remove", nargs="+", default=[], metavar="SIGN")
    parser.add_argument(
        "--list", action="store_true", help="print each sign and its number of clips"
    )
    options.add_extractor(parser)


def run(args: argparse.Namespace) -> None:
    from jslr import storage
    from jslr.recognition.dictionary import Dictionary

    changes = args.examples or args.remove or args.with_trained
    require(changes or args.list, "Give EXAMPLES, --with-trained, --remove or --list.")
    if changes:
        out = args.out.resolve()
        out.parent.mkdir(parents=True, exist_ok=True)
        with storage.locked(
            out.with_name(f".{out.name}.lock"), f"Another process is changing {out}.", _LOCK_SECONDS
        ):
            _update(args)
    if args.list:
        for sign, count in Dictionary.load(args.out).signs.items():
            print(f"{count:5}  {sign}")


def _update(args: argparse.Namespace) -> None:
    from jslr import console

    recognizer = jslr.load(args.model, options.extractor_choice(args))
    stored = recognizer.dictionary(args.out) if args.out.exists() or args.remove else None
    dictionary = stored.without(args.remove) if stored and args.remove else stored
    if args.with_trained:
        trained = recognizer.model.trained_signs()
        dictionary = dictionary.with_examples(trained.examples) if dictionary else trained
    if args.examples:
        before = dictionary.signs if dictionary else {}
        dictionary = recognizer.enroll(
            args.examples, dictionary, lambda error: console.note(f"Skipped {error}")
        )
        new = [sign for sign in dictionary.signs if sign not in before]
        for sign, other in sorted(
            set(map(tuple, map(sorted, recognizer.overlaps(dictionary, new))))
        ):
            console.note(f"Warning: {sign!r} and {other!r} look alike, so they may be confused.")
    assert dictionary is not None
    changed = stored is None or args.remove or len(dictionary.examples) != len(stored.examples)
    if changed:
        dictionary.save(args.out)
    size = f"{len(dictionary.signs)} signs from {sum(dictionary.signs.values())} clips"
    print(f"{args.out} holds {size}{'.' if changed else '; nothing was new.'}")
