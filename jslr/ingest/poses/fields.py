"""Finding the keypoints in what a file holds, under the names that tools give them."""

import functools
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from jslr.data.records import CAMERA
from jslr.errors import ClipError, some
from jslr.ingest.poses import layouts
from jslr.ingest.poses.views import joined

Fields = dict[str, Any]
_NAMES = {
    "keypoints": ("keypoints", "keypoint", "landmarks", "kpts", "joints", "poses", "arr_0"),
    "scores": (
        *("scores", "keypoint_scores", "keypoint_score", "score"),
        *("confidence", "confidences", "conf", "visibility"),
    ),
    **{name: (name,) for name in (*CAMERA, "start", "end", "img_shape")},
}
_PARTS = {
    "body": ("body", "pose"),
    "face": ("face",),
    "left": ("left", "lefthand", "handleft", "lh", "lhand"),
    "right": ("right", "righthand", "handright", "rh", "rhand"),
}
_PART_NAME = re.compile(r"(.*?)(landmarks?|keypoints(?:2d)?)?(scores?|conf|confidence)?")


@functools.lru_cache(64)
def wanted(names: tuple[Any, ...]) -> dict[str, Any]:
    """For each field, the name under which it is held. A part's scores are "left scores"."""
    held = {str(name).lower(): name for name in names}
    found = {
        field: held[min(held.keys() & set(aliases), key=aliases.index)]
        for field, aliases in _NAMES.items()
        if held.keys() & set(aliases)
    }
    if str(found.get("keypoints")) == "arr_0" and "arr_1" in held:
        raise ClipError("it holds several unnamed arrays; save them as keypoints= and scores=")
    if "keypoints" in found:
        return found
    for name in held:
        stem, _, scores = _PART_NAME.fullmatch(re.sub(r"[\W_]", "", name)).groups()  # type: ignore[union-attr]
        for part in (part for part, aliases in _PARTS.items() if stem in aliases):
            found[f"{part} scores" if scores else part] = held[name]
    parts = found.keys() & _PARTS.keys()
    if len(held) == 1 or parts == {"body"}:  # a lone array, whatever its name
        return found | {"keypoints": found.pop("body", None) or names[0]}
    if not parts:
        raise ClipError(f"it has no 'keypoints', only {some(names, 8) or 'nothing'}")
    return found


def fields_of(content: Any) -> Fields:
    """From an array, a mapping of arrays, or MMPose's or OpenPose's list over frames."""
    if isinstance(content, Mapping):
        if "instance_info" in content or "people" in content:
            return fields_of(content.get("instance_info", [content]))
        found = {field: content[name] for field, name in wanted(tuple(content)).items()}
        if "img_shape" in found:
            found = dict(zip(("height", "width"), found["img_shape"], strict=False)) | found
        return found if "keypoints" in found else found | _parts(found)
    if isinstance(content, list) and content and isinstance(content[0], Mapping):
        if "people" in content[0]:
            return _openpose([frame["people"] for frame in content])
        return _mmpose([frame.get("instances", [frame]) for frame in content])
    return {"keypoints": content}


def _parts(found: Fields) -> Fields:
    arrays = {part: _part(part, found[part]) for part in layouts.PARTS if part in found}
    arrays = {part: array for part, array in arrays.items() if array.size}
    if len({len(array) for array in arrays.values()}) != 1:
        raise ClipError("its parts differ in their number of frames, or are all empty")
    possible = layouts.with_parts({part: array.shape[1] for part, array in arrays.items()})
    if not possible:
        sizes = [f"{part} {array.shape[1]}" for part, array in arrays.items()]
        raise ClipError(f"its parts' numbers of points ({some(sizes)}) are of no known layout")
    fields = {"keypoints": joined(list(arrays.values())), "layouts": possible}
    if any(f"{part} scores" in found for part in arrays):
        scores = (found.get(f"{part} scores", x[..., :2].any(-1)) for part, x in arrays.items())
        fields["scores"] = np.concatenate(list(scores), 1)
    return fields


def _part(name: str, values: Any) -> np.ndarray:
    """(frames, points, values), from that or from flat rows. A frame may be None or empty."""
    if not isinstance(values, np.ndarray):
        frames = [np.asarray([] if x is None else x, np.float32) for x in values or ()]
        blank = np.zeros_like(max(frames, key=np.size, default=0))
        values = np.array([frame if frame.size else blank for frame in frames])
    if values.ndim == 3 or not values.size:
        return values
    for known in layouts.POINTS.values():
        for part, size in known:
            if part == name and values.ndim == 2 and values.shape[1] / size in (2, 3, 4):
                return values.reshape(len(values), size, -1)
    raise ClipError(f"its {name} has the shape {values.shape}, not (frames, points, 2)")


def _mmpose(frames: list[list[Mapping[str, Any]]]) -> Fields:
    people = [[fields_of(person) for person in frame] for frame in frames]
    scored = all("scores" in person for frame in people for person in frame)
    keys = ("keypoints", "scores")[: 1 + scored]
    return {key: [[person[key] for person in frame] for frame in people] for key in keys}


def _openpose(frames: list[list[Mapping[str, Any]]]) -> Fields:
    people = [person for frame in frames for person in frame]
    if not people:
        raise ClipError("nobody is seen in it")
    names = {part: name for part, name in wanted(tuple(people[0])).items() if part in _PARTS}
    rows = _parts({part: [person[name] for person in people] for part, name in names.items()})
    each = np.split(rows["keypoints"], np.cumsum(list(map(len, frames)))[:-1])
    own = [layout for layout in rows["layouts"] if layout.family == layouts.OPENPOSE]
    return {"keypoints": each, "layouts": own or rows["layouts"]}
