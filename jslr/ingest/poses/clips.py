"""From the arrays of a pose file to a clip: shape proposes readings, and the skeleton decides."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from jslr.data.records import CAMERA, recording_of
from jslr.errors import ClipError
from jslr.ingest.entries import Span
from jslr.ingest.poses import geometry, layouts, sides
from jslr.ingest.poses.layouts import Layout
from jslr.ingest.poses.views import Points, View, views
from jslr.ingest.reading import Reading
from jslr.pose.boxes import FRACTION_LIMIT
from jslr.pose.clip import PoseClip
from jslr.pose.skeleton import WHOLEBODY_JOINTS

_USUAL = layouts.candidates()[WHOLEBODY_JOINTS][0]
USUAL_REMARK = f"read as {_USUAL}"
_PIXELS_PER_UNIT = 256  # a power of two, so that nothing is rounded


class Fit(NamedTuple):
    view: View
    layout: Layout
    points: Points
    verdict: geometry.Verdict

    def mapped(self) -> Points:
        return self.layout.to_wholebody(self.points[0]), self.layout.to_wholebody(self.points[1])


def pose_clip(fields: Mapping[str, Any], reading: Reading, span: Span | None = None) -> PoseClip:
    """`fields` has keypoints, and may have scores, the camera, a range, and possible `layouts`."""
    return pose_pieces(fields, reading, span)[0]()


def pose_pieces(
    fields: Mapping[str, Any], reading: Reading, span: Span | None = None, most_frames: int = 2**62
) -> list[Callable[[], PoseClip]]:
    """A long recording in clips, each made when it is called for."""
    known = layouts.candidates(reading.layout)
    if stated := fields.get("layouts"):
        known = {stated[0].size: stated}
    axes = None if stated and np.ndim(fields["keypoints"][0]) == 2 else reading.axes
    with np.errstate(all="ignore"):
        fit = _best_fit(views(fields["keypoints"], fields.get("scores"), known, axes), reading)
    given = (*(reading.frame_size or (0, 0)), reading.fps or 0)
    camera = [_positive(fields.get(key)) or x for key, x in zip(CAMERA, given, strict=True)]
    points = fit.points
    for each in filter(None, (_own_range(fields), span)):
        frames = each.frames_of(len(points[1]), camera[2])
        points = points[0][frames], points[1][frames]
    remark = f"read as {fit.layout}" + f", with the axes {fit.view.axes}" * (not fit.view.is_usual)
    family = "" if fit.layout.family == layouts.COCO else fit.layout.family
    remark += ", and mapped to COCO-WholeBody's joints" * bool(family)

    def piece(start: int) -> PoseClip:
        keypoints, scores = (fit.layout.to_wholebody(x[start:][:most_frames]) for x in points)
        width, height, fps = camera
        with np.errstate(all="ignore"):
            return _mended(
                PoseClip(keypoints, scores, width, height, fps, family, remarks=(remark,))
            )

    return [functools.partial(piece, at) for at in range(0, max(len(points[1]), 1), most_frames)]


def _positive(value: Any) -> float:
    number = 0.0 if value is None else float(np.asarray(value).item())
    return number if 0 < number < math.inf else 0


def _own_range(fields: Mapping[str, Any]) -> Span | None:
    if "start" not in fields and "end" not in fields:
        return None
    start, end = _positive(fields.get("start")), _positive(fields.get("end")) or math.inf
    return Span(start, end, in_frames=all(x == math.inf or x % 1 == 0 for x in (start, end)))


def _best_fit(possible: list[View], reading: Reading) -> Fit:
    fits: list[Fit] = []
    for view in possible:
        points = view.points()
        frames = geometry.telling_frames(points[1])
        for layout in view.layouts:
            sample = geometry.seen_points(*(layout.to_wholebody(x[frames]) for x in points))
            fits.append(Fit(view, layout, points, geometry.judged(sample)))
            if len(fits) == 1 and layout == _USUAL and fits[0].verdict.all_placed:
                return fits[0]
    if reading.layout and len(fits) == 1:
        return fits[0]
    # What is unusual must be seen to be right; it is not enough that nothing is seen to be wrong.
    sound = [
        fit
        for fit in fits
        if not fit.verdict.fault
        and (
            fit.verdict.hands
            or fit.verdict.snug
            or (fit.layout.is_usual and fit.view.axes == possible[0].axes)
        )
    ]
    if not sound:
        fault = fits[0].verdict.fault or "too little is seen"
        raise ClipError(
            f"its points fit no layout: read as {fits[0].layout}, {fault}. "
            "If you know the layout, name it with --layout"
        )

    def merit(fit: Fit) -> tuple[int, bool, bool]:
        return fit.verdict.evidence, fit.view.is_usual, _is_plainly_usual(fit)

    first, *others = [fit for fit in sound if merit(fit) == max(map(merit, sound))]
    if others := [fit for fit in others if not _same(first, fit)]:
        flags = (
            f"--layout {fit.layout.flag}"
            if fit.view.axes == other.view.axes
            else f"--axes {fit.view.axes}"
            for fit, other in ((first, others[0]), (others[0], first))
        )
        raise ClipError(f"it can be read in several ways; settle it with {' or '.join(flags)}")
    return first


def _is_plainly_usual(fit: Fit) -> bool:
    """Other orders of COCO-WholeBody are rare, so a doubtful hand does not call it in question."""
    verdict = fit.verdict
    sure = verdict.hands == verdict.snug > 0 and verdict.body == geometry.WHOLE_BODY
    return fit.layout == _USUAL or (fit.layout.is_usual and sure)


def _same(first: Fit, second: Fit) -> bool:
    """Apart from the hands' sides."""
    one, other = (geometry.seen_points(*fit.mapped()) for fit in (first, second))
    forms = other, sides.with_swapped(other, np.arange(len(other)))
    return any(np.array_equal(one, form, equal_nan=True) for form in forms)


def _mended(clip: PoseClip) -> PoseClip:
    """A clean clip comes back as it is."""
    points, changes = geometry.seen_points(clip.keypoints, clip.scores), dict[str, Any]()
    keypoints, scores, remarks = clip.keypoints, clip.scores, list(clip.remarks)
    if len(frames := sides.swapped_frames(points)):
        keypoints, scores = (
            sides.with_swapped(keypoints, frames),
            sides.with_swapped(scores, frames),
        )
        changes = {"keypoints": keypoints, "scores": scores}
        remarks.append("left and right hand were swapped back in some frames")
    if np.fmax.reduce(np.abs(points.view(np.float32)), None) < FRACTION_LIMIT:
        if geometry.outside_frame(points):
            changes |= {"keypoints": keypoints * _PIXELS_PER_UNIT, "width": 0, "height": 0}
            remarks.append("the coordinates were taken to be relative to the body, not the frame")
        elif not (clip.width and clip.height):
            remarks.append("the frame was taken to be square; --frame-size gives its true shape")
    recording = recording_of(clip) if changes else ""
    return dataclasses.replace(clip, **changes, recording=recording, remarks=tuple(remarks))
