"""Normalised poses in memory, from which a batch is one gather."""

from collections.abc import Iterable, Iterator

import numpy as np

from jslr.data.batch import PADDING

Numbered = Iterable[tuple[int, np.ndarray]]


class PoseBank:
    def __init__(self, clips: Iterable[np.ndarray]) -> None:
        """`clips` are normalised, each (frames, joints, 3)."""
        features = list(clips)
        self._fill(enumerate(features), len(features), sum(map(len, features)))

    @classmethod
    def streamed(cls, numbered: Numbered, count: int, most_frames: int) -> "PoseBank":
        """From `count` clips that come in any order, without holding any of them twice."""
        bank = cls.__new__(cls)
        bank._fill(numbered, count, most_frames)
        return bank

    def _fill(self, numbered: Numbered, count: int, most_frames: int) -> None:
        self.lengths, self._starts = np.zeros(count, int), np.zeros(count, np.int32)
        end = 1
        for number, clip in numbered:
            if end == 1:  # pages that are never written take no memory
                frames = np.empty((1 + most_frames, *clip.shape[1:]), clip.dtype)
                frames[0] = 0
            self._starts[number], self.lengths[number] = end, len(clip)
            frames[end : end + len(clip)] = clip
            end += len(clip)
        self.frames = frames[:end]

    def __iter__(self) -> Iterator[np.ndarray]:
        for start, length in zip(self._starts.tolist(), self.lengths.tolist(), strict=True):
            yield self.frames[start : start + length]

    def showing(self, joints: slice) -> np.ndarray:
        """For each clip, whether any of these joints is ever seen."""
        so_far = self.frames[:, joints, 2].any(1).cumsum()
        return so_far[self._starts + self.lengths - 1] > so_far[self._starts - 1]

    def places(self, clips: np.ndarray, frames: np.ndarray) -> np.ndarray:
        """Where these frames lie in `self.frames`, whose first one is blank, for PADDING."""
        places = np.add(self._starts.take(clips), frames, dtype=np.int32)
        places[clips == PADDING] = 0
        return places

    def gather(self, clips: np.ndarray, frames: np.ndarray) -> np.ndarray:
        return self.frames.take(self.places(clips, frames), 0)


class BankPlaces:
    """A source whose frames are their places in a bank, for a device that holds the bank."""

    def __init__(self, bank: PoseBank) -> None:
        self.lengths, self._bank = bank.lengths, bank

    def gather(self, clips: np.ndarray, frames: np.ndarray) -> np.ndarray:
        return self._bank.places(clips, frames)
