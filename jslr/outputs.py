"""One rule for every file that a user names as an output.

It replaces only an earlier output of its own kind, and never an input.
"""

import contextlib
import json
import os
import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from jslr import storage
from jslr.errors import require

PICTURE_MARK = "Drawn by jslr"
ANNOTATION_MARK = "Spotted by jslr"
_HEAD_BYTES = 2**20
_MOST_JSON_BYTES = 10**9


def _json_with(*keys: str) -> Callable[[Path], bool]:
    """An object with these keys, or a list of such objects."""

    def matches(path: Path) -> bool:
        if path.stat().st_size > _MOST_JSON_BYTES:
            return False
        content = json.loads(path.read_bytes())
        rows = content if isinstance(content, list) else [content]
        return all(isinstance(row, dict) and row.keys() >= set(keys) for row in rows)

    return matches


def _starting_with(mark: str) -> Callable[[Path], bool]:
    def matches(path: Path) -> bool:
        with path.open("rb") as file:
            return mark.encode() in file.read(_HEAD_BYTES)

    return matches


def _vectors(with_header: bool) -> Callable[[Path], bool]:
    def matches(path: Path) -> bool:
        with path.open("rb") as file:
            # A model file ends in a dictionary, which zipfile would find.
            names = set(zipfile.ZipFile(file).namelist() if file.read(2) == b"PK" else ())
        return names >= {"vectors.npy", "recordings.npy"} and ("header.npy" in names) == with_header

    return matches


def _is_graph(path: Path) -> bool:
    with path.open("rb") as file:
        content = file.read(_MOST_JSON_BYTES)
    return b"StableHLO" in content and (b"from_pose" in content or b"from_frames" in content)


_KINDS: dict[str, Callable[[Path], bool]] = {
    "list of predictions": _json_with("clip", "signs", "known"),
    "list of spotted signs": _json_with("start", "end", "label", "runners_up"),
    "annotation file": _starting_with(ANNOTATION_MARK),
    "evaluation": _json_with("protocol", "top1", "queries"),
    "comparison": _json_with("runs", "settings", "results"),
    "benchmark": _json_with("device", "dtype"),
    "file of embeddings": _vectors(with_header=False),
    "dictionary": _vectors(with_header=True),
    "model file": _starting_with('"jslr_sha256"'),
    "StableHLO export": _is_graph,
    "report": _starting_with("jslr report</title>"),
    "picture": _starting_with(PICTURE_MARK),
}


def check(path: Path, kind: str, inputs: Iterable[Any] = ()) -> None:
    """Call it before long work too, so that a refusal comes at once."""
    if storage.is_stream(path):
        return
    require(not path.is_dir(), f"{path} is a folder. Name a file for the {kind}.")
    for folder in path.resolve().parents:
        require(
            folder.name not in ("checkpoints", "prototypes", "earlier")
            or not (folder.parent / "run.json").is_file(),
            f"{folder} belongs to a training run, which may delete what is there. "
            f"Choose another place for the {kind}.",
        )
    if not path.exists():
        return
    require(
        not any(Path(each).exists() and path.samefile(each) for each in inputs),
        f"{path} is also an input, so it is not replaced. Choose another name for the {kind}.",
    )
    require(
        not path.stat().st_size or _holds(path, kind),
        f"{path} exists and is no {kind} from jslr, so it is not replaced. "
        "Choose another name, or delete it first.",
    )
    writable = os.access(path, os.W_OK) and path.stat().st_mode & 0o222
    require(writable, f"{path} is read-only, so it is not replaced.")


def _holds(path: Path, kind: str) -> bool:
    try:
        return _KINDS[kind](path)
    except (ValueError, RecursionError, zipfile.BadZipFile, NotImplementedError):
        return False


@contextlib.contextmanager
def writing(path: Path, kind: str, inputs: Iterable[Any] = ()) -> Iterator[IO[bytes]]:
    check(path, kind, inputs)
    with storage.replacing(path) as file:
        yield file


def write_json(path: Path, kind: str, value: Any) -> None:
    check(path, kind)
    storage.write_json(path, value)


def write_picture(path: Path, image: Any) -> None:
    """A Pillow image, as a PNG that a later command knows as one of ours."""
    from PIL.PngImagePlugin import PngInfo

    (notes := PngInfo()).add_text("Description", PICTURE_MARK)
    with writing(path, "picture") as file:
        image.save(file, "PNG", pnginfo=notes)
