"""Embedding any number of clips with few compiled shapes."""

from typing import Any

import jax
import numpy as np
from flax import linen as nn

from jslr import console, runtime
from jslr.data.batch import GAP, PADDING, ClipBatch
from jslr.data.packing import ClipSource, FrameSampling, GroupShape

_ACCELERATOR_GROUPS = 8


class Embedder:
    def __init__(self, encoder: nn.Module, sampling: FrameSampling, group_size: int) -> None:
        self._sampling, self._group_size = sampling, group_size
        self._apply = jax.jit(encoder.apply, compiler_options=runtime.compiler_options())

    def __call__(self, variables: Any, source: ClipSource) -> np.ndarray:
        """(clips, width), in float32. Put `variables` on the device first."""
        total = len(source.lengths)
        windows = self._sampling.windows(np.arange(total), source.lengths)
        shape, groups = self._shape(total)
        batches = _fill(windows.count, shape, groups)
        results: list[Any] = []
        alone = len(batches) == 1  # even a hidden bar would slow one clip by a sixth
        with console.progress(None, "Embedding", "clips", total=total, disable=alone) as bar:
            for slots in batches:
                batch: ClipBatch = shape.pack(source, windows.take(slots))
                results.append(self._apply(variables, batch))
                if len(results) > 1:  # fetching one behind overlaps packing with the device
                    results[-2] = np.asarray(results[-2])
                bar.update(int(batch.filled.sum()))
        return np.stack([np.asarray(result) for result in results])[batches != PADDING]

    def _shape(self, clips: int) -> tuple[GroupShape, int]:
        """One shape for a few clips, taken singly, and one for many."""
        few = clips <= self._group_size // 2
        size = 1 if few else self._group_size
        groups = 1 if few or jax.default_backend() == "cpu" else _ACCELERATOR_GROUPS
        if self._sampling.fixed:
            return GroupShape(size, self._sampling.count, packed=False), groups
        # Short clips leave room in the row, so it gets more slots than full-length clips need.
        return GroupShape(1 if few else 3 * size, size * (self._sampling.count + GAP), True), groups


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
