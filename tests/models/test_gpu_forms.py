"""What a GPU computes in plain XLA, against a CPU's forms and simple references."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jslr.models import graph
from jslr.models.layers import GroupBatchNorm
from jslr.models.video.blocks import max_pool
from jslr.runtime import traced_platform
from tests.helpers import assert_close, random_variables
from tests.models.test_stgcn import BATCH, small, training_pass


def with_gradients(function, platform, *inputs):
    def both(*inputs):
        with traced_platform(platform):
            y, pullback = jax.vjp(function, *inputs)
            return y, pullback(jnp.sin(1.0 + jnp.arange(y.size)).reshape(y.shape))

    return jax.jit(both)(*inputs)


def normal(*shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape).astype(np.float32) for shape in shapes]


@settings(max_examples=12)
@given(
    st.sampled_from(["cpu", "gpu"]),
    st.sampled_from([1, 7, 192]),
    st.booleans(),
    st.booleans(),
    st.booleans(),
)
def test_the_norm_is_its_textbook_form(platform, frames, relu, has_residual, has_shift):
    shape = 3, frames, 4, 5
    inputs = normal(shape, shape[-1:], shape[-1:], shape[-2:], shape)
    mask = np.random.default_rng(1).random(shape[:2]) < np.array([[1.0], [0.7], [0.0]])
    statistics = {"mean": np.zeros(5), "variance": np.ones(5)}

    def ours(x, scale, bias, shift, residual):
        variables = {"params": {"scale": scale, "bias": bias}, "batch_stats": statistics}
        extras = shift if has_shift else None, residual if has_residual else None, relu
        return GroupBatchNorm(True).apply(variables, x, mask, *extras, mutable="moments")[0]

    def textbook(x, scale, bias, shift, residual):
        real = mask[..., None, None]
        weights = real / np.maximum(real.sum(1, keepdims=True), 1) / shape[2]
        x += has_shift * shift
        x -= (x * weights).sum((1, 2), keepdims=True)
        x /= jnp.sqrt((x**2 * weights).sum((1, 2), keepdims=True) + 1e-5)
        y = x * scale + bias + has_residual * residual
        return real * (jax.nn.relu(y) if relu else y)

    got, want = (with_gradients(form, platform, *inputs) for form in (ours, textbook))
    assert_close(got[0], want[0], 1e-5)
    assert_close(got[1], want[1], 1e-4)


@pytest.mark.parametrize(
    ("lengths", "sizes", "strides"),
    [
        ((4, 7, 6), (1, 3, 3), (1, 2, 2)),
        ((3, 4, 5), (3, 3, 3), (1, 1, 1)),
        ((5, 6, 7), (3, 3, 3), (2, 2, 2)),
        ((1, 7, 4), (2, 2, 2), (2, 2, 2)),
    ],
)
def test_pooling(lengths, sizes, strides):
    (x,), pool = (
        normal((1, 2, *lengths, 3)),
        functools.partial(max_pool, sizes=sizes, strides=strides),
    )
    assert_close(with_gradients(pool, "gpu", x), with_gradients(pool, "cpu", x), 1e-6)
    # Among equal values, one alone gets the gradient.
    (_, (tied,)), (_, (apart,)) = (with_gradients(pool, "gpu", v) for v in (0 * x, x))
    np.testing.assert_allclose(tied.sum(), apart.sum(), atol=1e-4)


def test_frames_that_fill_the_tiles_change_nothing():
    padded = graph.in_whole_tiles(BATCH)
    assert BATCH.ids.size % 6 and padded.ids.size % 6 == 0
    variables = random_variables(small(), BATCH)
    assert_close(*(training_pass(small(), variables, batch) for batch in (padded, BATCH)), 1e-5)
