"""Finding a manifest's header, and the column that holds each field."""

import csv
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from jslr.errors import UserError, require, some
from jslr.ingest.entries import SPLIT_NAMES
from jslr.ingest.finding import CLIP_SUFFIXES

# Each field's column names, the most telling first, in lower case and without spaces or marks.
FIELDS = {
    "path": "path filepath videopath videofile filename file video attachmentid videoid clip",
    "label": "label gloss sign word cleantext text class",
    "split": "split subset set train istrain",
    "signer": "signer signerid userid participantid participant subject user",
    "source": "source",
    "width": "width",
    "height": "height",
    "fps": "fps framerate",
    "start_seconds": "startseconds starttime begintime startsec starts",
    "end_seconds": "endseconds endtime stoptime endsec ends",
    "start_ms": "startms beginms",
    "end_ms": "endms",
    "start_frame": "startframe framestart beginframe",
    "end_frame": "endframe frameend stopframe",
    "start": "start begin",
    "end": "end stop",
}
_HEADER_WITHIN = 20  # lines, to allow for titles
_DELIMITERS = ",;\t|"


class Header(NamedTuple):
    rows_from: int  # the line after it, from 0
    delimiter: str
    names: list[str]  # numbers from 1, where the file has no header
    fields: dict[str, int]


def asked_columns(flag: str | None) -> dict[str, str]:
    """The value of --columns. An empty name switches a field off."""
    pairs = [pair.partition("=") for pair in (flag or "").split(",") if pair.strip()]
    require(
        all(mark and field.strip() in FIELDS for field, mark, _ in pairs),
        f"--columns takes FIELD=COLUMN pairs, with fields among {', '.join(FIELDS)}.",
    )
    return {field.strip(): name.strip() for field, _, name in pairs}


def fields_among(names: Sequence[str], asked: dict[str, str]) -> dict[str, int]:
    keys, fields = list(map(_key, names)), {}
    for field, name in asked.items():
        if name and _key(name) in keys:
            fields[field] = keys.index(_key(name))
        elif name.isdecimal() and 0 < int(name) <= len(names):
            fields[field] = int(name) - 1
    for field, aliases in FIELDS.items():
        free = [keys.index(x) for x in aliases.split() if x in keys]
        free = [at for at in free if at not in fields.values()]
        if free and field not in asked:
            fields[field] = free[0]
    return fields


def find_header(path: Path, lines: list[str], asked: dict[str, str]) -> Header:
    def rows(delimiters: str) -> Iterator[tuple[int, str, list[str]]]:
        for number, line in enumerate(lines[:_HEADER_WITHIN]):
            for delimiter in delimiters:
                reader = csv.reader([line.strip(" \n")], delimiter=delimiter, skipinitialspace=True)
                yield number, delimiter, [cell.strip() for cell in next(reader, [])]

    for number, delimiter, cells in rows(_DELIMITERS):
        fields = fields_among(cells, asked)
        if {"path", "label"} <= fields.keys() and not _names_clip(cells[fields["path"]]):
            keys = list(map(_key, cells))
            for field, at in fields.items():
                twice = keys.count(keys[at]) > 1 and not asked.get(field, "").isdecimal()
                require(not twice, f"{path} has the column {cells[at]!r} more than once.")
            return Header(number + 1, delimiter, cells, fields)
    for number, delimiter, cells in rows(_DELIMITERS + " "):
        files = [at for at, cell in enumerate(cells) if _names_clip(cell)]
        if len(cells) > 1 and files:
            names = [str(at + 1) for at in range(len(cells))]
            splits = [at for at, cell in enumerate(cells) if cell.lower() in SPLIT_NAMES]
            splits = splits[-1:] if len(cells) > 2 else []
            rest = [at for at, cell in enumerate(cells) if cell and at not in (files[0], *splits)]
            fields = {"path": files[0]} | dict.fromkeys(["split"] * len(splits), *splits)
            fields |= {"label": rest[0]} if len(rest) == 1 else {}
            fields |= fields_among(names, asked)
            # A line above with as many cells is a header whose names are not known.
            above = [row for at, _, row in rows(delimiter) if at < number]
            if "label" in fields and not any(sum(map(bool, row)) > 1 for row in above):
                return Header(number, delimiter, names, fields)
            break
    first = max((cells for *_, cells in rows(_DELIMITERS)), key=len, default=[])
    raise UserError(
        f"{path} needs a header row with the columns 'path' and 'label', and has "
        f"{some([repr(cell[:40]) for cell in first], 8) or 'none'}. Name them, or number them "
        "from 1, as in --columns path=1,label=2."
    )


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _names_clip(cell: str) -> bool:
    return cell.lower().endswith(CLIP_SUFFIXES)
