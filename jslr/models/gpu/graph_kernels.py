"""The graph product and its gradients, each in one pass, with the joints mixed on the chip.

Activations are (tiles, rows, channels). `mixers` is (2, 64, 64): each adjacency, once for every
frame of a tile along the diagonal. `kernel` is (2, in, out). A whole kernel exceeds a block's
shared memory, and its gradient a block's registers, so a block takes a slice of the channels.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

from jslr.models.gpu import tiles
from jslr.models.gpu.tiles import TILE, WORKERS, Ref, Share, Stream, columns, registers, shared

MAX_CHANNELS = 256
_HALF = jnp.bfloat16


def forward(x: jax.Array, mixers: jax.Array, kernel: jax.Array) -> jax.Array:
    """The sum over k of M_k x W_k."""
    (count, rows, channels), width = x.shape, kernel.shape[-1]
    own = TILE if width % (2 * TILE) else 2 * TILE
    chunks, slices = channels // TILE, width // own
    share = Share(count, tiles.block_count(count, slices))

    def body(x: Ref, mixers: Ref, kernel: Ref, y: Ref, *scratch: Any) -> None:
        weights, loaded, outgoing, *rings = scratch
        outputs = columns(jax.lax.axis_index("slice"), own)
        streams = [Stream(share, x, columns(at), ring) for at, ring in enumerate(rings)]
        mixer = registers(mixers, optimized=False)
        tiles.load_once(loaded, (kernel.at[:, outputs], weights))

        @pl.loop(0, share.steps)
        def _(step: jax.Array) -> None:
            def multiply(total: Ref) -> jax.Array:
                for at, stream in enumerate(streams):
                    mixed = tiles.product(mixer, stream.tile(step)).astype(_HALF)
                    plgpu.wgmma(total, mixed[:TILE], weights.at[columns(at)])
                    plgpu.wgmma(total, mixed[TILE:], weights.at[columns(chunks + at)])
                    stream.release(step)
                return total[...]

            result = pl.run_scoped(multiply, plgpu.ACC((TILE, own)))
            tiles.await_sent()
            buffer = outgoing.at[jax.lax.axis_index("worker")]
            tiles.send(buffer, result, share.of(y, step, outputs))

        tiles.await_sent()

    scratch = [shared(2 * channels, own), plgpu.Barrier(), shared(WORKERS, TILE, own)]
    scratch += [Stream.scratch(MAX_CHANNELS // channels)] * chunks
    return tiles.launch(
        body,
        (x, mixers.reshape(-1, TILE), kernel.reshape(-1, width)),
        jax.ShapeDtypeStruct((count, rows, width), _HALF),
        scratch,
        kernel_name="graph_forward",
        grid=(share.blocks, slices),
        flops=4 * count * TILE * channels * (width + slices * TILE),
    )


def input_gradients(
    x: jax.Array,
    mixers: jax.Array,
    kernel: jax.Array,
    grad: jax.Array,
    bypass: jax.Array,
    rectified: bool,
) -> tuple[jax.Array, jax.Array]:
    """Of `x` and of `mixers`, which share the products grad W_k'.

    That of `x` has `bypass` added, and then goes back through a ReLU if `x` is `rectified`.
    """
    (count, _, channels), width = x.shape, grad.shape[-1]
    slices = channels // TILE
    share = Share(count, tiles.block_count(count, slices))

    def body(operands: Any, x_grad: Ref, mixer_grads: Ref, *scratch: Any) -> None:
        x, mixers, kernel, grad, bypass = operands
        weights, unmixer, loaded, staging, *rings = scratch
        own = jax.lax.axis_index("slice")
        staged = staging.at[jax.lax.axis_index("worker")]
        grads = Stream(share, grad, slice(None), rings[0])
        inputs = Stream(share, x, columns(own), rings[1])
        bypasses = Stream(share, bypass, columns(own), rings[2])
        tiles.load_once(loaded, (kernel.at[own], weights), (mixers, unmixer))

        def accumulate(*totals: Ref) -> None:
            @pl.loop(0, share.steps)
            def _(step: jax.Array) -> None:
                values = registers(grads.tile(step))
                grads.release(step)
                both = tiles.product(values, weights).astype(_HALF)
                tile = inputs.tile(step)
                tiles.await_sent()
                for k, total in enumerate(totals):
                    plgpu.wgmma(total, both[:, k * TILE : (k + 1) * TILE], tile.T)
                for k in range(2):
                    staged[columns(k)] = both[:, k * TILE : (k + 1) * TILE]
                plgpu.commit_smem()
                result = tiles.product(registers(unmixer), staged)
                result += registers(bypasses.tile(step)).astype(jnp.float32)
                if rectified:
                    result = jnp.where(registers(tile).astype(jnp.float32) > 0, result, 0)
                tiles.send(staged.at[columns(0)], result, share.of(x_grad, step, columns(own)))
                inputs.release(step)
                bypasses.release(step)

            for k, total in enumerate(totals):
                mixer_grads[share.number, own, k] = total[...]

        pl.run_scoped(accumulate, *[plgpu.ACC((TILE, TILE))] * 2)
        tiles.await_sent()

    scratch = [shared(width, 2 * TILE), shared(TILE, 2 * TILE), plgpu.Barrier(num_arrivals=2)]
    depth = MAX_CHANNELS // width
    scratch += [shared(WORKERS, 2 * TILE, TILE), Stream.scratch(depth, width)]
    scratch += [Stream.scratch(min(depth + 1, 3)), Stream.scratch(min(depth, 2))]
    by_slice = kernel.reshape(2, slices, TILE, width).transpose(1, 3, 0, 2)
    operands = x, mixers.reshape(-1, TILE).T, by_slice.reshape(slices, width, -1), grad, bypass
    sums = jax.ShapeDtypeStruct((share.blocks * WORKERS, slices, *mixers.shape), jnp.float32)
    x_grad, mixer_grads = tiles.launch(
        body,
        (operands,),
        (jax.ShapeDtypeStruct(x.shape, _HALF), sums),
        scratch,
        kernel_name="graph_input_gradients",
        grid=(share.blocks, slices),
        flops=4 * count * TILE * channels * (width + 2 * TILE),
    )
    return x_grad, mixer_grads.sum((0, 1))


def kernel_gradient(x: jax.Array, mixers: jax.Array, grad: jax.Array) -> jax.Array:
    """(M_k x)' grad. Each worker adds up one k, and a third warpgroup copies tiles for both."""
    (count, _, channels), width = x.shape, grad.shape[-1]
    slices = channels // TILE
    blocks = tiles.block_count(count, slices)

    def body(x: Ref, mixers: Ref, grad: Ref, sums: Ref, mixer: Ref, loaded: Ref) -> None:
        block, own, k = map(jax.lax.axis_index, ("block", "slice", "worker"))
        tiles.load_once(loaded, (mixers, mixer))

        def add(_: Any, tile: Ref, grad_tile: Ref, total: Ref) -> Ref:
            mixed = tiles.product(registers(tile.T), mixer.at[k].T)
            plgpu.wgmma(total, mixed.astype(_HALF), grad_tile)
            plgpu.commit_smem()  # orders the read of `tile` before its next copy
            plgpu.wgmma_wait(0)
            return total

        def accumulate(pipeline: Any) -> None:
            def run(total: Ref) -> None:
                pipeline(total)
                sums[block, k, columns(own)] = total[...]

            pl.run_scoped(run, plgpu.ACC((TILE, width)))

        def spec(width: int, column: Any) -> Any:
            shape = None, TILE, width
            return plgpu.BlockSpec(
                shape,
                lambda step: (step * blocks + block, tiles.first_row(step), column),
                transforms=tiles.TILED,
            )

        plgpu.emit_pipeline_warp_specialized(
            add,
            grid=(jax.lax.div(count + blocks - 1 - block, blocks),),
            in_specs=[spec(TILE, own), spec(width, 0)],
            max_concurrent_steps=5,
            num_compute_wgs=WORKERS,
            memory_registers=40,
            wg_axis="worker",
            compute_context=accumulate,
        )(x, grad)

    return tiles.launch(
        body,
        (x, mixers, grad),
        jax.ShapeDtypeStruct((blocks, 2, channels, width), jnp.float32),
        [shared(*mixers.shape), plgpu.Barrier()],
        kernel_name="graph_kernel_gradient",
        grid=(blocks, slices),
        flops=4 * count * TILE * channels * (width + TILE),
        num_threads=WORKERS + 1,
    ).sum(0)
