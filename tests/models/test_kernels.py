"""The GPU kernels against the plain form: on a Hopper card, or else in Pallas's interpreter."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jslr.models import graph
from jslr.models.gpu import choice, trial

ON_CARD = getattr(jax.devices()[0], "compute_capability", None) == "9.0"
if jax.__version_info__ < ((0, 11) if ON_CARD else (0, 12)):
    pytest.skip("this JAX can neither run nor interpret the kernels", allow_module_level=True)

from jax._src.pallas.mosaic_gpu.interpret import gpu_callbacks  # noqa: E402
from jax.experimental.pallas import mosaic_gpu as plgpu  # noqa: E402

from jslr.models.gpu import tiles  # noqa: E402


@pytest.fixture(autouse=True)
def interpreter(monkeypatch):
    """With few blocks, each takes many tiles. A race raises an error."""
    monkeypatch.setattr(tiles, "PROCESSORS", 4)
    if ON_CARD:
        yield
        return
    multiply = plgpu.wgmma

    def watched(total, left, right):
        right[...]  # the race detector does not see a product's own reads
        multiply(total, left, right)

    memory = gpu_callbacks.memory.GPUSharedMemory
    read = memory.get_buffer_content

    def zeros_before_the_start(self, key, access, *args, **options):
        """As the card's copy engine gives. The interpreter would count from the end."""
        spans = [span for span in access.range if isinstance(span, slice)]
        padding = [(max(-span.start, 0), 0) for span in spans]
        within = tuple(
            slice(max(span.start, 0), span.stop, span.step) if isinstance(span, slice) else span
            for span in access.range
        )
        values, *rest = read(self, key, dataclasses.replace(access, range=within), *args, **options)
        return np.pad(values, padding) if np.any(padding) else values, *rest

    monkeypatch.setattr(plgpu, "wgmma", watched)
    monkeypatch.setattr(memory, "get_buffer_content", zeros_before_the_start)
    with plgpu.force_gpu_interpret_mode(plgpu.InterpretGPUParams(detect_races=True)):
        yield


@pytest.mark.parametrize(
    ("frames", "joints", "channels", "width", "rectify"),
    [
        (33, 21, 256, 256, True),
        (57, 18, 128, 256, True),
        (126, 9, 64, 128, True),
        (25, 21, 64, 64, False),  # a frame to a tile
        (3, 40, 192, 192, True),
    ],
)
def test_the_graph_product_and_its_gradients(frames, joints, channels, width, rectify):
    rng = np.random.default_rng(0)
    x, bypass, grad = (rng.normal(size=(frames, joints, n)) for n in (channels, channels, width))
    weights = rng.normal(size=(2, joints, joints)), rng.normal(size=(2, channels, width)) / 50

    @functools.partial(jax.jit, static_argnums=(0, 1))
    def with_gradients(dtype, kernels):
        x_, *grads = (jnp.asarray(v, jnp.bfloat16).astype(dtype) for v in (x, grad, bypass))
        product = functools.partial(graph.product, rectify=rectify, kernels=kernels)
        results, pullback = jax.vjp(product, x_, *(jnp.float32(w) for w in weights))
        return results, pullback(tuple(grads))

    fused = jax.block_until_ready(with_gradients(jnp.bfloat16, True))
    assert trial.relative_error(fused, with_gradients(jnp.float32, False)) < 0.006


@pytest.mark.parametrize(
    ("shape", "joints", "width"), [((2, 2, 150), 3, 128), ((1, 1, 70), 3, 256), ((3, 1, 6), 2, 64)]
)
def test_a_temporal_block_and_its_gradients(shape, joints, width):
    block = trial.block_for(joints, width, temporal=True)
    inputs = trial.inputs_for(block, shape, width)
    plain, fused = (
        jax.block_until_ready(
            jax.jit(functools.partial(trial.with_gradients, block, form))(*inputs)
        )
        for form in (frozenset(), frozenset(choice.FORMS[-1]))
    )
    assert trial.relative_error(fused, plain) < 0.006
