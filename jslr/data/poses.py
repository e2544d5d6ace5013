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
        self.frames = np.concatenate([np.zeros_like(features[0][:1]), *features])

    def places(self, clips: np.ndarray, frames: np.ndarray) -> np.ndarray:
        """Where these frames lie in `self.frames`, whose first one is blank, for PADDING."""
        return np.where(clips == PADDING, 0, self._starts[clips] + frames).astype(np.int32)

    def gather(self, clips: np.ndarray, frames: np.ndarray) -> np.ndarray:
        return self.frames.take(self.places(clips, frames), 0)
