"""Choosing each clip's frames, and laying clips out in batches of one shape."""

import dataclasses
from typing import NamedTuple, Protocol

import numpy as np

from jslr.data.batch import GAP, PADDING, Array, ClipBatch
from jslr.errors import require

_ROUNDING = 1e-6  # a time that is a whole frame must not round down to the one before


class ClipSource(Protocol):
    """Clips ready for an encoder, addressed by number."""

    lengths: np.ndarray

    def gather(self, clips: np.ndarray, frames: np.ndarray) -> np.ndarray:
        """Frame `frames[i]` of clip `clips[i]` for every i; zeros where the clip is PADDING."""
        ...


class Windows(NamedTuple):
    """For each slot, `count` frames evenly spread over part of a clip."""

    clip: np.ndarray  # PADDING in an empty slot
    start: np.ndarray
    span: np.ndarray
    phase: np.ndarray  # where in its share of the span each frame is taken, 0 to 1
    warp: np.ndarray  # how far the middle frame moves, as a share of the span
    count: np.ndarray  # type: ignore[assignment]

    def take(self, slots: np.ndarray) -> "Windows":
        """The windows numbered by `slots`, with an empty one for each PADDING."""
        taken = Windows(*(field[slots] for field in self))
        empty = (slots == PADDING) | (taken.clip == PADDING)
        taken.clip[empty], taken.count[empty] = PADDING, 0
        return taken

    def times(self, place: Array, slack: float = _ROUNDING) -> Array:
        """When in its clip each window's frame number `place` is taken. It rounds down."""
        share = (place + self.phase) / self.count.clip(1)
        share += 4 * self.warp * share * (1 - share)
        return self.start + share * self.span + slack


@dataclasses.dataclass(frozen=True)
class FrameSampling:
    count: int = 64  # the most frames of a clip
    fixed: bool = False  # every clip gets exactly `count` frames
    speeds: tuple[float, ...] = (1.0,)  # training plays each clip at one of these
    crop: float = 0.0  # training drops up to this share of a clip at each end
    warp: float = 0.0  # and moves its middle by up to this share

    def __post_init__(self) -> None:
        require(self.count >= 1, "frames.count must be at least 1.")
        require(self.speeds and min(self.speeds) > 0, "frames.speeds must all be above 0.")
        require(0 <= self.warp <= 0.25, "frames.warp must be from 0 to 0.25.")
        require(0 <= self.crop < 0.5, "frames.crop must be from 0 to under 0.5.")

    def windows(
        self, clips: np.ndarray, lengths: np.ndarray, rng: np.random.Generator | None = None
    ) -> Windows:
        """With `rng` the windows are augmented; without, a clip always gets the same frames."""
        size, length = len(clips), lengths[clips]
        if rng is None:
            head, tail, phase, speed, warp = (np.full(size, value) for value in (0, 0, 0.5, 1, 0))
        else:
            head, tail = rng.uniform(0, self.crop, (2, size))
            phase, speed = rng.random(size), rng.choice(self.speeds, size)
            warp = rng.uniform(-self.warp, self.warp, size)
        span = length * (1 - head - tail)
        count = (span / speed).round().clip(self.count if self.fixed else 1, self.count)
        return Windows(clips, length * head, span, phase, warp, count.astype(int))


def packed_frames(counts: np.ndarray) -> np.ndarray:
    """The length of the row that holds clips of these frame counts, along the last axis."""
    return (counts + GAP * (counts > 0)).sum(-1)


@dataclasses.dataclass(frozen=True)
class GroupShape:
    slots: int
    frames: int  # in a row
    packed: bool  # all slots share one row; otherwise each has its own

    def pack(self, source: ClipSource, windows: Windows) -> ClipBatch:
        """`windows` has the shape (groups, slots), and each group must fit."""
        counts = windows.count
        room = self._room(counts).ravel()
        shape = len(counts), 1 if self.packed else self.slots, self.frames

        def per_frame(values: np.ndarray, dtype: type = float) -> np.ndarray:
            """Cast first, since NumPy is slow on operands of different types."""
            return values.astype(dtype).repeat(room).reshape(shape)

        within = np.arange(room.sum(), dtype=float).reshape(shape) - per_frame(room.cumsum() - room)
        spread = Windows(windows.clip, *map(per_frame, windows[1:]))
        empty, times = within >= spread.count, spread.times(within)
        times[empty] = PADDING
        last = per_frame(source.lengths[windows.clip] - 1, np.int32)
        frames = np.minimum(times.astype(np.int32), last)

        ids = per_frame(np.arange(counts.size) % self.slots, np.int32)
        clips = per_frame(windows.clip, np.int32)
        ids[empty] = clips[empty] = PADDING
        return ClipBatch(source.gather(clips, frames), ids, counts > 0)

    def _room(self, counts: np.ndarray) -> np.ndarray:
        """The frames of each slot, with the empty ones after it."""
        if not self.packed:
            return np.full(counts.shape, self.frames)
        ends = np.minimum((counts + GAP * (counts > 0)).cumsum(1), self.frames)
        ends[:, -1] = self.frames
        return np.diff(ends, prepend=0)
