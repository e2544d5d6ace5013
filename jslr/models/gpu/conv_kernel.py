"""A convolution along the frames that prepares its own input, so that no pass has to.

It is a matrix product with a step for each tap and each 64 channels. A block takes 128 frames of
one joint at a time. Blocks work in pairs, which share the copies of the weights.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

from jslr.models.gpu import tiles
from jslr.models.gpu.tiles import TILE, WORKERS, Ref, columns, registers

_SPAN, _PAIR = WORKERS * TILE, 2
_UNTILED = (plgpu.SwizzleTransform(128),)  # so a copy can start at any frame


def convolve(
    prepare: Callable[..., jax.Array],
    inputs: Sequence[jax.Array],
    real: jax.Array,
    terms: Sequence[jax.Array],
    kernel: jax.Array,
    rows: int,
    with_sums: bool,
) -> Any:
    """`prepare(*inputs, real, *terms)`, its convolution within each row, and that one's sums.

    Shapes are those of `jslr.models.norm`, and `kernel` is (taps, channels, channels).
    """
    (groups, _, lanes), (taps, width, _) = inputs[0].shape, kernel.shape
    by_row = tuple(x.reshape(rows, -1, lanes) for x in inputs)
    frames, reach = by_row[0].shape[1], taps // 2
    spans = -(-frames // _SPAN)
    padded = jnp.pad(real.reshape(rows, frames), ((0, 0), (reach, spans * _SPAN - frames + reach)))
    masks = jnp.stack([padded[:, tap : tap + spans * _SPAN] for tap in range(taps)], axis=1)
    by_lane = jnp.concatenate(terms, axis=1).repeat(rows // groups, axis=0)

    items = rows * spans * (lanes // width)
    rounds = -(-items // _PAIR)
    blocks = min(rounds, tiles.PROCESSORS // _PAIR)

    def body(operands: Any, *rest: Ref) -> None:
        *results, staging = rest
        pipeline = functools.partial(_pipeline, prepare, operands, results, staging)

        def loop(buffers: Any) -> None:
            @pl.loop(jax.lax.axis_index("block"), rounds, step=blocks)
            def _(turn: jax.Array) -> None:
                item = turn * _PAIR + jax.lax.axis_index("pair")
                # After an odd count, a block still has to fetch its half of the weights.
                steps = pipeline(jnp.minimum(item, items - 1), item < items)
                steps(*operands, allocations=buffers)

        buffers = pipeline(jnp.int32(0), True).get_allocations(*operands)
        pl.run_scoped(loop, buffers, collective_axes="worker")
        tiles.await_sent()

    like = jax.ShapeDtypeStruct(by_row[0].shape, jnp.bfloat16)
    partial_sums = jax.ShapeDtypeStruct((rows, spans * WORKERS, lanes), jnp.float32)
    prepared, y, *sums = tiles.launch(
        body,
        ((by_row, masks.astype(jnp.float32), by_lane, kernel),),
        (like, like, *[partial_sums] * 2 * with_sums),
        [plgpu.SMEM((WORKERS, TILE, TILE), jnp.bfloat16, transforms=_UNTILED)],
        flops=2 * items * _SPAN * kernel.size,
        kernel_name="temporal_convolution",
        grid=(blocks, 1),
        num_threads=WORKERS + 1,
        cluster=(_PAIR,),
        cluster_names=("pair",),
    )
    totals = tuple(parts.reshape(groups, -1, lanes).sum(1) for parts in sums)
    return prepared.reshape(inputs[0].shape), y.reshape(inputs[0].shape), totals


def _pipeline(
    prepare: Callable[..., jax.Array],
    operands: Any,
    results: Any,
    staging: Ref,
    item: jax.Array,
    writes: Any,
) -> Any:
    """The steps for one span of one joint's frames. A third warpgroup copies for both workers."""
    (inputs, masks, by_lane, kernel), (prepared, y, *sums) = operands, results
    (taps, width, _), worker = kernel.shape, jax.lax.axis_index("worker")
    joints, spans, chunks = y.shape[-1] // width, masks.shape[-1] // _SPAN, width // TILE
    joint, rest = jax.lax.rem(item, joints), jax.lax.div(item, joints)
    span, row = jax.lax.rem(rest, spans), jax.lax.div(rest, spans)
    own, tile, first_chunk = columns(worker), span * WORKERS + worker, joint * chunks

    def store(array: Ref, chunk: Any, values: jax.Array) -> None:
        tiles.await_sent()
        place = array.at[row, columns(tile), columns(first_chunk + chunk)]
        tiles.send(staging.at[worker], values, place)

    def step(at: Any, raw: Any, mask: Ref, terms: Ref, weights: Ref, total: Ref) -> Ref:
        chunk, tap = at
        values = prepare(
            *(registers(both.at[own]) for both in raw),
            _spread(mask.at[own], 0) > 0,
            *(_spread(terms.at[term], 1) for term in range(terms.shape[0])),
        )
        plgpu.wgmma(total, values, weights)
        pl.when(writes & (tap == taps // 2))(lambda: store(prepared, chunk, values))
        plgpu.commit_smem()  # orders the reads before the next copy
        plgpu.wgmma_wait(0)
        return total

    def finish(result: jax.Array) -> None:
        kept = _spread(masks.at[row, taps // 2, columns(tile)], 0)
        for chunk in range(chunks):
            store(y, chunk, result[:, chunk * TILE : (chunk + 1) * TILE] * kept)
            if sums:  # transposed, a channel's frames lie within one warp
                values = registers(staging.at[worker].T).astype(jnp.float32)
                for array, addends in zip(sums, (values, values * values), strict=True):
                    array[row, tile, columns(first_chunk + chunk)] = addends.sum(1)

    def accumulate(steps: Any) -> None:
        def run(total: Ref) -> jax.Array:
            steps(total)
            return total[...]

        result = pl.run_scoped(run, plgpu.ACC((TILE, width)))
        pl.when(writes)(lambda: finish(result))

    shifted = plgpu.BlockSpec(
        (None, pl.Element(_SPAN), TILE),
        lambda chunk, tap: (row, span * _SPAN + tap - taps // 2, first_chunk + chunk),
        transforms=_UNTILED,
    )
    mask = plgpu.BlockSpec((None, None, _SPAN), lambda _, tap: (row, tap, span))
    terms = plgpu.BlockSpec(
        (None, by_lane.shape[1], TILE), lambda chunk, _: (row, 0, first_chunk + chunk)
    )
    weights = plgpu.BlockSpec(
        (None, TILE, width),
        lambda chunk, tap: (tap, chunk, 0),
        transforms=(plgpu.TilingTransform((8, TILE)), *_UNTILED),
        collective_axes=("pair",),
    )
    return plgpu.emit_pipeline_warp_specialized(
        step,
        grid=(chunks, taps),
        in_specs=[(shifted,) * len(inputs), mask, terms, weights],
        max_concurrent_steps=5 - len(inputs),  # as many as shared memory holds
        num_compute_wgs=WORKERS,
        memory_registers=40,
        wg_axis="worker",
        compute_context=accumulate,
    )


def _spread(vector: Ref, axis: int) -> jax.Array:
    """A tile that has these values along `axis`."""
    values = registers(vector, plgpu.Layout.WGMMA.reduce(1 - axis), optimized=False)
    spread = jax.lax.broadcast_in_dim(values, (TILE, TILE), (axis,))
    return plgpu.layout_cast(spread, plgpu.Layout.WGMMA)
