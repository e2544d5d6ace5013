"""Embedding any number of clips with few compiled shapes."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np

from jslr import console, footprint
from jslr.data.batch import GAP, PADDING, ClipBatch
from jslr.data.packing import ClipSource, FrameSampling, GroupShape
from jslr.recognition.graphs import Apply
from jslr.recognition.program_cache import remembered
from jslr.target import Target, abstract

_MOST_GROUPS = 8  # at once on a GPU
_LIVE_OPERANDS = 4  # a forward pass holds about this many arrays the size of its largest


class Program(NamedTuple):
    shape: GroupShape
    groups: int
    apply: Any  # compiled


class Embedder:
    """It runs on the target's first local device."""

    def __init__(
        self,
        apply: Apply,
        dtype: Any,
        sampling: FrameSampling,
        group_size: int,
        target: Target,
        name: str = "",
    ) -> None:
        """With a `name` that identifies `apply`, later processes reuse its one-clip program."""
        self._sampling, self._group_size, self._target = sampling, group_size, target
        self._dtype = np.dtype(dtype)
        self._apply, self._name = apply, name
        self._room = footprint.USABLE_SHARE * target.memory
        self._programs: dict[bool, Program] = {}

    def __call__(self, variables: Any, source: ClipSource) -> np.ndarray:
        """(clips, width), in float32. Put `variables` on the device first."""
        total = len(source.lengths)
        windows = self._sampling.windows(np.arange(total), source.lengths)
        shape, groups, apply = self.program(variables, source)
        batches = _fill(windows.count, shape, groups)
        results: list[Any] = []
        alone = len(batches) == 1  # even a hidden bar would slow one clip by a sixth
        with console.progress(None, "Embedding", "clips", total=total, disable=alone) as bar:
            for slots in batches:
                batch: ClipBatch = shape.pack(source, windows.take(slots))
                results.append(apply(variables, batch))
                if len(results) > 1:  # fetching one behind overlaps packing with the device
                    results[-2] = np.asarray(results[-2])
                bar.update(int(batch.filled.sum()))
        return np.stack([np.asarray(result) for result in results])[batches != PADDING]

    def program(self, variables: Any, source: ClipSource) -> Program:
        """One for a few clips, taken singly, and one for many: the largest that fits."""
        few = len(source.lengths) <= self._group_size // 2
        if few not in self._programs:
            with console.compiling("the encoder"):
                self._programs[few] = self._fitting(variables, source, few)
        return self._programs[few]

    def _fitting(self, variables: Any, source: ClipSource, few: bool) -> Program:
        def compiled(clips: int, groups: int, name: str = "embed") -> Program:
            traced = self._traced(variables, source, clips, groups, name)
            return Program(self._shape(clips), groups, traced.lower().compile())

        for clips, groups in () if few else self._sizes(variables, source):
            try:
                program = compiled(clips, groups)
            except Exception as error:
                if not footprint.is_out_of_memory(error):
                    raise
                continue
            if footprint.program_bytes(program.apply) <= self._room:
                return program
        if not self._name:
            return compiled(1, 1)
        name = repr((self._name, self._dtype, jax.tree.map(np.shape, variables)))
        apply = remembered(
            name, self._target.local_devices[0], lambda call: compiled(1, 1, call).apply
        )
        return Program(self._shape(1), 1, apply)

    def _sizes(self, variables: Any, source: ClipSource) -> Iterator[tuple[int, int]]:
        """Clips in a group, and groups: from the most that are likely to fit, by halves."""
        size = clips = self._group_size
        if not self._target.is_cpu:
            one_group = self._traced(variables, source, size, 1)
            operand = footprint.largest_operand(one_group.jaxpr)
            spare = self._room - footprint.array_bytes(variables)
            values = min(footprint.MOST_VALUES, spare / (_LIVE_OPERANDS * self._dtype.itemsize))
            clips = int(size * min(_MOST_GROUPS, values / operand))
        while clips > 1:
            yield min(clips, size), max(clips // size, 1)
            clips //= 2

    def _traced(
        self, variables: Any, source: ClipSource, clips: int, groups: int, name: str = "embed"
    ) -> Any:
        apply: Any = functools.partial(self._apply)
        apply.__name__ = name
        shape, windows = self._shape(clips), self._sampling.windows(np.arange(1), source.lengths)
        empty = shape.pack(source, windows.take(np.full((1, shape.slots), PADDING)))
        device = jax.sharding.SingleDeviceSharding(self._target.local_devices[0])
        return self._target.jit(apply, self._dtype).trace(
            abstract(variables, device), abstract(empty, device, (groups,))
        )

    def _shape(self, clips: int) -> GroupShape:
        if self._sampling.fixed:
            return GroupShape(clips, self._sampling.count, packed=False)
        # Short clips leave room in the row, so it gets more slots than full-length clips need.
        slots = 1 if clips == 1 else 3 * clips
        return GroupShape(slots, clips * (self._sampling.count + GAP), packed=True)


def _fill(counts: np.ndarray, shape: GroupShape, groups: int) -> np.ndarray:
    """Clip numbers in order, as (batches, groups, slots)."""
    rows: list[list[int]] = [[]]
    used = 0
    for clip, count in enumerate(counts.tolist()):
        if len(rows[-1]) == shape.slots or (shape.packed and used + count + GAP > shape.frames):
            rows.append([])
            used = 0
        rows[-1].append(clip)
        used += count + GAP
    rows += [[]] * (-len(rows) % groups)
    table = np.array([row + [PADDING] * (shape.slots - len(row)) for row in rows])
    return table.reshape(-1, groups, shape.slots)
