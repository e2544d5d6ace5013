"""Checks the kernels against the plain form on this process's card, and times both.

`choice.run_trial` starts it with a JSON list of (joints, in, out), and reads the line it prints.
"""

import concurrent.futures
import functools
import json
import sys
import timeit
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jslr.models import graph

# Enough for every worker to reuse its buffers, with a remainder, in a few hundred megabytes.
_FRAMES = 6 * 901
_REPEATS = 10


def operands(frames: int, joints: int, channels: int, width: int) -> Any:
    """The product's inputs, and gradients for its two results."""
    rng = np.random.default_rng(0)

    def draw(*shape: int) -> np.ndarray:
        return rng.standard_normal(shape, np.float32)

    x, bypass, grad = (
        draw(frames, joints, n).astype(jnp.bfloat16) for n in (channels, channels, width)
    )
    weights = draw(2, joints, joints) / joints**0.5, draw(2, channels, width) / channels**0.5
    return (x, *weights), (grad, bypass)


def with_gradients(inputs: Any, grads: Any, kernels: bool, rectify: bool = True) -> Any:
    product = functools.partial(graph.product, rectify=rectify, kernels=kernels)
    results, pullback = jax.vjp(product, *inputs)
    return results[0], *pullback(grads)


def relative_error(got: Any, wanted: Any) -> float:
    """The worst among several arrays; NaN if any holds one."""
    pairs = (
        (np.asarray(ours, np.float32), np.asarray(theirs, np.float32))
        for ours, theirs in zip(got, wanted, strict=True)
    )
    return float(np.max([np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in pairs]))


def main(shapes: list[list[int]]) -> dict[str, float]:
    def prepare(shape: list[int]) -> Any:
        arguments = operands(_FRAMES, *shape)
        forms = (jax.jit(functools.partial(with_gradients, kernels=k)) for k in (True, False))
        return arguments, [form.lower(*arguments).compile() for form in forms]

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        cases = list(pool.map(prepare, shapes))
    errors, seconds = [], np.zeros(2)
    for arguments, forms in cases:
        arguments = jax.device_put(arguments)
        errors.append(relative_error(*(form(*arguments) for form in forms)))
        seconds += [_seconds(form, arguments) for form in forms]
    fused, plain = seconds.tolist()
    return {"error": float(np.max(errors)), "fused_seconds": fused, "plain_seconds": plain}


def _seconds(form: Any, arguments: Any) -> float:
    def run() -> None:
        jax.block_until_ready(form(*arguments))

    return min(timeit.repeat(run, number=1, repeat=_REPEATS))


if __name__ == "__main__":
    jax.config.update("jax_traceback_filtering", "off")  # so that the last line names the error
    print(json.dumps(main(json.loads(sys.argv[1]))))
