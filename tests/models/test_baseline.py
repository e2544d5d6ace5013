"""Our encoders against the independent PyTorch ones, with the weights copied across."""

import jax
import numpy as np
import pytest

from jslr.config import load_config
from jslr.data.batch import ClipBatch, Episode, Targets
from jslr.models.build import VIDEO_ENCODERS, build_encoder, member_count
from jslr.models.similarity import Similarity
from jslr.training.objectives import PrototypeLoss
from tests.helpers import assert_close, packed, random_poses, random_variables

torch = pytest.importorskip("torch")

from tools.baseline import train as baseline  # noqa: E402
from tools.baseline.weights import state_dict  # noqa: E402

WAY, SUPPORT = np.array([[0, 1, 0, 1]]), np.array([[True, True, False, False]])
TARGETS = Targets(WAY, WAY, SUPPORT, ~SUPPORT)


def pose_batch(lengths):
    rng = np.random.default_rng(0)
    features = [rng.uniform(-1, 1, (length, 69, 3)).astype(np.float32) for length in lengths]
    return packed(features, [[0, 1, 2, 3]], 44)


def twins(config, batch):
    ours, theirs = build_encoder(config), baseline.build_encoder(config)
    variables = random_variables(ours, batch)
    missing = theirs.load_state_dict(state_dict(variables, theirs), strict=False).missing_keys
    assert all(name.endswith("num_batches_tracked") for name in missing)
    return ours, variables, theirs


def assert_same_embeddings(config, batch):
    ours, variables, theirs = twins(config, batch)
    frames, mask, *_ = baseline.padded(Episode(batch, TARGETS, None))
    expected = theirs.eval()(baseline.encoder_input(config)(frames), mask).detach().numpy()
    assert_close(jax.jit(ours.apply)(variables, batch)[0], expected, 1e-4)


def assert_same_gradients(config, batch):
    ours, variables, theirs = twins(config, batch)
    options, members = config.objective, member_count(config)
    similarity = Similarity(**config.similarity)
    objective = PrototypeLoss(2, similarity, 3, options.smoothing, options.proxies, members)
    torch.manual_seed(0)
    their_loss = baseline.PrototypeLoss(config, 3)
    head = {"proxies": their_loss.proxies.detach().squeeze(0).numpy()}

    def loss(params):
        embeddings, _ = ours.apply(variables | {"params": params}, batch, True, mutable="moments")
        return objective(head, embeddings[0], jax.tree.map(np.ravel, TARGETS))[0]

    value, grads = jax.jit(jax.value_and_grad(loss))(variables["params"])
    frames, mask, *targets = baseline.padded(Episode(batch, TARGETS, None))
    # In float64, since PyTorch's float32 gradient is the less exact of the two.
    inputs = baseline.encoder_input(config)(frames).double()
    expected = their_loss(theirs.double().train()(inputs, mask).float(), *targets)
    expected.backward()
    assert value == pytest.approx(expected.item(), rel=1e-4)
    assert_close(
        {name: grad.numpy() for name, grad in state_dict({"params": grads}, theirs).items()},
        {name: param.grad.numpy() for name, param in theirs.named_parameters()},
        1e-3,
    )


def test_stgcn_embeddings_at_full_size():
    assert_same_embeddings(load_config("stgcn_200way"), pose_batch([9, 2, 12, 5]))


def test_stgcn_gradients():
    sizes = {
        "episode.way": 2,
        "model.widths": (8, 96),
        "model.temporal_blocks": 2,
        "model.embedding": 24,
    }
    # Equal lengths, since PyTorch's batch norm would count the padding.
    assert_same_gradients(load_config("stgcn_200way", sizes), pose_batch([7] * 4))


@pytest.mark.parametrize("name", VIDEO_ENCODERS)
def test_video_backbones(name):
    depths = (1, 1, 1) if name in ("slowfast", "r3plus2plus1d") else (1, 1)
    config = load_config(
        f"{name}_lsa64", {"episode.way": 2, "model.width": 8, "model.depths": depths}
    )
    frames = np.random.default_rng(0).integers(255, size=(1, 4, 16, 40, 40, 3), dtype=np.uint8)
    batch = ClipBatch(frames, np.indices(frames.shape[:3])[1], np.ones((1, 4), bool))
    assert_same_embeddings(config, batch)
    if "plus" in name:
        # These never pool. Among their million ReLU inputs, one would lie within rounding of 0.
        batch = batch._replace(frames=frames[:, :, :8, :16, :16], ids=batch.ids[..., :8])
    assert_same_gradients(config, batch)


def test_fast_embeddings_at_full_size():
    assert_same_embeddings(load_config("fast_200way"), random_poses(1, 4, 10))


def test_fast_gradients():
    # Narrow, since among a full model's ReLU inputs one may lie within rounding of 0, where the
    # gradient jumps.
    sizes = {"members": 3, "hand_width": 12, "width": 16, "embedding": 8}
    fields = sizes | {"dropout": 0.0, "drop_path": 0.0}
    overrides = {"episode.way": 2} | {f"model.{name}": value for name, value in fields.items()}
    assert_same_gradients(load_config("fast_200way", overrides), random_poses(1, 4, 10))
