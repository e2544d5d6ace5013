"""Finding a dictionary's signs in a stream of poses."""

import dataclasses
import itertools
import math

import numpy as np

from jslr.errors import require
from jslr.pose.normalise import normalise_batch
from jslr.recognition.bursts import Burst, Bursts, Frame, as_clip
from jslr.recognition.matching import Matcher, Sign
from jslr.recognition.model import Model

_SHORTEST, _LONGEST = 0.25, 5.0  # seconds of a sign
_CUT_SPACING = 0.3
# What a cut costs in closeness, as a share of the gap from the threshold to a typical match.
_PAUSE_COST, _DIP_COST = 0.2, 0.3
# A fragment matches some sign too easily. This is for no length, and falls to 0 at a usual one.
_SHORT_COST, _USUAL_SECONDS = 2.0, 1.2
_ABSENCE_COST, _ABSENCE_SECONDS = 0.4, 0.22  # hands rarely leave in the middle of a sign
_RUNNERS_UP = 4


@dataclasses.dataclass(frozen=True)
class Spot:
    start: float  # seconds
    end: float
    label: str
    probability: float
    runners_up: list[Sign]


class Spotter:
    """Takes poses as they come, and gives each sign once it is finished. Its memory is bounded.

    A burst of movement is tried whole, and in every part that lies between its slow moments. The
    parts that together match best are its signs.
    """

    def __init__(
        self, model: Model, matcher: Matcher, threshold: float | None = None, patience: float = 0.8
    ) -> None:
        """`patience` is the seconds of stillness after which a sign counts as finished."""
        require(model.encoding.input.modality == "pose", "Spotting needs a model that reads poses.")
        self.matcher, self._model, self._threshold = matcher, model, threshold
        self._bursts, self._size, self._time = Bursts(patience), (0.0, 0.0), -math.inf
        self.passed_over = 0  # bursts in which no sign was found

    @property
    def sees_movement(self) -> bool:
        return self._bursts.is_open

    def add(
        self,
        time: float,
        keypoints: np.ndarray,
        scores: np.ndarray,
        size: tuple[float, float] = (0, 0),
    ) -> list[Spot]:
        """One frame: COCO-WholeBody's (133, 2) and (133,), and the image's width and height."""
        require(time > self._time, "The frames' times must rise.")
        require(
            (np.shape(keypoints), np.shape(scores)) == ((133, 2), (133,)),
            "A frame is keypoints of shape (133, 2) and scores of shape (133,).",
        )
        self._time, self._size = time, size
        return self._spots(self._bursts.add(time, np.array(keypoints), np.array(scores)))

    def finish(self) -> list[Spot]:
        """Call it at the end of the stream."""
        return self._spots(self._bursts.finish())

    def _spots(self, burst: Burst | None) -> list[Spot]:
        if burst is None:
            return []
        spots = self._best([frame for frame in burst.frames if not math.isnan(frame.speed)])
        self.passed_over += not spots
        if not burst.finished:  # its end may be part of a sign to come
            settled = burst.frames[-1].time - _LONGEST
            settled = max(settled, burst.frames[len(burst.frames) // 4].time)
            spots = [spot for spot in spots if spot.start < settled]
            self._bursts.drop_until(max([settled, *(spot.end for spot in spots)]))
        return spots

    def _best(self, frames: list[Frame]) -> list[Spot]:
        cuts = _cuts(frames)
        windows = [
            (first, last)
            for first, last in itertools.combinations(sorted(cuts), 2)
            if _SHORTEST <= frames[last - 1].time - frames[first].time <= _LONGEST
        ]
        scored = self._scored([frames[first:last] for first, last in windows])
        threshold = self.matcher.threshold if self._threshold is None else self._threshold
        unit = abs(self.matcher.calibration.typical - self.matcher.threshold)
        whole = frames[-1].time - frames[0].time if frames else 0
        usual = np.clip(whole, _USUAL_SECONDS / 2, _USUAL_SECONDS)  # a quick sign is no fragment
        absences = np.diff([frame.time for frame in frames]) > _ABSENCE_SECONDS
        best: dict[int, tuple[float, list[Spot]]] = {0: (0.0, [])}  # up to each cut
        for (first, last), (closeness, signs) in sorted(
            zip(windows, scored, strict=True), key=lambda x: x[0][1]
        ):
            start, end = frames[first].time, frames[last - 1].time
            cost = cuts[first] + cuts[last] + _SHORT_COST * max(0, 1 - (end - start) / usual)
            cost += _ABSENCE_COST * absences[first : last - 1].sum()
            # By length, so that halving a repeated movement gains nothing.
            gain = (closeness - threshold - unit * cost) * (end - start)
            total, spots = max((x for cut, x in best.items() if cut <= first), key=lambda x: x[0])
            if gain > 0 and total + gain > best.get(last, (0,))[0]:
                spot = Spot(start, end, signs[0].label, signs[0].probability, signs[1:])
                best[last] = total + gain, [*spots, spot]
        return max(best.values(), key=lambda x: x[0])[1]

    def _scored(self, windows: list[list[Frame]]) -> list[tuple[float, list[Sign]]]:
        """Each one's closeness, or minus infinity if it is no sign, and its best signs."""
        clip_input, scored = self._model.encoding.input, list[tuple[float, list[Sign]]]()
        # So few at once that they take the one-clip program, which is compiled already.
        size = max(1, self._model.config.episode.group_size // 2)
        for start in range(0, len(windows), size):
            clips = [as_clip(frames, *self._size) for frames in windows[start : start + size]]
            blank = clip_input.blank_frame[None]
            features = normalise_batch(clips, clip_input.settings)
            source = clip_input.source(blank if x is None else x for x in features)
            match = self.matcher(self._model.embed(source), clip_input.still(source), -math.inf)
            closeness = np.where(match.known & clip_input.usable(source), match.closeness, -np.inf)
            scored += zip(
                closeness.tolist(), self.matcher.best(match, 1 + _RUNNERS_UP), strict=True
            )
        return scored


def _cuts(frames: list[Frame]) -> dict[int, float]:
    """The frames before which a sign may start or end, each with its cost."""
    if len(frames) < 2:
        return {}
    times, speeds = (np.array([getattr(x, name) for x in frames]) for name in ("time", "speed"))
    gaps = np.diff(times, prepend=times[0])
    # A hand that was away comes back with a speed of 0, and so makes a pause too.
    slowness = np.where(gaps > 2.5 * np.median(gaps), -1, speeds)
    cuts, taken = {0: 0.0, len(frames): 0.0}, [times[0], times[-1]]
    for at in np.argsort(slowness, kind="stable").tolist():
        is_dip = slowness[at] <= slowness[max(at - 1, 0) : at + 2].min()
        if is_dip and np.abs(times[at] - taken).min() >= _CUT_SPACING:
            cuts[at] = _DIP_COST if frames[at].moves and slowness[at] >= 0 else _PAUSE_COST
            taken.append(times[at])
    return cuts
