"""The ways in which an array's shape lets it be read as one person's points in each frame."""

import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jslr.errors import ClipError, require
from jslr.ingest.poses import geometry
from jslr.ingest.poses.layouts import MEDIAPIPE, Layout
from jslr.pose.skeleton import HAND_JOINTS

Points = tuple[np.ndarray, np.ndarray]  # keypoints (frames, points, 2), and their scores
Known = Mapping[int, list[Layout]]  # by number of points
_AXES = ("frames", "people", "joints", "values")
_MOST_PEOPLE = 100
_MOST_FRAMES = 1_000_000  # of a file, from which a range may take a clip


class View(NamedTuple):
    axes: str  # as --axes takes them
    is_usual: bool
    layouts: list[Layout]
    points: Callable[[], Points]


def views(values: Any, scores: Any, known: Known, axes: str | None = None) -> list[View]:
    """The usual one first. `values` is an array, or a list over frames of any number of people."""
    if not isinstance(values, np.ndarray):
        values, scores = _stacked(values, scores)
        axes = axes or (",".join(_AXES) if values.ndim == 4 else None)
    if values.dtype.kind not in "fiu" or not values.size:
        raise ClipError(f"its keypoints are {'no numbers' if values.size else 'empty'}")
    if max(values.shape, default=0) > _MOST_FRAMES:
        raise ClipError(f"its keypoints have the shape {values.shape}, far beyond a clip's")
    scores = None if scores is None else np.asarray(scores)
    if values.ndim == 3 and values.shape[0] == 1 and values.shape[2] > 4 < values.shape[1]:
        values = values[0]  # a batch of one flat clip
    if values.ndim == 2:
        found = list(_flat(values, scores, known))
    else:
        found = list(_shaped(values, scores, known, axes))
    if not found:
        sizes = ", ".join(map(str, sorted(known)))
        like_points = values.ndim in (3, 4) and values.shape[-1] <= 4 and not axes
        raise ClipError(
            f"it has {values.shape[-2]} joints, and the layouts that can be read have {sizes}"
            if like_points and values.shape[-2] not in known
            else f"its keypoints have the shape {values.shape}, not (frames, joints, 2) or "
            f"(frames, values) with {sizes} joints; --axes names another order"
        )
    return found


def _shaped(values: np.ndarray, scores: Any, known: Known, axes: str | None) -> Iterator[View]:
    names = tuple(name for name in _AXES if name != "people" or values.ndim == 4)
    asked = tuple(name.strip() for name in axes.lower().split(",")) if axes else None
    require(
        not asked or sorted(asked) in (sorted(_AXES), sorted(set(_AXES) - {"people"})),
        f"--axes is {axes!r}. List frames, joints and values, and people if there is such an axis.",
    )
    for order in [asked] if asked else itertools.permutations(names):
        if len(order) != values.ndim:
            return
        size = {"people": 1} | dict(zip(order, values.shape, strict=True))
        # Of frames and people, the longer axis is time.
        plausible = asked or size["people"] < max(size["frames"] + (order == names), 2)
        sized = size["joints"] in known and 2 <= size["values"] <= 4
        if sized and plausible and size["people"] <= _MOST_PEOPLE:
            load = functools.partial(_reordered, values, scores, order, known[size["joints"]])
            yield View(",".join(order), order == names, known[size["joints"]], load)


def _reordered(
    values: np.ndarray, scores: Any, order: Sequence[str], layouts: list[Layout]
) -> Points:
    if scores is not None:
        shape = tuple(n for n, name in zip(values.shape, order, strict=True) if name != "values")
        if scores.squeeze().shape != tuple(n for n in shape if n != 1):
            raise ClipError(f"scores have shape {scores.shape}, not {shape}")
        scores = np.expand_dims(scores.reshape(shape), order.index("values"))
    wanted = [order.index(name) for name in _AXES if name in order]
    points = _points(
        values.transpose(wanted),
        None if scores is None else scores.transpose(wanted)[..., 0],
        {layout.family for layout in layouts},
    )
    return _one_person(*points) if len(order) == 4 else points


def _flat(rows: np.ndarray, scores: Any, known: Known) -> Iterator[View]:
    """A row for each frame. Only MediaPipe's body has a fourth value, its visibility."""

    def load(layout: Layout, widths: Mapping[str, int]) -> Points:
        ends = np.cumsum([size * widths[name] for name, size in layout.parts])[:-1]
        parts = zip(np.split(rows, ends, axis=1), layout.parts, strict=True)
        values = joined([part.reshape(len(rows), size, -1) for part, (_, size) in parts])
        return _reordered(values, scores, ("frames", "joints", "values"), [layout])

    for layout in itertools.chain(*known.values()):
        four = layout.family == MEDIAPIPE and "body" in dict(layout.parts)
        for body, rest in [(2, 2), (3, 3), *[(4, 3), (4, 4)] * four]:
            widths = {name: body if name == "body" else rest for name, _ in layout.parts}
            if sum(size * widths[name] for name, size in layout.parts) == rows.shape[1]:
                yield View("frames,values", True, [layout], functools.partial(load, layout, widths))


def joined(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Parts of (frames, points, values) side by side, with zeros for values that some lack."""
    width = max(part.shape[2] for part in parts)
    return np.concatenate([np.pad(x, ((0, 0), (0, 0), (0, width - x.shape[2]))) for x in parts], 1)


def _stacked(frames: Any, scores: Any) -> tuple[np.ndarray, Any]:
    """Where frames differ in their number of people, the absent ones are zeros."""
    if not isinstance(frames, list | tuple) or len(frames) > _MOST_FRAMES:
        raise ClipError("its keypoints are no array, and no list of frames")
    each = [np.asarray([] if frame is None else frame, np.float32) for frame in frames]
    if not (shown := [frame for frame in each if frame.size]):
        raise ClipError("nobody is seen in it")
    if len({frame.shape for frame in each}) == 1:
        return np.stack(each), scores
    point = shown[0].shape[-2:]
    people = max(frame.size for frame in shown) // np.prod(point)
    if people > _MOST_PEOPLE or len(each) * people * np.prod(point) > 10**8:
        raise ClipError("it holds far more people or frames than a clip has")
    values = np.zeros((len(each), people, *point), np.float32)
    confidence = None if scores is None else np.zeros(values.shape[:-1], np.float32)
    for at, frame in enumerate(each):
        count = frame.size // np.prod(point)
        values[at, :count] = frame.reshape(count, *point)
        if confidence is not None and count:
            confidence[at, :count] = np.reshape(scores[at], (count, -1))
    return (values[:, 0] if len(point) == 1 else values), confidence


def _points(values: np.ndarray, scores: Any, families: set[str]) -> Points:
    """A third value is a depth in MediaPipe's layouts, and else a score."""
    values = np.asarray(values, np.float32)
    keypoints = np.ascontiguousarray(values[..., :2])
    points = geometry.as_complex(keypoints)
    if scores is not None:
        scores = np.asarray(scores, np.float32)
        marks = _marks(points, scores > 0)
        return keypoints, scores * ~np.isin(points, marks) if marks else scores
    seen = np.isfinite(points) & (points != 0)
    seen &= ~np.isin(points, _marks(points, seen))
    if values.shape[-1] == 3 and families != {MEDIAPIPE} and seen.any():
        third = values[..., 2][seen]
        if (third < 0).mean() < 0.2 and (third.any() or MEDIAPIPE not in families):
            return keypoints, np.where(seen | ~(abs(points) > 0), values[..., 2], 0)
    visibility = values[..., 3] if values.shape[-1] == 4 else 0
    return keypoints, np.where(visibility > 0, visibility, np.float32(1)) * seen


def _marks(points: np.ndarray, seen: np.ndarray) -> list[complex]:
    """Constants such as (-1, -1) that stand for a missing joint.

    One is a point on which a whole hand lies, or a repeated one beyond all others on both axes.
    """
    shown, marks = points[seen], []
    if len(shown := shown[np.isfinite(shown)]):
        values = shown.view(np.float32)
        corners = (complex(x, x) for x in (values.min(), values.max()) if x % 1 == 0)
        marks = [corner for corner in corners if np.count_nonzero(shown == corner) > 1]
        repeats = shown[1:] == shown[:-1]
        if np.count_nonzero(repeats) >= HAND_JOINTS - 1:
            so_far = np.concatenate([[0], repeats.cumsum()])
            runs = so_far[HAND_JOINTS - 1 :] - so_far[: 1 - HAND_JOINTS] == HAND_JOINTS - 1
            marks += np.unique(shown[np.flatnonzero(runs)]).tolist()
    return marks


def _one_person(keypoints: np.ndarray, scores: np.ndarray) -> Points:
    """From (frames, people, ...), with the people in any order."""
    if keypoints.shape[1] == 1:
        return keypoints[:, 0], scores[:, 0]
    from jslr.ingest.tracking import signer_among_skeletons

    chosen = np.array(signer_among_skeletons(list(zip(keypoints, scores, strict=True))))
    frames, shown = np.arange(len(chosen)), chosen >= 0
    return (
        np.where(shown[:, None, None], keypoints[frames, chosen], 0),
        np.where(shown[:, None], scores[frames, chosen], 0),
    )
