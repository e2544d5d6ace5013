"""Reading pose files, and folders with a file for each frame."""

import contextlib
import functools
import json
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jslr import arrays
from jslr.errors import ClipError, explained
from jslr.extras import import_extra
from jslr.ingest.entries import Span
from jslr.ingest.poses import layouts, plain_pickle
from jslr.ingest.poses.clips import pose_clip, pose_pieces
from jslr.ingest.poses.fields import Fields, fields_of, wanted
from jslr.ingest.reading import Reading
from jslr.pose.clip import MAX_FRAMES, MAX_POSE_BYTES, PoseClip

_MOST_JSON_BYTES = MAX_POSE_BYTES // 5  # parsing takes several times the file's size
_POSE_JSON = re.compile(rb'"(people|frame_id|meta_info|\w*keypoints\w*|\w*landmarks)"\s*:')
_POSE_FORMAT_PARTS = {
    "POSE_LANDMARKS": ("body", 33),
    "FACE_LANDMARKS": ("face", 468),
    "LEFT_HAND_LANDMARKS": ("left", 21),
    "RIGHT_HAND_LANDMARKS": ("right", 21),
}
_BODY_NUMBERS = {"NOSE": 0, "LEFT_EAR": 7, "RIGHT_EAR": 8} | {
    f"{side}_{joint}": 11 + 2 * down + across
    for down, joint in enumerate(("SHOULDER", "ELBOW", "WRIST"))
    for across, side in enumerate(("LEFT", "RIGHT"))
}


def read_pose(
    path: Path,
    camera: Fields | None = None,
    reading: Reading | None = None,
    span: Span | None = None,
) -> PoseClip:
    """`camera` holds a width, height or fps that replaces the file's."""
    with explained(f"it cannot be read as {path.suffix or 'a folder of frames'}", ClipError):
        stat = path.stat()
        # Many ranges may come from one long file.
        read = _last_file if span else _last_file.__wrapped__
        fields = read(path, stat.st_size, stat.st_mtime_ns)
        return pose_clip(fields | (camera or {}), reading or Reading(), span)


def read_long_pose(path: Path, reading: Reading, most_frames: int) -> list[Callable[[], PoseClip]]:
    with explained(f"it cannot be read as {path.suffix or 'a folder of frames'}", ClipError):
        fields = _last_file.__wrapped__(path, path.stat().st_size, 0)
        return pose_pieces(fields, reading, None, most_frames)


def given_pose(content: Any, reading: Reading | None = None) -> PoseClip:
    """Keypoints alone, or a mapping with the keys of a pose file."""
    with explained("it is no pose", ClipError):
        content = content if isinstance(content, Mapping | list | tuple) else np.asarray(content)
        return pose_clip(fields_of(content), reading or Reading())


def is_pose_json(path: Path) -> bool:
    with contextlib.suppress(OSError), path.open("rb") as file:
        return bool(_POSE_JSON.search(file.read(4096)))
    return False


def are_frames(paths: Sequence[Path]) -> bool:
    """Whether these files, all of one folder, each hold a single frame."""
    if len(paths) < 2 or len({path.suffix.lower() for path in paths}) > 1:
        return False
    with contextlib.suppress(Exception), paths[0].open("rb") as file:  # reading it will say why
        if paths[0].suffix.lower() == ".json":
            return b'"people"' in file.read(200)
        if paths[0].suffix.lower() == ".npy":
            shape = arrays.read_header(file)[0]
            return len(shape) == 1 or (len(shape) == 2 and shape[1] <= 4)
    return False


@functools.lru_cache(1)
def _last_file(path: Path, size: int, changed: int) -> Fields:
    if path.is_dir():
        return fields_of(_frames(path))
    _check_size(size, path)
    content = _READERS[path.suffix.lower()](path)
    return content if path.suffix.lower() == ".pose" else fields_of(content)


def _check_size(size: int, path: Path) -> None:
    most = _MOST_JSON_BYTES if path.suffix.lower() == ".json" else MAX_POSE_BYTES
    if size > most:
        raise ClipError(f"it holds over {most // 10**6} MB")


def _frames(folder: Path) -> list[Any]:
    files = (path for path in folder.iterdir() if not path.name.startswith("."))
    paths = [path for path in files if path.suffix.lower() in (".npy", ".json")]
    if not are_frames(paths) or len(paths) > MAX_FRAMES:
        raise ClipError("it is a folder, but not one with a pose file for each frame of a clip")
    names = {re.sub(r"\d+(?=\D*$)", "#", path.stem): path for path in paths}
    if len(names) > 1 or "#" not in next(iter(names)):
        raise ClipError("its files are not the numbered frames of one clip")
    _check_size(sum(path.stat().st_size for path in paths), paths[0])
    paths.sort(key=lambda path: int(re.findall(r"\d+", path.stem)[-1]))
    return [_READERS[path.suffix.lower()](path) for path in paths]


def _read_npz(path: Path) -> Any:
    return arrays.read_npz(path, MAX_POSE_BYTES, lambda names: list(wanted(tuple(names)).values()))


def _read_npy(path: Path) -> Any:
    with path.open("rb") as file:
        return arrays.read_npy(file, MAX_POSE_BYTES)


def _read_pickle(path: Path) -> Any:
    with path.open("rb") as file:
        return plain_pickle.load(file)


def _read_parquet(path: Path) -> Any:
    """A row for each landmark of each frame, as in Kaggle's asl-signs."""
    file = import_extra("pyarrow.parquet", "formats").ParquetFile(path)
    names = ["frame", "type", "landmark_index", "x", "y"]
    if not set(names) <= set(file.schema_arrow.names):
        raise ClipError(f"it lacks one of the columns {', '.join(names)}")
    _check_size(50 * file.metadata.num_rows, path)
    table = file.read(names)
    numbers, index, x, y = (table[name].to_numpy() for name in names if name != "type")
    kinds = table["type"].combine_chunks().dictionary_encode()
    frames, parts = np.unique(numbers, return_inverse=True)[1], {}
    for code, kind in enumerate(kinds.dictionary.to_pylist()[: len(layouts.PARTS)]):
        rows = kinds.indices.to_numpy() == code
        shape = frames.max() + 1, index[rows].max() + 1, 2
        _check_size(8 * int(shape[0]) * int(shape[1]), path)
        parts[kind] = np.zeros(shape, np.float32)
        parts[kind][frames[rows], index[rows]] = np.column_stack([x[rows], y[rows]])
    return parts


def _read_pose_format(path: Path) -> Any:
    pose = import_extra("pose_format", "formats").Pose.read(path.read_bytes())
    sizes, keypoints = pose.header.dimensions, np.asarray(pose.body.data)[..., :2]
    camera = {"width": sizes.width, "height": sizes.height, "fps": pose.body.fps}
    places, parts, start = [], {}, 0
    for component in pose.header.components:
        if component.name in _POSE_FORMAT_PARTS:
            part, parts[part] = _POSE_FORMAT_PARTS[component.name]
            numbers = _mediapipe_numbers(part, parts[part], component.points)
            places += [start + numbers[at] if at in numbers else -1 for at in range(parts[part])]
        start += len(component.points)
    if not parts:
        return {"keypoints": keypoints, "scores": pose.body.confidence} | camera
    kept, layout = np.array(places) >= 0, layouts.Layout(layouts.MEDIAPIPE, tuple(parts.items()))
    keypoints, scores = keypoints[:, :, places] * kept[:, None], pose.body.confidence[..., places]
    return {"keypoints": keypoints, "scores": scores * kept, "layouts": [layout]} | camera


def _mediapipe_numbers(part: str, size: int, names: list[str]) -> dict[int, int]:
    """MediaPipe's number -> position, for a part of which only some points may be kept."""
    if len(names) >= size:
        return {at: at for at in range(size)}
    if part == "face":
        return {int(name): at for at, name in enumerate(names)}
    known = _BODY_NUMBERS if part == "body" else {}
    return {known[name]: at for at, name in enumerate(names) if name in known}


_READERS: dict[str, Callable[[Path], Any]] = {
    ".npz": _read_npz,
    ".npy": _read_npy,
    ".pkl": _read_pickle,
    ".pickle": _read_pickle,
    ".pose": _read_pose_format,
    ".parquet": _read_parquet,
    ".json": lambda path: json.loads(path.read_bytes()),
}
POSE_SUFFIXES = tuple(_READERS)
