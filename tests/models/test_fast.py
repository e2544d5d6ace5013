import jax
import numpy as np
import optax
import pytest

from jslr.config import load_config
from jslr.models.build import build_encoder
from jslr.models.fast import dropped
from jslr.models.layers import Compute
from jslr.pose.augment import mirrored
from jslr.pose.features import hand_features
from jslr.pose.skeleton import JOINT_SETS
from jslr.target import Target
from jslr.training.optimizer import Optimizer
from tests.helpers import assert_close, random_poses, random_variables

LAYOUT = JOINT_SETS["paper"]
SMALL = {"model.members": 2, "model.width": 16, "model.hand_width": 8, "model.embedding": 8}


def random_keys():
    return jax.random.split(jax.random.key(0))


def random_clips(config):
    return random_poses(2, 3, config.frames.count)._replace(keys=random_keys())


@pytest.mark.parametrize("symmetric", [True, False])
def test_a_mirrored_signer_has_the_same_embedding(symmetric):
    config = load_config("fast_200way", SMALL | {"model.symmetric": symmetric})
    encoder, clips = build_encoder(config), random_clips(config)
    variables, embed = random_variables(encoder, clips), jax.jit(encoder.apply)
    flipped = clips._replace(frames=mirrored(clips.frames, LAYOUT))
    assert_close(embed(variables, flipped), embed(variables, clips), 1e-5)


def test_a_clip_embeds_alone_as_it_does_among_others():
    config = load_config("fast_200way", SMALL)
    encoder, clips = build_encoder(config), random_clips(config)._replace(keys=None)
    variables, embed = random_variables(encoder, clips), jax.jit(encoder.apply)
    alone = jax.tree.map(lambda x: x[:1, :1], clips)
    assert_close(embed(variables, alone), embed(variables, clips)[:1, :1], 1e-5)


def test_bfloat16_embeds_as_float32_does():
    config = load_config("fast_200way", SMALL)
    encoder, clips = build_encoder(config), random_clips(config)
    variables = random_variables(encoder, clips)
    half = encoder.clone(compute=Compute(jax.numpy.bfloat16))
    assert_close(*(jax.jit(each.apply)(variables, clips) for each in (half, encoder)), 5e-2)
    grads = jax.jit(jax.grad(lambda weights: half.apply(weights, clips, True)[..., 0].sum()))
    assert all(
        x.dtype == np.float32 and np.isfinite(x).all() for x in jax.tree.leaves(grads(variables))
    )


def test_members_and_groups_draw_their_own_dropout():
    config = load_config("fast_200way", SMALL)
    encoder, clips = build_encoder(config), random_clips(config)
    alike = jax.tree.map(lambda x: np.stack([x[0], x[0]]), random_variables(encoder, clips))
    embed = jax.jit(encoder.apply, static_argnums=2)
    assert_close(*np.split(embed(alike, clips, False), 2, axis=-1), 1e-6)
    whole = embed(alike, clips, True)
    assert not np.allclose(*np.split(whole, 2, axis=-1), atol=1e-3)
    assert_close(embed(alike, jax.tree.map(lambda x: x[1:], clips), True), whole[1:], 1e-5)


@pytest.mark.parametrize("rate", [0.05, 0.5])
def test_dropout_keeps_its_rate_and_the_mean(rate):
    gains = np.asarray(dropped(np.ones((2000, 2, 127), "f"), rate, random_keys(), 0, 127))
    assert (gains[:, 0] == gains[:, 1]).all()
    assert (gains == 0).mean() == pytest.approx(rate, abs=0.005)
    assert gains.mean() == pytest.approx(1, abs=0.01)
    assert np.abs(np.corrcoef(gains[:, 0].T) - np.eye(127)).max() < 0.15


def test_members_one_by_one_train_as_they_do_in_a_batch():
    config = load_config("fast_200way", SMALL)
    encoder, clips = build_encoder(config), random_clips(config)
    variables = random_variables(encoder, clips)
    grad = jax.value_and_grad(lambda v: jax.numpy.sin(encoder.apply(v, clips, True)).sum())
    assert_close(Target.present().jit(grad, np.float32)(variables), jax.jit(grad)(variables), 1e-4)


def test_contacts_peak_where_two_fingertips_meet():
    frames = np.zeros((1, 1, 69, 3), np.float32)
    for hand, side in ((LAYOUT.left, 1), (LAYOUT.right, -1)):
        frames[..., LAYOUT.span(hand), 2] = 1
        frames[..., LAYOUT.joints.index(hand.anchor), :] = 0.1 + 0.4 * side, 0.3, 1
        frames[..., LAYOUT.span(hand).start + 8, 0] = -0.2 * side  # the index tips
    contacts = hand_features(frames, LAYOUT, True)[-25:].reshape(5, 5, 2)
    np.testing.assert_allclose(contacts[1, 1], 2, rtol=1e-4)
    np.testing.assert_allclose(contacts[0, 0], 2 * np.exp(-4 * 0.8), rtol=1e-4)


def test_muon_updates_each_member_alone():
    grads = {"kernel": np.random.default_rng(0).normal(size=(2, 6, 4)).astype(np.float32)}

    def update(stacked, grads):
        transform = Optimizer("muon").transform(stacked)
        return transform.update(grads, transform.init(grads), optax.tree.zeros_like(grads))[0]

    alone = update(False, {"kernel": grads["kernel"][1]})
    assert_close(update(True, grads)["kernel"][1], alone["kernel"], 1e-4)
