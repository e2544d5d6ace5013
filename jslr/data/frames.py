"""JPEG frames, read from their shard and decoded only when a batch needs them."""

import concurrent.futures
from collections.abc import Callable, Sequence

import numpy as np

from jslr.cores import usable_cores
from jslr.data.batch import PADDING
from jslr.video.clip import decode_frame

_DECODERS = concurrent.futures.ThreadPoolExecutor(min(usable_cores(), 32), "jpeg")


class FrameSource:
    def __init__(
        self, jpegs: Callable[[int], Sequence[bytes]], lengths: np.ndarray, size: int
    ) -> None:
        self.lengths, self._jpegs, self._size = lengths, jpegs, size

    def gather(self, clips: np.ndarray, frames: np.ndarray) -> np.ndarray:
        """Each row holds one clip."""
        batch = np.zeros((*clips.shape, self._size, self._size, 3), np.uint8)

        def decode(row: tuple[int, ...]) -> None:
            jpegs = self._jpegs(int(clips[row][0]))
            for at, frame in enumerate(frames[row].tolist()):
                batch[row][at] = decode_frame(jpegs[frame], self._size)

        list(_DECODERS.map(decode, map(tuple, np.argwhere(clips[..., 0] != PADDING))))
        return batch
