"""Reading pose files."""

import math
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jslr.data.records import CAMERA
from jslr.errors import ClipError, UserError
from jslr.extras import import_extra
from jslr.ingest import layouts, plain_pickle
from jslr.pose.clip import MAX_FRAMES, PoseClip
from jslr.pose.skeleton import WHOLEBODY_JOINTS

MAX_BYTES = 500_000_000
_FIELDS = ("keypoints", "scores", *CAMERA)
_POSE_FORMAT_PARTS = {
    "POSE_LANDMARKS": "body",
    "FACE_LANDMARKS": "face",
    "LEFT_HAND_LANDMARKS": "left",
    "RIGHT_HAND_LANDMARKS": "right",
}
Fields = dict[str, Any]


def read_pose(path: Path, camera: Fields | None = None) -> PoseClip:
    """`camera` holds a width, height or fps that replaces the file's."""
    _check_size(path.stat().st_size)
    try:
        return pose_from_arrays(**(_READERS[path.suffix.lower()](path) | (camera or {})))
    except UserError:
        raise
    except Exception as error:  # parsers raise every kind of error on a damaged file
        raise ClipError(f"it cannot be read as {path.suffix}: {error}") from error


def given_pose(arrays: Any) -> PoseClip:
    """Keypoints alone, or a mapping with the keys of a pose file."""
    if not isinstance(arrays, Mapping):
        return pose_from_arrays(arrays)
    return pose_from_arrays(**{name: arrays[name] for name in _wanted(list(arrays))})


def pose_from_arrays(
    keypoints: Any, scores: Any = None, sources: dict[int, int] | None = None, **camera: Any
) -> PoseClip:
    """From (frames, joints, values) or, with several people, (frames, people, joints, values).

    `sources` maps COCO-WholeBody joints to MediaPipe points, where the count does not tell.
    """
    if len(keypoints) > MAX_FRAMES:
        raise ClipError(f"it has {len(keypoints)} frames; a clip has 1 to {MAX_FRAMES}")
    if not isinstance(keypoints, np.ndarray) or keypoints.ndim == 4:
        keypoints, scores = _one_person(keypoints, scores)
    keypoints, scores = _points_and_scores(keypoints, scores)
    if sources is None and keypoints.shape[1] != WHOLEBODY_JOINTS:
        sources = layouts.mediapipe_sources(keypoints, scores)
    if sources is not None:
        keypoints, scores = (
            layouts.to_wholebody(values, sources) for values in (keypoints, scores)
        )
    numbers = {name: float(np.asarray(value).item()) for name, value in camera.items()}
    width, height, fps = (
        value if 0 < (value := numbers.get(name, 0)) < math.inf else 0 for name in CAMERA
    )
    return PoseClip(keypoints, scores, width, height, fps, layouts.MEDIAPIPE if sources else "")


def _points_and_scores(values: Any, scores: Any) -> tuple[np.ndarray, np.ndarray]:
    """Without scores, a joint counts as seen unless it is NaN or at (0, 0)."""
    values = np.asarray(values, np.float32)
    if values.ndim != 3 or values.shape[2] not in (2, 3, 4):
        raise ClipError(f"keypoints have shape {values.shape}, not (frames, joints, 2)")
    points = values[..., :2]
    if scores is None:
        scores = np.isfinite(points).all(-1) & points.any(-1)
        # A third value is a score in COCO-WholeBody. In MediaPipe it is a depth, and a fourth is
        # a visibility, which only the body has.
        if values.shape[1:] == (WHOLEBODY_JOINTS, 3):
            scores = values[..., 2]
        elif values.shape[2] == 4:
            scores = scores * np.where(values[..., 3] > 0, values[..., 3], 1)
    if np.shape(scores) != points.shape[:2]:
        raise ClipError(f"scores have shape {np.shape(scores)}, not {points.shape[:2]}")
    return points, np.asarray(scores, np.float32)


def _one_person(
    frames: Sequence[Any], scores: Sequence[Any] | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each frame holds any number of people, in any order."""
    people = {}
    for at, frame in enumerate(frames):
        if np.size(frame):
            given = None if scores is None else np.reshape(scores[at], (-1, np.shape(frame)[-2]))
            people[at] = _points_and_scores(np.reshape(frame, (-1, *np.shape(frame)[-2:])), given)
    if not people:
        raise ClipError("nobody is seen in it")
    chosen = dict.fromkeys(people, 0)
    if any(len(points) > 1 for points, _ in people.values()):
        from jslr.ingest.tracking import signer_among_skeletons

        chosen = dict(zip(people, signer_among_skeletons(list(people.values())), strict=True))
    joints = next(iter(people.values()))[0].shape[1]
    keypoints, confidence = np.zeros((len(frames), joints, 2)), np.zeros((len(frames), joints))
    for at, person in chosen.items():
        if person >= 0:
            keypoints[at], confidence[at] = (values[person] for values in people[at])
    return keypoints, confidence


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise ClipError(f"it holds over {MAX_BYTES // 10**6} MB")


def _wanted(names: Sequence[str]) -> list[str]:
    if "keypoints" not in names:
        raise ClipError(
            f"it has no 'keypoints', only {', '.join(map(str, names[:8])) or 'nothing'}"
        )
    return [name for name in _FIELDS if name in names]


def _read_npz(path: Path) -> Fields:
    with zipfile.ZipFile(path) as archive:
        sizes = {
            member.filename.removesuffix(".npy"): member.file_size for member in archive.infolist()
        }
    wanted = _wanted(list(sizes))
    _check_size(sum(sizes[name] for name in wanted))
    with np.load(path) as arrays:
        return {name: arrays[name] for name in wanted}


def _read_npy(path: Path) -> Fields:
    with path.open("rb") as file:
        return {"keypoints": np.lib.format.read_array(file)}


def _read_pickle(path: Path) -> Fields:
    with path.open("rb") as file:
        content = plain_pickle.load(file)
    if not isinstance(content, dict):
        return {"keypoints": content}
    return {name: content[name] for name in _wanted(list(content))}


def _read_pose_format(path: Path) -> Fields:
    pose = import_extra("pose_format", "formats").Pose.read(path.read_bytes())
    sizes, components = pose.header.dimensions, pose.header.components
    fields = {"keypoints": np.asarray(pose.body.data)[..., :2], "scores": pose.body.confidence}
    fields |= {"width": sizes.width, "height": sizes.height, "fps": pose.body.fps}
    if not any(component.name in _POSE_FORMAT_PARTS for component in components):
        if pose.header.total_points() != WHOLEBODY_JOINTS:
            names = ", ".join(component.name for component in components)
            raise ClipError(
                f"its parts ({names}) are neither {layouts.MEDIAPIPE}'s nor COCO-WholeBody"
            )
        return fields
    sources: dict[int, int] = {}
    start = 0
    for component in components:
        if part := _POSE_FORMAT_PARTS.get(component.name):
            places = layouts.mediapipe_numbers(part, component.points)
            wanted = layouts.MEDIAPIPE_POINTS[part].items()
            sources |= {joint: start + places[point] for joint, point in wanted if point in places}
        start += len(component.points)
    return fields | {"sources": sources}


_READERS: dict[str, Callable[[Path], Fields]] = {
    ".npz": _read_npz,
    ".npy": _read_npy,
    ".pkl": _read_pickle,
    ".pickle": _read_pickle,
    ".pose": _read_pose_format,
}
POSE_SUFFIXES = tuple(_READERS)
