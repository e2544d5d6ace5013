"""Poses from video: one file for each extractor, behind one protocol."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    import numpy as np


class Person(NamedTuple):
    """In the image's pixels."""

    box: np.ndarray  # x1, y1, x2, y2
    keypoints: np.ndarray  # (133, 2), as in COCO-WholeBody
    scores: np.ndarray


class Tracker(Protocol):
    def __call__(self, image: np.ndarray, time: float) -> list[Person]:
        """The most prominent people in the next RGB frame of one clip or stream."""
        ...


class Extractor(Protocol):
    """It holds the models, and no state of any clip, so threads can share it."""

    fps: float  # about how many frames a second it reads by default
    longest_side: int  # of the images that it can make use of

    def tracker(self, parts: Sequence[str]) -> Tracker:
        """It may leave out parts other than these."""
        ...
