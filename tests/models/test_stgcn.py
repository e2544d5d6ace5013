import functools

import jax
import jax.numpy as jnp
import numpy as np

from jslr.data.batch import PADDING
from jslr.data.packing import FrameSampling
from jslr.data.poses import PoseBank
from jslr.models.layers import Compute
from jslr.models.stgcn import STGCN
from jslr.pose.skeleton import JOINT_SETS
from jslr.recognition.embedder import Embedder
from jslr.target import Target
from tests.helpers import assert_close, packed, random_variables

small = functools.partial(
    STGCN, JOINT_SETS["paper"], widths=(8, 16), temporal_blocks=1, embedding=24
)
FEATURES = [
    np.random.default_rng(length).uniform(-1, 1, (length, 69, 3)).astype(np.float32)
    for length in (5, 1, 16, 9, 12)
]
BATCH = packed(FEATURES, [[0, 1, 2], [3, 4]], 32)


def training_pass(model, variables, batch):
    def loss(params):
        inputs = variables | {"params": params}
        embeddings, moments = model.apply(inputs, batch, True, mutable="moments")
        return jnp.sin(embeddings).sum(), (embeddings, moments)

    grads, (embeddings, moments) = jax.jit(jax.grad(loss, has_aux=True))(variables["params"])
    return embeddings, moments, grads


def test_parameter_count_up_to_the_fusion():
    params = jax.eval_shape(STGCN(JOINT_SETS["paper"]).init, jax.random.key(0), BATCH)["params"]
    del params["msta"]
    # A norm cancels the bias before it, so the two shortcuts and the three temporal
    # convolutions of each of the three part encoders have none.
    dropped_biases = 3 * (128 + 256 + 3 * 256)
    assert sum(leaf.size for leaf in jax.tree.leaves(params)) + dropped_biases == 5_346_088


def test_an_embedding_is_the_same_alone_and_in_any_batch():
    model = small()
    variables = random_variables(model, BATCH)
    embed = functools.partial(
        Embedder(model.apply, np.float32, FrameSampling(16), 2, Target.present()), variables
    )
    alone = np.concatenate([embed(PoseBank([clip])) for clip in FEATURES])
    assert np.abs(alone[0] - alone[2]).max() > 1e-2
    assert_close(embed(PoseBank(FEATURES)), alone, 1e-5)
    assert_close(embed(PoseBank(FEATURES[::-1]))[::-1], alone, 1e-5)
    unpadded = jax.jit(model.apply)(variables, packed(FEATURES, [[3]], 9))
    assert_close(unpadded[0, 0], alone[3], 1e-5)


def test_padding_reaches_no_embedding_statistic_or_gradient():
    model = small()
    variables = random_variables(model, BATCH)
    roomy = packed(FEATURES, [[0, 1, 2], [3, 4], []], 48)
    roomy.frames[roomy.ids == PADDING] = np.nan
    embeddings, moments, grads = training_pass(model, variables, roomy)
    for got, want in zip(
        (embeddings[:2], moments, grads), training_pass(model, variables, BATCH), strict=True
    ):
        assert_close(got, want, 1e-4)


def test_rematerialising_keeps_the_gradient():
    variables = random_variables(small(), BATCH)
    frugal = training_pass(small(Compute(rematerialise=True)), variables, BATCH)
    assert_close(frugal, training_pass(small(), variables, BATCH), 1e-5)


def test_bfloat16_stays_close_to_float32():
    variables = random_variables(small(), BATCH)
    exact, _, exact_grads = training_pass(small(), variables, BATCH)
    rough, _, rough_grads = training_pass(
        small(Compute(jnp.bfloat16, "native", True)), variables, BATCH
    )
    assert rough.dtype == np.float32 and not np.array_equal(rough, exact)
    assert_close(rough, exact, 0.03)
    first, second = (
        np.concatenate([np.ravel(x) for x in jax.tree.leaves(g)])
        for g in (exact_grads, rough_grads)
    )
    assert first @ second / np.linalg.norm(first) / np.linalg.norm(second) > 0.99
