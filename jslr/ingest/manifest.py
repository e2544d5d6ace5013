"""Manifests: CSV files with a row per clip, as people and spreadsheets save them."""

import contextlib
import csv
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from jslr import spreadsheet
from jslr.data.labels import clean_label
from jslr.data.records import CAMERA, ClipInfo
from jslr.errors import UserError, require
from jslr.ingest.entries import SPLIT_NAMES, Entry

_COLUMNS = ("path", "label", "split", "signer", "source", *CAMERA)
_HEADER_WITHIN = 20  # lines, to allow for titles


def read_manifest(path: Path) -> list[Entry]:
    lines = spreadsheet.read_lines(path)
    try:
        rows = list(_rows(path, lines))
    except csv.Error as error:
        raise UserError(f"{path} is not valid CSV: {error}.") from error
    require(rows, f"{path} lists no clips.")
    has_splits = any(row.get("split") for _, row in rows)
    return [_entry(row, path.parent, f"{path}, line {line}", has_splits) for line, row in rows]


def _cells(row: list[str]) -> list[str]:
    return [cell.strip() for cell in row]


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:_HEADER_WITHIN]):
        for delimiter in ",;\t|":
            names = _cells(
                next(csv.reader([line.lower()], delimiter=delimiter, skipinitialspace=True), [])
            )
            if {"path", "label"} <= set(names):
                return number, delimiter, names
    raise UserError(f"{path} needs a header row with the columns 'path' and 'label'.")


def _rows(path: Path, lines: list[str]) -> Iterator[tuple[int, dict[str, str]]]:
    header_line, delimiter, names = _find_header(path, lines)
    for name in _COLUMNS:
        require(names.count(name) <= 1, f"{path} has the column {name!r} more than once.")
    reader = csv.reader(lines[header_line + 1 :], delimiter=delimiter, skipinitialspace=True)
    for cells in map(_cells, reader):
        line = header_line + 1 + reader.line_num
        if not any(cells) or [cell.lower() for cell in cells] == names:
            continue
        require(
            not any(cells[len(names) :]),
            f"{path}, line {line} has more cells than the header. "
            f"Quote cells that hold {delimiter!r}.",
        )
        row = {name: cell for name, cell in zip(names, cells, strict=False) if name in _COLUMNS}
        require(
            not any("\n" in cell for cell in row.values()),
            f"{path}, line {line}: a cell spans several lines. Is a quote left open?",
        )
        yield line, row


def _entry(row: dict[str, str], folder: Path, where: str, has_splits: bool) -> Entry:
    for name in ("path", "label"):
        require(row.get(name), f"{where} has no {name}.")
    split = row.get("split", "").lower() if has_splits else "train"
    require(split in SPLIT_NAMES, f"{where}: the split is {split!r}, not train, val or test.")
    relative = row["path"].replace("\\", "/")
    label, signer, source = (
        clean_label(row.get(name, "")) for name in ("label", "signer", "source")
    )
    camera = {name: _number(row[name], name, where) for name in CAMERA if row.get(name)}
    signer = re.sub(r"^(\d+)[.,]0+$", r"\1", signer)  # as pandas writes a column with gaps
    info = ClipInfo(relative, label, SPLIT_NAMES[split], signer, source)
    return Entry(_on_disk(folder, relative), info, camera)


def _on_disk(folder: Path, relative: str) -> Path:
    """macOS spells accents in file names in another way than editors do."""
    if relative.isascii():
        return folder / relative
    spellings = (folder / unicodedata.normalize(form, relative) for form in ("NFC", "NFD"))
    return next(filter(Path.exists, spellings), folder / relative)


def _number(text: str, name: str, where: str) -> float:
    # A size is whole, so three digits after a mark can only be thousands; a rate is under 1000.
    thousands = name != "fps" and re.fullmatch(r"([1-9]\d?)[.,'\s](\d{3})([.,]0+)?", text)
    with contextlib.suppress(ValueError):
        number = float(thousands[1] + thousands[2] if thousands else text.replace(",", "."))
        if 0 <= number < 1e6:
            return number
    raise UserError(f"{where}: the {name} {text!r} is not a number. Leave it empty if unknown.")
