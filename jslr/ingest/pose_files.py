"""Reading pose files."""

import math
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jslr.data.records import CAMERA
from jslr.errors import ClipError
from jslr.pose.clip import PoseClip

POSE_SUFFIXES = (".npz",)
MAX_BYTES = 500_000_000


def read_pose(path: Path, camera: Mapping[str, float] | None = None) -> PoseClip:
    """`camera` holds a width, height or fps that replaces the file's."""
    try:
        return pose_from_arrays(**(_read_npz(path) | dict(camera or {})))
    except ClipError:
        raise
    except Exception as error:  # parsers raise every kind of error on a damaged file
        raise ClipError(f"it cannot be read as {path.suffix}: {error}") from error


def _read_npz(path: Path) -> dict[str, Any]:
    with zipfile.ZipFile(path) as archive:
        sizes = {member.filename: member.file_size for member in archive.infolist()}
    wanted = [name for name in ("keypoints", "scores", *CAMERA) if f"{name}.npy" in sizes]
    if "keypoints" not in wanted:
        raise ClipError(f"it has no 'keypoints' array, only {', '.join(sizes) or 'nothing'}")
    if sum(sizes[f"{name}.npy"] for name in wanted) > MAX_BYTES:
        raise ClipError(f"it unpacks to over {MAX_BYTES // 10**6} MB")
    with np.load(path) as arrays:
        return {name: arrays[name] for name in wanted}


def pose_from_arrays(keypoints: Any, scores: Any = None, **camera: Any) -> PoseClip:
    """Without scores, a joint counts as seen unless it is NaN or at (0, 0)."""
    keypoints = np.asarray(keypoints, np.float32)
    if keypoints.ndim != 3:
        raise ClipError(f"keypoints have shape {keypoints.shape}, not (frames, joints, 2)")
    if scores is None:
        scores = np.isfinite(keypoints).all(-1) & keypoints.any(-1)
    numbers = {name: float(np.asarray(value).item()) for name, value in camera.items()}
    known = {name: value for name, value in numbers.items() if math.isfinite(value) and value > 0}
    return PoseClip(keypoints, np.asarray(scores, np.float32), **known)
