"""Cutting a stream of poses into bursts: stretches of movement between pauses."""

import collections
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jslr.pose import skeleton
from jslr.pose.clip import PoseClip

_CONFIDENT = 0.3
_LAG = 0.15  # seconds over which speed is measured, which evens out a tracker's jitter
_MOVING = 0.9  # hand lengths a second
_AWAY = 0.3  # seconds without a hand that end a burst
_LEAD = 0.2  # seconds that are kept from before it
_LEAST_MOVING = 0.15
MOST_SECONDS = 12.0


class Frame(NamedTuple):
    time: float
    keypoints: np.ndarray  # (133, 2)
    scores: np.ndarray
    speed: float  # of the faster hand; NaN without a hand

    @property
    def moves(self) -> bool:
        return self.speed > _MOVING


class Burst(NamedTuple):
    frames: list[Frame]
    finished: bool  # else it has grown too long, and goes on


class Bursts:
    def __init__(self, patience: float) -> None:
        """`patience` is the seconds of stillness that end a burst."""
        self._patience = patience
        self._recent: collections.deque[tuple[Frame, np.ndarray]] = collections.deque(maxlen=200)
        self._frames: list[Frame] = []
        self._moved = self._shown = self._ended = -math.inf

    @property
    def is_open(self) -> bool:
        return bool(self._frames)

    def add(self, time: float, keypoints: np.ndarray, scores: np.ndarray) -> Burst | None:
        hands = np.where(scores > _CONFIDENT, keypoints @ [1, 1j], np.nan)[skeleton.LEFT_HAND :]
        while len(self._recent) > 1 and self._recent[1][0].time <= time - _LAG:
            self._recent.popleft()
        frame = Frame(time, keypoints, scores, self._speed(hands.reshape(2, -1), time))
        if self._frames:
            self._frames.append(frame)
        elif frame.moves:
            self._frames = [
                x for x, _ in self._recent if x.time > max(self._ended, time - 2 * _LEAD)
            ]
            self._frames.append(frame)
        self._recent.append((frame, hands.reshape(2, -1)))
        self._shown = self._shown if math.isnan(frame.speed) else time
        self._moved = time if frame.moves else self._moved
        if time - self._shown >= _AWAY or time - self._moved >= self._patience:
            return self.finish()
        too_long = self._frames and time - self._frames[0].time > MOST_SECONDS
        return Burst(self._frames, finished=False) if too_long or len(self._frames) > 3000 else None

    def drop_until(self, time: float) -> None:
        self._frames = [frame for frame in self._frames if frame.time > time]

    def finish(self) -> Burst | None:
        """What is open, unless it was only a twitch."""
        frames = [frame for frame in self._frames if frame.time <= self._moved + _LEAD]
        self._frames, self._ended = [], frames[-1].time if frames else self._ended
        moving = sum(b.time - a.time for a, b in itertools.pairwise(frames) if b.moves)
        return Burst(frames, finished=True) if moving >= _LEAST_MOVING else None

    def _speed(self, hands: np.ndarray, time: float) -> float:
        speeds = []
        for side, hand in enumerate(hands):
            if np.isfinite(hand).sum() > skeleton.HAND_JOINTS // 2:
                speeds.append(0.0)
                seen = hand[np.isfinite(hand)]
                length = 3 * np.abs(seen - seen.mean()).mean()
                for earlier, others in self._recent:
                    moves = np.abs(hand - others[side])
                    if len(moves := np.sort(moves[np.isfinite(moves)])) and length:
                        # The fastest few joints, so that one finger is enough.
                        speeds[-1] = moves[-5:].mean() / length / max(time - earlier.time, _LAG)
                        break
        return max(speeds, default=math.nan)


def as_clip(frames: Sequence[Frame], width: float, height: float) -> PoseClip:
    seconds = frames[-1].time - frames[0].time
    keypoints, scores = (np.array(x, np.float32) for x in list(zip(*frames, strict=True))[1:3])
    return PoseClip(keypoints, scores, width, height, (len(frames) - 1) / seconds if seconds else 0)


def holds_several(clip: PoseClip) -> bool:
    """Whether it is long, and has more movement than raising the hands and lowering them."""
    fps = clip.fps or 25
    if len(clip.scores) < 3 * fps:
        return False

    def bursts() -> Iterator[Burst | None]:
        cutter = Bursts(patience=0.6)
        for at in range(0, len(clip.scores), max(1, round(fps / 12))):
            yield cutter.add(at / fps, clip.keypoints[at], clip.scores[at])
        yield cutter.finish()

    lengths = []
    for burst in filter(None, bursts()):
        lengths.append(burst.frames[-1].time - burst.frames[0].time)
        if sum(length > 0.8 for length in lengths) > 1 or lengths[-1] > 6:
            return True
    return False
