"""Open a local page on which to teach signs to a camera, and try them live."""

import argparse

import jslr
from jslr.cli import options
from jslr.errors import require


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", nargs="?", default="asl2000", metavar="MODEL", help="default: asl2000"
    )
    options.add_output(
        parser, "--dictionary", "dictionary", required=True, help="a file, extended if it exists"
    )
    parser.add_argument("--port", type=int, default=8765, help="default: 8765; 0 takes a free one")
    options.add_reading(parser, collections=False)


def run(args: argparse.Namespace) -> None:
    from jslr.extras import import_extra

    require(0 <= args.port < 2**16, "--port must be from 0 to 65535.")
    import_extra("aiohttp", "studio")
    from jslr.studio.server import serve
    from jslr.studio.workshop import Workshop

    serve(Workshop(jslr.load(args.model, **options.reading(args)), args.dictionary), args.port)
