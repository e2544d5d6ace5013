"""The `jslr` command. Subcommands import their work late, so that `--help` answers at once."""

import argparse
import gc
import io
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

from jslr import __version__
from jslr.cli import (
    benchmark,
    compare,
    enroll,
    evaluate,
    export,
    inspect,
    predict,
    prepare,
    report,
    similar,
    spot,
    studio,
    train,
)
from jslr.cli.huge_pages import restart_with_huge_pages
from jslr.cli.options import check_outputs, split_overrides
from jslr.errors import UserError

COMMANDS = (
    *(predict, enroll, similar, spot, studio),
    *(prepare, inspect, train, evaluate, report, compare, export, benchmark),
)
_STEPPING = (["train"], ["benchmark"])  # these gain from huge pages


def launch(*command: str) -> NoReturn:
    """The entry point of a process, which runs `command` with the process's arguments."""
    if [*command, *sys.argv[1:]][:1] in _STEPPING:
        restart_with_huge_pages()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label may be beyond the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    # Importing JAX makes objects by the million, none of them garbage.
    gc.set_threshold(200_000)
    code = main([*command, *sys.argv[1:]])
    gc.freeze()  # spares the exit a last search through them
    sys.exit(code)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("jslr", description="Few-shot recognition of isolated signs.")
    parser.add_argument("--version", action="version", version=f"jslr {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in COMMANDS:
        name, text = command.__name__.rpartition(".")[2], command.__doc__ or ""
        subparser = subparsers.add_parser(
            name, help=text.splitlines()[0], description=text, allow_abbrev=False
        )
        subparser.set_defaults(command=command.run, outputs={})
        command.add_arguments(subparser)

    def run() -> None:
        rest, overrides = split_overrides(sys.argv[1:] if argv is None else argv)
        args = parser.parse_args(rest, argparse.Namespace(overrides=overrides))
        if overrides and "config" not in args:
            parser.error("this command takes no --config.KEY flags")
        check_outputs(args)
        if {"config", "model", "models"} & vars(args).keys():
            from jslr import runtime

            runtime.enable_compilation_cache()
        args.command(args)

    return reporting_errors(run)


def reporting_errors(work: Callable[[], None]) -> int:
    """The exit code. What the user can fix is printed without a traceback."""
    try:
        work()
    except BrokenPipeError:  # as after `| head`
        return 141
    except (UserError, OSError) as error:
        named = isinstance(error, OSError) and error.filename
        cause = f"{error.filename}: {error.strerror}." if named else error  # type: ignore[union-attr]
        print(f"jslr: {cause}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as interrupt:
        print(f"jslr: interrupted. {interrupt}", file=sys.stderr)
        return 130
    return 0
