"""Turn a collection of videos or pose files into a dataset.

An interrupted extraction carries on when the command is repeated.
"""

import argparse
import re
from pathlib import Path

from jslr.cli import options
from jslr.errors import require


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        type=Path,
        metavar="SOURCE",
        help="a manifest CSV, a folder per sign, a WLASL index or an LSA64 folder",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DATASET")
    parser.add_argument("--modality", choices=["pose", "frames"], default="pose")
    parser.add_argument("--overwrite", action="store_true", help="replace a dataset at --out")
    parser.add_argument(
        "--subset",
        type=options.positive,
        metavar="K",
        help="WLASL: its first K glosses, as 100 or 2000",
    )
    parser.add_argument(
        "--split-by",
        choices=["class", "signer"],
        default="class",
        help="signer holds some signers out as val and test; class keeps the source's splits",
    )
    parser.add_argument(
        "--workers", type=options.positive, help="videos read at once (default: one per core)"
    )
    parser.add_argument(
        "--part",
        type=_part,
        metavar="I/N",
        help="extract only share I of N, from 0; a last run without it writes the dataset",
    )
    frames = parser.add_argument_group("frames")
    frames.add_argument(
        "--size", type=options.positive, default=224, help="of the square frames (default: 224)"
    )
    frames.add_argument(
        "--fit",
        choices=["stretch", "crop"],
        default="stretch",
        help="squeeze the whole frame in, or keep its centre",
    )
    options.add_reading(parser)
    parser.add_argument(
        "--preview", type=Path, metavar="DIR", help="only draw the skeleton over a few clips"
    )


def _part(text: str) -> slice:
    numbers = re.fullmatch(r"(\d+)/(\d+)", text)
    if not numbers or int(numbers[1]) >= int(numbers[2]):
        raise argparse.ArgumentTypeError("write it as I/N, with I from 0 to N - 1")
    return slice(int(numbers[1]), None, int(numbers[2]))


def run(args: argparse.Namespace) -> None:
    from jslr.data.dataset import Origin
    from jslr.ingest.prepare import extract_share, prepare
    from jslr.ingest.readers import ClipReader
    from jslr.ingest.reading import Reading
    from jslr.ingest.sources import list_clips

    require(args.size <= 2048 and args.size % 2 == 0, "--size must be even, and 2048 at most.")
    reading = Reading(**options.reading(args))
    listing = list_clips(args.source, reading, args.subset, args.split_by == "signer")
    entries, origin = listing.entries, Origin(args.modality, size=args.size, fit=args.fit)
    reader = ClipReader.of(entries, origin, reading)
    if args.preview:
        from jslr.ingest.preview import preview

        print(preview(entries, reader, args.preview))
    elif args.part:
        print(extract_share(entries[args.part], reader, args.out, args.workers))
    else:
        print(prepare(listing, reader, args.out, args.overwrite, args.workers).summary)
