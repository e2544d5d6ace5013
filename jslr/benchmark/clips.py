"""A dataset of random clips with WLASL's lengths, as real shards."""

from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from jslr.data.dataset import Dataset, Split
from jslr.data.records import ClipInfo
from jslr.data.synthetic import write_synthetic
from jslr.pose.clip import PoseClip
from jslr.pose.skeleton import WHOLEBODY_JOINTS
from jslr.video.clip import FrameClip, encode_frame

_LENGTH_QUANTILES = {0: 9, 0.25: 43, 0.5: 58, 0.75: 74, 0.95: 100, 0.99: 129, 1: 282}


def class_count(config: ConfigDict) -> int:
    return max(10, config.episode.way * 5 // 4)


def random_split(config: ConfigDict, folder: Path) -> Split:
    """Enough clips to fill the config's episodes; the same ones on every call."""
    classes, video = class_count(config), "video" in config
    count = classes * (config.episode.shot + config.episode.query + 1)
    rng = np.random.default_rng(0)
    shares = (rng.permutation(count) + 0.5) / count
    lengths = np.interp(shares, list(_LENGTH_QUANTILES), list(_LENGTH_QUANTILES.values()))
    clips = (
        (
            ClipInfo(str(at), f"sign{at % classes}"),
            (_frames if video else _pose)(rng, round(length)),
        )
        for at, length in enumerate(lengths)
    )
    write_synthetic(folder, clips, "frames" if video else "pose")
    return Dataset(folder).split("train")


def _pose(rng: np.random.Generator, length: int) -> PoseClip:
    points = rng.random((length, WHOLEBODY_JOINTS, 2), np.float32) * 480
    return PoseClip(points, np.ones(points.shape[:2], np.float32), 640, 480)


def _frames(rng: np.random.Generator, length: int) -> FrameClip:
    """Blotches, which compress about as real frames do."""
    image = rng.integers(256, size=(16, 16, 3), dtype=np.uint8).repeat(14, 0).repeat(14, 1)
    return FrameClip([encode_frame(image)] * length)
