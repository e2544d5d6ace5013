"""Reading a split's poses into a bank, normalised in batches of clips of similar length."""

import collections
import concurrent.futures
import contextlib
from collections.abc import Generator, Iterator

import numpy as np

from jslr import console
from jslr.cores import usable_cores
from jslr.data.dataset import Split
from jslr.data.poses import PoseBank
from jslr.data.records import decode_pose
from jslr.errors import require
from jslr.pose.clip import PoseClip
from jslr.pose.normalise import PoseSettings, normalise_batch

Batch = dict[int, np.ndarray | None]  # by clip number; None where nobody is seen

_BATCH_FRAMES = 2048  # padding included: enough to hide NumPy's calls, and few for the cache
_MOST_THREADS = 4  # they share one reader and the interpreter


def read_bank(*readings: tuple[Split, PoseSettings]) -> PoseBank:
    """The clips of these splits in turn, each split with its own settings."""
    *starts, count = np.cumsum([0, *(len(split) for split, _ in readings)])
    clips = (
        (start + number, features)
        for start, reading in zip(starts, readings, strict=True)
        for number, features in _numbered(*reading)
    )
    shown = console.progress(clips, f"Reading {readings[0][0].name}", "clips", total=count)
    return PoseBank.streamed(shown, count, sum(split.lengths.sum() for split, _ in readings))


def _numbered(split: Split, settings: PoseSettings) -> Iterator[tuple[int, np.ndarray]]:
    blank: list[int] = []  # these show only parts that the model ignores
    with contextlib.closing(_normalised(split, settings)) as batches:
        for batch in batches:
            for clip, features in batch.items():
                if features is None:
                    blank.append(clip)
                    features = np.zeros((1, len(settings.joint_set.joints), 3), np.float32)
                yield clip, features
    require(len(blank) < len(split), f"No {split.name} clip shows a joint that the model reads.")
    if blank:
        first = split.ids[min(blank)]
        console.note(f"{len(blank)} clips show no joint that the model reads, such as {first}.")


def _normalised(split: Split, settings: PoseSettings) -> Generator[Batch, None, None]:
    """Threads work only a few batches ahead, so that results do not pile up beside the bank."""

    def normalised(clips: list[int]) -> Batch:
        features = normalise_batch([_pose(split, clip) for clip in clips], settings)
        return dict(zip(clips, features, strict=True))

    _keep_freed_memory()
    threads = min(usable_cores(), _MOST_THREADS)
    pending: collections.deque[concurrent.futures.Future[Batch]] = collections.deque()
    with concurrent.futures.ThreadPoolExecutor(threads, "poses") as pool:
        for clips in _batches(split.lengths):
            pending.append(pool.submit(normalised, clips))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _pose(split: Split, clip: int) -> PoseClip:
    pose = decode_pose(split.record(clip))
    if len(pose.scores) != split.lengths[clip]:  # the bank's size comes from the index
        raise split.damaged(f"{split.ids[clip]} is not as long as the index says")
    return pose


def _keep_freed_memory() -> None:
    """Stops glibc from returning each batch's arrays to the system, which doubles the time.

    It keeps twice the largest block that it has seen freed, counting blocks under 32 MiB.
    """
    np.empty(30 * 2**20, np.uint8)


def _batches(lengths: np.ndarray) -> Iterator[list[int]]:
    """Clip numbers, longest first. A clip beyond the size of a batch is alone in one."""
    order, start = np.argsort(-lengths, kind="stable").tolist(), 0
    while start < len(order):
        stop = start + max(1, _BATCH_FRAMES // int(lengths[order[start]]))
        yield order[start:stop]
        start = stop
