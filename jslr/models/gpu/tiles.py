"""What the kernels share: tiles of 64 rows, their way through shared memory, and a launch.

A tile holds whole frames, such as three of 21 joints. The copy engine fills the rows beyond
them with zeros as it reads, and drops those rows as it writes.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

Ref = Any
TILE = 64  # the rows of a tensor-core product, and the channels that fill a line of its memory
WORKERS = 2  # warpgroups in a block: one multiplies while the other converts and stores
PROCESSORS = 132  # of an H100 or H200; a block stays on each for the whole kernel
# The usual tiling, of 8 rows, would need every tile to start at a multiple of 8.
TILED = (plgpu.TilingTransform((TILE, TILE)), plgpu.SwizzleTransform(128))


def shared(*shape: int) -> Any:
    return plgpu.SMEM(shape, jnp.bfloat16, transforms=TILED)


def columns(number: Any, width: int = TILE) -> Any:
    return pl.ds(number * width, width)


def first_row(step: jax.Array) -> jax.Array:
    """0, but traced: JAX refuses a constant slice that reaches beyond a tile's frames."""
    return 0 * step


def registers(ref: Ref, layout: Any = plgpu.Layout.WGMMA, optimized: bool = True) -> jax.Array:
    """Only shared memory has `optimized` loads."""
    load: Any = plgpu.load  # JAX 0.10 has another signature
    return load(ref, layout=layout, optimized=optimized)


def product(left: jax.Array, right: Ref) -> jax.Array:
    """From registers and shared memory to float32 registers. It waits for earlier products too."""

    def multiply(total: Ref) -> jax.Array:
        plgpu.wgmma(total, left, right)
        return total[...]

    return pl.run_scoped(multiply, plgpu.ACC((left.shape[0], right.shape[1])))


def load_once(barrier: Ref, *pairs: tuple[Ref, Ref]) -> None:
    """Copies what all the block's workers read. `barrier` counts one arrival for each pair."""

    @pl.when(jax.lax.axis_index("worker") == 0)
    def _() -> None:
        for source, buffer in pairs:
            plgpu.copy_gmem_to_smem(source, buffer, barrier)

    plgpu.barrier_wait(barrier)


def send(buffer: Ref, values: jax.Array, destination: Ref) -> None:
    """Writes a tile in the background. `await_sent` frees the buffer."""
    buffer[...] = values.astype(buffer.dtype)
    plgpu.commit_smem()
    plgpu.copy_smem_to_gmem(buffer, destination)


def await_sent() -> None:
    plgpu.wait_smem_to_gmem(0, wait_read_only=True)


@dataclasses.dataclass(frozen=True)
class Share:
    """The tiles of one worker, among those of `blocks` blocks."""

    tiles: int
    blocks: int

    @property
    def number(self) -> jax.Array:
        return jax.lax.axis_index("block") * WORKERS + jax.lax.axis_index("worker")

    @property
    def steps(self) -> jax.Array:
        workers = self.blocks * WORKERS
        return jax.lax.div(self.tiles + workers - 1 - self.number, workers)

    def of(self, array: Ref, step: Any, channels: Any) -> Ref:
        rows = pl.ds(first_row(step), TILE)
        return array.at[step * self.blocks * WORKERS + self.number, rows, channels]


class Stream:
    """Some channels of a worker's tiles, copied ahead into a ring of buffers."""

    @staticmethod
    def scratch(depth: int, width: int = TILE) -> tuple[Any, Any]:
        return shared(WORKERS * depth, TILE, width), plgpu.Barrier(num_barriers=WORKERS * depth)

    def __init__(self, share: Share, array: Ref, channels: Any, scratch: tuple[Ref, Ref]) -> None:
        self._share, self._array, self._channels = share, array, channels
        self._buffers, self._barriers = scratch
        self._depth = self._buffers.shape[0] // WORKERS
        for step in range(self._depth):
            self._fetch(jnp.int32(step))

    def tile(self, step: jax.Array) -> Ref:
        plgpu.barrier_wait(self._barriers.at[self._slot(step)])
        return self._buffers.at[self._slot(step)]

    def release(self, step: jax.Array) -> None:
        plgpu.commit_smem()  # orders the reads before the copy
        self._fetch(step + self._depth)

    def _slot(self, step: jax.Array) -> jax.Array:
        return jax.lax.axis_index("worker") * self._depth + jax.lax.rem(step, self._depth)

    def _fetch(self, step: jax.Array) -> None:
        @pl.when(step < self._share.steps)
        def _() -> None:
            source, slot = self._share.of(self._array, step, self._channels), self._slot(step)
            plgpu.copy_gmem_to_smem(source, self._buffers.at[slot], self._barriers.at[slot])


def block_count(tiles: int, slices: int) -> int:
    """For each slice of the channels. Slices take the same tiles, and meet them in the cache."""
    return max(1, min(PROCESSORS // slices, tiles // WORKERS))


def launch(
    body: Callable[..., None], operands: Any, results: Any, scratch: Any, flops: int, **mesh: Any
) -> Any:
    """Runs `body(*operands, *results, *scratch)` on a `grid` of (blocks, slices)."""
    kernel = plgpu.kernel(
        body,
        out_type=results,
        scratch_types=scratch,
        grid_names=("block", "slice"),
        thread_name="worker",
        compiler_params=plgpu.CompilerParams(lowering_semantics=plgpu.LoweringSemantics.Lane),
        **{"num_threads": WORKERS, **mesh},
    )
    with jax.named_scope(f"flops={flops}"):  # for tools/roofline.py, which cannot see inside
        return kernel(*operands)
