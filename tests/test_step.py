import dataclasses
import logging
import types

import jax
import numpy as np
import optax
import pytest

from jslr.config import load_config
from jslr.data.batch import Targets
from jslr.data.dataset import Dataset
from jslr.data.episodes import twin_families
from jslr.errors import UserError
from jslr.models.similarity import DISTANCES, Similarity
from jslr.training import partition
from jslr.training.objectives import PrototypeLoss
from jslr.training.step import Rates, parallel_step
from jslr.training.stepper import Stepper
from jslr.training.trainer import Trainer
from tests.helpers import assert_close, cpu_devices, finish, start


def trainer_for(config_file, **overrides):
    config = load_config(config_file, overrides)
    return Trainer(config, Dataset(config.data.dir).split("train"))


def gradient_step(config_file, chunk_groups=0):
    """The gradient, statistics and loss of one episode, through a step of plain descent."""
    trainer = trainer_for(config_file, **{"compute.chunk_groups": int(chunk_groups)})
    learner = dataclasses.replace(trainer.learner, optimizer=optax.sgd(1.0))
    before = trainer.initial_state()
    before = before._replace(opt_state=learner.optimizer.init(before.params))
    after, metrics = parallel_step(learner)(before, trainer.episode(1), Rates(1.0, 1.0))
    parts = optax.tree.sub(before.params, jax.device_get(after.params)), after.batch_stats, metrics
    names = "gradient", "statistics", "metrics"
    flat = (np.concatenate([np.ravel(x) for x in jax.tree.leaves(part)]) for part in parts)
    return dict(zip(names, flat, strict=True))


@pytest.mark.parametrize("distance", DISTANCES)
def test_loss_matches_a_plain_reference(distance):
    vectors = np.random.default_rng(0).normal(size=(10, 6)).astype(np.float32)
    way = np.array([0, 1, 2, 0, 0, 1, 2, 2, 0, 1])
    roles = np.array(list("sssqsqqs-q"))
    points = vectors / np.linalg.norm(vectors, axis=1)[:, None] if distance == "cosine" else vectors
    prototypes = [points[(way == label) & (roles == "s")].mean(0) for label in range(3)]
    closeness = {
        "euclidean": lambda q, p: -np.linalg.norm(q - p),
        "squared": lambda q, p: -np.sum((q - p) ** 2),
        "cosine": lambda q, p: q @ p / np.linalg.norm(p),
    }[distance]
    losses, hits = [], []
    for at in np.flatnonzero(roles == "q"):
        logits = np.array([2 * closeness(points[at], prototype) for prototype in prototypes])
        losses.append(np.log(np.exp(logits).sum()) - logits[way[at]])
        hits.append(logits.argmax() == way[at])

    objective = PrototypeLoss(3, Similarity(distance, 2.0))
    targets = Targets(way, way, roles == "s", roles == "q")
    np.testing.assert_allclose(
        objective({}, vectors, targets), [np.mean(losses), np.mean(hits)], 1e-5
    )
    collapsed = jax.grad(lambda values: objective({}, values, targets)[0])(vectors * 0)
    assert np.isfinite(collapsed).all()


@pytest.mark.parametrize("chunk_groups", [1, 2])
def test_chunked_and_whole_gradients_agree(config_file, chunk_groups):
    whole, chunked = gradient_step(config_file), gradient_step(config_file, chunk_groups)
    for name in whole:
        assert_close(chunked[name], whole[name], 1e-4)


def test_one_and_four_devices_give_the_same_update(config_file, tmp_path):
    script = (
        "import sys, jax, numpy; from tests.test_step import gradient_step\n"
        "assert jax.device_count() == 4\n"
        "numpy.savez(sys.argv[2], **gradient_step(sys.argv[1]))"
    )
    finish(start("-c", script, config_file, tmp_path / "four.npz", env=cpu_devices(4)))
    four = np.load(tmp_path / "four.npz")
    for name, values in gradient_step(config_file).items():
        assert_close(four[name], values, 1e-4)


def test_an_episode_that_does_not_fit_is_chunked(config_file, monkeypatch):
    trainer = trainer_for(config_file)
    assert trainer.partition.chunks == 1
    compiled = trainer.step.lower(
        trainer.abstract_state, trainer.episode(1), trainer.rates(1)
    ).compile()
    needed = compiled.memory_analysis().temp_size_in_bytes
    for budget, chunks in ((1.1 * needed, 1), (0.9 * needed, 3)):
        monkeypatch.setattr(partition, "_memory_budget", lambda budget=budget: budget)
        assert trainer_for(config_file).partition.chunks == chunks


def test_a_group_that_does_not_fit_is_refused(config_file, monkeypatch):
    monkeypatch.setattr(partition, "_memory_budget", lambda: 1000)
    monkeypatch.setattr(partition.psutil, "swap_memory", lambda: types.SimpleNamespace(free=0))
    with pytest.raises(UserError, match=r"Lower episode\.group_size"):
        trainer_for(config_file).episode(1)


def test_the_cpu_step_keeps_its_barriers(config_file):
    """The speed of the convolutions rests on the name of a compiler pass."""
    trainer = trainer_for(config_file)
    lowered = trainer.step.lower(trainer.abstract_state, trainer.episode(1), trainer.rates(1))
    assert " opt-barrier(" in lowered.compile().as_text()


def test_the_step_donates_its_state_and_compiles_once(config_file, caplog):
    trainer = trainer_for(config_file)
    stepper = Stepper(trainer, trainer.initial_state(), map(trainer.episode, range(1, 30)))
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        for step in range(1, 30):
            previous = stepper.state
            stepper.advance(step)
    assert sum(message.startswith("Compiling") for message in caplog.messages) == 1
    assert all(leaf.is_deleted() for leaf in jax.tree.leaves(previous))


def test_classes_linked_by_twins_are_no_rivals():
    labels = twin_families(np.array([0, 0, 1, 1, 2, 3]), np.array(list("abbcdc")))
    assert labels.tolist() == [0, 0, 0, 0, 1, 0]
    vectors, way, support = (
        np.array([[0.0], [0], [50], [0]]),
        np.array([0, 1, 2, 0]),
        np.arange(4) < 3,
    )
    apart, merged = (
        PrototypeLoss(3, Similarity())({}, vectors, Targets(way, label, support, ~support))[0]
        for label in (way, way // 2)
    )
    assert apart == pytest.approx(np.log(2), abs=1e-4) and merged < 1e-4


def test_only_a_shrinking_episode_makes_do_with_fewer_classes(config_file):
    assert (
        trainer_for(config_file, **{"episode.way": 50, "episode.shrink": True}).sampler.size.way
        == 8
    )
    with pytest.raises(UserError, match="there are 8"):
        trainer_for(config_file, **{"episode.way": 50})
