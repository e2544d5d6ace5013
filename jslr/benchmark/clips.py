"""A dataset of random clips with WLASL's lengths, as real shards."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from jslr.data.dataset import Dataset, Split
from jslr.data.records import ClipInfo
from jslr.data.synthetic import write_synthetic
from jslr.pose.clip import PoseClip
from jslr.pose.skeleton import WHOLEBODY_JOINTS

_LENGTH_QUANTILES = {0: 9, 0.25: 43, 0.5: 58, 0.75: 74, 0.95: 100, 0.99: 129, 1: 282}


def random_split(config: ConfigDict, folder: Path) -> Split:
    """Enough clips to fill the config's episodes; the same ones on every call."""
    classes = max(20, config.episode.way * 5 // 4)
    write_synthetic(folder, _poses(classes, config.episode.shot + config.episode.query + 1))
    return Dataset(folder).split("train")


def _poses(classes: int, each: int) -> Iterator[tuple[ClipInfo, PoseClip]]:
    rng = np.random.default_rng(0)
    shares = (rng.permutation(classes * each) + 0.5) / (classes * each)
    lengths = np.interp(shares, list(_LENGTH_QUANTILES), list(_LENGTH_QUANTILES.values()))
    for at, length in enumerate(lengths.round().astype(int)):
        points = rng.random((length, WHOLEBODY_JOINTS, 2), np.float32) * 480
        clip = PoseClip(points, np.ones(points.shape[:2], np.float32), 640, 480)
        yield ClipInfo(str(at), f"sign{at % classes}"), clip
