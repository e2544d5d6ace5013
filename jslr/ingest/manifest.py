"""Manifests: tables with a row per clip, as people, spreadsheets and datasets save them."""

import contextlib
import csv
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from jslr import spreadsheet
from jslr.data.labels import clean_label
from jslr.data.records import CAMERA, ClipInfo
from jslr.errors import UserError, require, some
from jslr.ingest import columns
from jslr.ingest.entries import SPLIT_NAMES, Entry, Listing, Span, signer_id
from jslr.ingest.locating import located
from jslr.ingest.ranges import Row, spans_of

_SPLITS = SPLIT_NAMES | {"true": "train", "false": "test"}  # of a column named train


def read_manifest(path: Path, flag: str | None = None, split: str = "train") -> Listing:
    """`flag` is the value of --columns, and `split` serves where no column names one."""
    lines, asked = spreadsheet.read_lines(path), columns.asked_columns(flag)
    try:
        header = columns.find_header(path, lines, asked)
        return _listing(
            path, header.names, header.fields, list(_rows(path, lines, header)), asked, split
        )
    except csv.Error as error:
        raise UserError(f"{path} is not valid CSV: {error}.") from error


def read_records(path: Path, records: list[Any], flag: str | None, split: str = "train") -> Listing:
    """A JSON list of objects, as MS-ASL has."""
    require(all(isinstance(each, dict) for each in records), f"{path} is no list of clips.")
    names, asked = list({name: 0 for each in records for name in each}), columns.asked_columns(flag)
    require(len(names) < 1000, f"{path} is no list of clips.")
    fields = columns.fields_among(names, asked)
    require(
        {"path", "label"} <= fields.keys(),
        f"{path} has no keys 'path' and 'label', only {some(names, 8)}. Name them with --columns.",
    )
    rows = [
        (
            f"{path}, entry {at}",
            [str("" if (x := each.get(name)) is None else x).strip() for name in names],
        )
        for at, each in enumerate(records, 1)
    ]
    return _listing(path, names, fields, rows, asked, split)


def _rows(path: Path, lines: list[str], header: columns.Header) -> Iterator[tuple[str, list[str]]]:
    reader = csv.reader(
        lines[header.rows_from :], delimiter=header.delimiter, skipinitialspace=True
    )
    names = [name.lower() for name in header.names]
    for row in reader:
        where, cells = (
            f"{path}, line {header.rows_from + reader.line_num}",
            [x.strip() for x in row],
        )
        if not any(cells) or [cell.lower() for cell in cells] == names:
            continue
        require(
            not any(cells[len(names) :]),
            f"{where} has more cells than the header. Quote cells that hold {header.delimiter!r}.",
        )
        cells += [""] * (len(names) - len(cells))
        require(
            not any("\n" in cells[at] for at in header.fields.values()),
            f"{where}: a cell spans several lines. Is a quote left open?",
        )
        yield where, cells


def _listing(
    path: Path,
    names: list[str],
    fields: dict[str, int],
    table: list[tuple[str, list[str]]],
    asked: dict[str, str],
    split: str,
) -> Listing:
    require(table, f"{path} lists no clips.")
    absent = [name for field, name in asked.items() if name and field not in fields]
    require(not absent, f"{path} has no column {some(absent)}; it has {some(names, 20)}.")
    # MS-ASL numbers its labels, and has their names in another column.
    numbered = all(cells[fields["label"]].isdecimal() for _, cells in table)
    if numbered and names[fields["path"]].lower() != "path" and "label" not in asked:
        others = ["" if at == fields["label"] else name for at, name in enumerate(names)]
        fields["label"] = columns.fields_among(others, {}).get("label", fields["label"])
    rows: list[Row] = [
        (where, {x: cells[at] for x, at in fields.items()}) for where, cells in table
    ]
    for where, row in rows:
        for field in ("path", "label"):
            require(clean_label(row[field]), f"{where} has no {field}.")
    spans, range_fields, unit = spans_of(rows)
    relative = [row["path"].replace("\\", "/") for _, row in rows]
    usual = None if any(row.get("split") for _, row in rows) else split
    each = zip(rows, relative, located(path.parent, relative), spans, strict=True)
    listing = Listing([_entry(*row, name, file, span, usual) for row, name, file, span in each])

    used = {
        x: at for x, at in fields.items() if x in range_fields or not x.startswith(("start", "end"))
    }
    if renamed := [f"{x} is {names[at]!r}" for x, at in used.items() if names[at].lower() != x]:
        listing.notes.append(f"In {path.name}, {', '.join(renamed)}.")
    if unit:
        listing.notes.append(f"The ranges in {path.name} were read as {unit}.")
    if unused := [repr(name) for at, name in enumerate(names) if name and at not in used.values()]:
        listing.notes.append(f"Columns of {path.name} that are not used: {some(unused, 12)}.")
    return listing


def _entry(
    where: str, row: Mapping[str, str], name: str, file: Path, span: Span, split: str | None
) -> Entry:
    split = split or row["split"].lower()
    require(split in _SPLITS, f"{where}: the split is {split!r}, not train, val or test.")
    label, source = (clean_label(row.get(field, "")) for field in ("label", "source"))
    camera = {field: _number(row[field], field, where) for field in CAMERA if row.get(field)}
    name += f"#{span.start:.10g}-{span.end:.10g}" if span else ""
    info = ClipInfo(name, label, _SPLITS[split], signer_id(row.get("signer")), source)
    return Entry(file, info, camera, span)


def _number(text: str, name: str, where: str) -> float:
    # A size is whole, so three digits after a mark can only be thousands; a rate is under 1000.
    thousands = name != "fps" and re.fullmatch(r"([1-9]\d?)[.,'\s](\d{3})([.,]0+)?", text)
    with contextlib.suppress(ValueError):
        number = float(thousands[1] + thousands[2] if thousands else text.replace(",", "."))
        if 0 <= number < 1e6:
            return number
    raise UserError(f"{where}: the {name} {text!r} is not a number. Leave it empty if unknown.")
