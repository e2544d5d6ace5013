"""Build or extend a dictionary from a few clips of each sign, with no training."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

import jslr
from jslr.cli import options
from jslr.errors import require

if TYPE_CHECKING:
    from jslr.recognition.dictionary import Dictionary

_MOST_WARNINGS = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument(
        "examples",
        type=Path,
        nargs="?",
        metavar="EXAMPLES",
        help="a folder per sign, or any source that prepare takes",
    )
    options.add_output(
        parser,
        "--out",
        "dictionary",
        required=True,
        metavar="DICTIONARY",
        help="a file, extended if it exists",
    )
    parser.add_argument(
        "--with-trained", action="store_true", help="add the signs that the model trained on"
    )
    edits = parser.add_argument_group("looking and correcting (an EXAMPLE is an id or a file name)")
    edits.add_argument("--list", action="store_true", help="print each sign's number of clips")
    edits.add_argument(
        "--list-examples", action="store_true", help="print each example's id, sign and file"
    )
    edits.add_argument("--remove", nargs="+", default=[], metavar="SIGN")
    edits.add_argument("--remove-example", nargs="+", default=[], metavar="EXAMPLE")
    edits.add_argument("--move", nargs=2, metavar=("EXAMPLE", "SIGN"), help="give it another sign")
    edits.add_argument("--rename", nargs=2, metavar=("SIGN", "NEW_NAME"))
    options.add_reading(parser)


def run(args: argparse.Namespace) -> None:
    from jslr.recognition.dictionary import Dictionary, editing

    edits = args.remove or args.remove_example or args.move or args.rename
    adds, looks = args.examples or args.with_trained, args.list or args.list_examples
    exists = args.out.is_file() and args.out.stat().st_size
    require(
        adds or exists,
        f"There is no dictionary at '{args.out}'. Give EXAMPLES or --with-trained to make one.",
    )
    if adds or edits or not looks:
        with editing(args.out) as stored:
            require(stored or not edits, f"There is no dictionary at '{args.out}' to correct.")
            dictionary = stored and _corrected(stored, args)
            if adds or not edits:
                dictionary = _extended(dictionary, args)
            assert dictionary is not None
            if dictionary is not stored:
                dictionary.save(args.out)
        size = f"{len(dictionary.signs)} signs from {sum(dictionary.signs.values())} clips"
        print(f"{args.out} holds {size}{'; nothing was new.' if dictionary is stored else '.'}")
    if args.list:
        for sign, count in Dictionary.load(args.out).signs.items():
            print(f"{count:5}  {sign}")
    if args.list_examples:
        for example in Dictionary.load(args.out).listed():
            print(f"{example.id}  {example.label}  {example.name}")


def _corrected(dictionary: "Dictionary", args: argparse.Namespace) -> "Dictionary":
    if args.remove:
        dictionary = dictionary.without(args.remove)
    if args.remove_example:
        dictionary = dictionary.without_examples(args.remove_example)
    if args.move:
        dictionary = dictionary.moved(*args.move)
    return dictionary.renamed(*args.rename) if args.rename else dictionary


def _extended(dictionary: "Dictionary | None", args: argparse.Namespace) -> "Dictionary":
    """With nothing to add, this only brings the dictionary up to the model's weights."""
    from jslr import console

    recognizer = jslr.load(args.model, **options.reading(args))
    dictionary = dictionary and recognizer.current(dictionary)
    if args.with_trained:
        dictionary = recognizer.with_trained(dictionary)
    if args.examples:
        before = dictionary
        dictionary = recognizer.enroll(
            args.examples, dictionary, lambda error: console.note(f"Skipped {error}")
        )
        warnings = recognizer.warnings(dictionary, before)
        for warning in warnings[:_MOST_WARNINGS]:
            console.note(f"Warning: {warning}")
        if len(warnings) > _MOST_WARNINGS:
            console.note(f"There are {len(warnings) - _MOST_WARNINGS} more such warnings.")
    assert dictionary is not None
    return dictionary
