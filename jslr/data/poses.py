"""Normalised poses in memory, from which a batch is one gather."""

from collections.abc import Iterable

import numpy as np

from jslr.data.batch import PADDING


class PoseBank:
    def __init__(self, clips: Iterable[np.ndarray]) -> None:
        """`clips` are normalised, each (frames, joints, 3)."""
        features = list(clips)
        self.lengths = np.array([len(clip) for clip in features])
        self._starts = 1 + self.lengths.cumsum() - self.lengths
        self._frames = np.concatenate([np.zeros_like(features[0][:1]), *features])

    def gather(self, clips: np.ndarray, frames: np.ndarray) -> np.ndarray:
        return self._frames.take(np.where(clips == PADDING, 0, self._starts[clips] + frames), 0)
