"""Training episodes as batches of one shape. Episode i depends on the seed and on i alone."""

import contextlib
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import TypeVar

import grain
import numpy as np

from jslr.data.batch import GAP, PADDING, Episode, Targets
from jslr.data.episodes import Sampler
from jslr.data.packing import ClipSource, FrameSampling, GroupShape, Windows, packed_frames
from jslr.data.poses import BankPlaces, PoseBank

T = TypeVar("T")

_PROBES = 200  # episodes drawn to size the rows
_FITTING_SHARE = 0.98  # of episodes; in the rest, the longest clips give up a few frames
_RUN_SECONDS = 0.005  # of work in one of Grain's items, to hide the cost of handing it over
_LONGEST_RUN = 8


class EpisodeLoader:
    def __init__(
        self,
        source: ClipSource,
        labels: np.ndarray,
        sampler: Sampler,
        sampling: FrameSampling,
        group_size: int,
        seed: int,
    ) -> None:
        self.source, self._labels, self._sampler = source, labels, sampler
        self._sampling, self._seed = sampling, seed
        self.groups = -(-sampler.most_clips // group_size)
        self._slots = -(-sampler.most_clips // self.groups)
        frames = sampling.count if sampling.fixed else self._row_frames()
        self.shape = GroupShape(self._slots, frames, packed=not sampling.fixed)

    def episode(
        self, number: int, groups: np.ndarray | None = None, indexed: bool = False
    ) -> Episode:
        """The given groups of one episode, all by default. PADDING asks for an empty group.

        With `indexed`, which needs a `PoseBank`, each frame is only its place in the bank.
        """
        rng = np.random.default_rng([self._seed, number])
        windows, targets, slots = self._deal(rng, number)
        noise = rng.integers(2**32, size=(self.groups, 2), dtype=np.uint32)
        if groups is not None:
            slots = np.where(groups[:, None] == PADDING, PADDING, slots[groups])
            noise = noise[groups]
        windows = windows.take(slots)
        if self.shape.packed:
            windows = windows._replace(count=_shortened(windows.count, self.shape.frames))
        filled = slots != PADDING
        dealt = Targets(*(field[slots] * filled for field in targets))
        source = self.source
        if indexed:
            if not isinstance(source, PoseBank):
                raise TypeError("Only the episodes of a PoseBank can be indexed.")
            source = BankPlaces(source)
        return Episode(self.shape.pack(source, windows), dealt, noise)

    def _deal(self, rng: np.random.Generator, number: int) -> tuple[Windows, Targets, np.ndarray]:
        """An episode's clips, and which of them each (group, slot) holds."""
        draw = self._sampler.episode(rng, number)
        table = np.concatenate(draw, axis=-1)[0]
        cells = np.flatnonzero(table != PADDING)
        rng.shuffle(cells)
        way, column = np.divmod(cells, table.shape[1])
        clips, is_support = table.take(cells), column < draw.support.shape[-1]
        targets = Targets(
            way.astype(np.int32), self._labels[clips].astype(np.int32), is_support, ~is_support
        )
        windows = self._sampling.windows(clips, self.source.lengths, rng)

        # Dealt back and forth by length, groups come out equally long and mix the classes.
        order = np.full(self._slots * self.groups, PADDING)
        order[: len(clips)] = np.argsort(-windows.count, kind="stable")
        rounds = order.reshape(self._slots, self.groups)
        rounds[1::2] = rounds[1::2, ::-1]
        return windows, targets, rounds.T

    def _row_frames(self) -> int:
        rng = np.random.default_rng(0)  # so that other seeds reuse the compiled step
        deals = (self._deal(rng, number) for number in range(_PROBES))
        longest = [packed_frames(windows.take(slots).count).max() for windows, _, slots in deals]
        frames = max(np.quantile(longest, _FITTING_SHARE), self._slots * (1 + GAP))
        return int(-(-frames // 8) * 8)


def _shortened(counts: np.ndarray, row_frames: int) -> np.ndarray:
    """Lowers the cap on a clip's frames in each group that overflows, until it fits."""
    while (overflows := packed_frames(counts) > row_frames).any():
        counts = np.minimum(counts, counts.max(1, keepdims=True) - overflows[:, None])
    return counts


@contextlib.contextmanager
def prefetched(make: Callable[[int], T], numbers: Sequence[int]) -> Iterator[Iterator[T]]:
    """`make(number)` for each number in order, computed a little ahead by Grain's threads.

    A few numbers may be made twice.
    """
    with contextlib.closing(_paced(make, numbers)) as items:
        yield items


def _paced(make: Callable[[int], T], numbers: Sequence[int]) -> Generator[T, None, None]:
    """Two threads share slow calls. Over quick ones they would fight for the GIL, so one thread
    takes those, several at a time."""

    def timed(number: int) -> tuple[T, float]:
        started = time.perf_counter()
        return make(number), time.perf_counter() - started

    done, run = 0, 1
    with _ahead(timed, numbers, threads=2) as singles:
        for item, seconds in singles:
            yield item
            done, run = done + 1, int(_RUN_SECONDS / max(seconds, _RUN_SECONDS / _LONGEST_RUN))
            if run > 1:
                break

    def several(start: int) -> list[T]:
        return [make(number) for number in numbers[start : start + run]]

    if done < len(numbers):
        with _ahead(several, range(done, len(numbers), run), threads=1) as runs:
            for items in runs:
                yield from items


def _ahead(
    make: Callable[[int], T], numbers: Sequence[int], threads: int
) -> contextlib.AbstractContextManager[Iterator[T]]:
    options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=3)
    return contextlib.closing(
        iter(grain.MapDataset.source(numbers).map(make).to_iter_dataset(options))
    )
