"""Checks the kernels against the plain form on this process's card, and times both.

`choice.run_trial` starts it with a `Sample` as JSON and a card's number, and reads
the line that it prints.
"""

import concurrent.futures
import functools
import itertools
import json
import sys
import timeit
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

from jslr.models.gpu.choice import Sample
from jslr.models.layers import Compute
from jslr.models.stgcn import SpatialBlock, TemporalBlock
from jslr.pose.skeleton import Part
from jslr.target import Target

# Groups, rows and frames: enough for every worker to reuse its buffers, and a remainder.
SHAPE = 3, 2, 1001
_REPEATS = 10


def block_for(joints: int, width: int, temporal: bool) -> nn.Module:
    chain = Part(tuple(range(joints)), tuple(itertools.pairwise(range(joints))))
    kind = TemporalBlock if temporal else SpatialBlock
    return kind(chain, width, Compute(jnp.bfloat16, "native"), train=True)


def inputs_for(block: nn.Module, shape: tuple[int, ...], channels: int) -> Any:
    """Variables, activations, their mask, and a gradient for the block's result."""
    rng, joints = np.random.default_rng(0), len(block.part.joints)

    def draw(*shape: int) -> np.ndarray:
        return rng.standard_normal(shape, np.float32)

    x, grad = (draw(*shape, joints, n).astype(jnp.bfloat16) for n in (channels, block.width))
    mask = rng.random(shape) < 0.9
    variables = jax.eval_shape(block.init, jax.random.key(0), x, mask)
    return jax.tree.map(lambda leaf: draw(*leaf.shape) / 4, variables), x, mask, grad


def with_gradients(block: nn.Module, kernels: frozenset[str], *inputs: Any) -> Any:
    variables, x, mask, grad = inputs
    block = block.clone(compute=Compute(jnp.bfloat16, "native", kernels=kernels))

    def apply(params: Any, x: jax.Array) -> Any:
        return block.apply(variables | {"params": params}, x, mask, mutable="moments")

    y, pullback, moments = jax.vjp(apply, variables["params"], x, has_aux=True)
    return y, moments, pullback(grad)


def relative_error(got: Any, wanted: Any) -> float:
    """The worst among the arrays of two trees; NaN if any holds one."""

    def error(ours: Any, theirs: Any) -> Any:
        ours, theirs = np.asarray(ours, np.float32), np.asarray(theirs, np.float32)
        return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)

    return float(np.max(jax.tree.leaves(jax.tree.map(error, got, wanted))))


def main(sample: Sample) -> list[dict[str, Any]]:
    """For no kernels, and then for each set of them: the worst error, and the seconds."""
    target, forms = Target.present(), [frozenset(), *map(frozenset, sample.forms)]
    blocks = [
        (block_for(joints, width, temporal), channels)
        for joints, channels, width, temporal in sample.blocks
    ]
    cases = [(block, jax.device_put(inputs_for(block, SHAPE, n))) for block, n in blocks]

    def compiled(form: frozenset[str], block: nn.Module, inputs: Any) -> Any:
        function = functools.partial(with_gradients, block, form)
        return functools.partial(
            target.jit(function, jnp.bfloat16).lower(*inputs).compile(), *inputs
        )

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        jobs = [[pool.submit(compiled, form, *case) for case in cases] for form in forms]
    runs = [[job.result() for job in row] for row in jobs]
    wanted = [jax.device_get(run()) for run in runs[0]]
    return [
        {
            "kernels": sorted(form),
            "error": relative_error([run() for run in row], wanted),
            "seconds": sum(map(_seconds, row)),
        }
        for form, row in zip(forms, runs, strict=True)
    ]


def _seconds(run: Any) -> float:
    return min(timeit.repeat(lambda: jax.block_until_ready(run()), number=1, repeat=_REPEATS))


if __name__ == "__main__":
    jax.config.update("jax_traceback_filtering", "off")  # so that the last line names the error
    jax.config.update("jax_cuda_visible_devices", sys.argv[2])
    print(json.dumps({"forms": main(Sample(*json.loads(sys.argv[1])))}))
