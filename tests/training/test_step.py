import contextlib
import logging
import re

import jax
import numpy as np
import pytest

from jslr.data.batch import Targets
from jslr.data.episodes import twin_families
from jslr.errors import UserError
from jslr.models.similarity import DISTANCES, Similarity
from jslr.recognition.embedder import Embedder
from jslr.training import feed
from jslr.training.objectives import PrototypeLoss
from jslr.training.stepper import Stepper
from tests.helpers import trainer_for

FLOAT32 = {"compute.dtype": "float32"}


def stepping(trainer, steps):
    state = trainer.recipe.initial_state(trainer.loader)
    return contextlib.closing(Stepper(trainer, state, range(1, steps + 1)))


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


@pytest.mark.cpu_only
def test_only_the_cpu_step_has_barriers(config_file):
    """The speed of the convolutions rests on the name of a compiler pass."""
    assert " opt-barrier(" in trainer_for(config_file).step.as_text()
    for_gpu = trainer_for(config_file, FLOAT32, platform="gpu")
    assert "optimization_barrier" not in for_gpu.lower(for_gpu.plan).as_text()


@pytest.mark.cpu_only
def test_float32_on_a_gpu_is_not_tf32(config_file):
    trainer = trainer_for(config_file, FLOAT32, platform="gpu")
    recipe, state = trainer.recipe, trainer.recipe.abstract_state(trainer.loader)
    embedder = Embedder(
        recipe.learner.encoder.apply, np.float32, recipe.input.sampling, 7, trainer.target
    )
    variables = {"params": state.params["encoder"], "batch_stats": state.batch_stats}
    step = trainer.lower(trainer.plan).as_text()
    products = re.findall(r"stablehlo\.(?:dot_general|convolution).*", step)
    assert products and all("HIGHEST" in line for line in products)
    embedding = embedder.program(variables, trainer.loader.source).apply.as_text()
    products = re.findall(r" (?:dot|convolution)\(.*", embedding)
    assert products and all("highest" in line for line in products)


def test_the_step_donates_its_state_and_compiles_once(config_file, caplog):
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        trainer = trainer_for(config_file)
        with stepping(trainer, 29) as stepper:
            for _ in range(29):
                previous = stepper.state
                stepper.advance()
    compiled = re.findall(r"Compiling jit\((\S+)\)", caplog.text)
    assert compiled == ["step", "init"]
    assert all(leaf.is_deleted() for leaf in jax.tree.leaves(previous))


@pytest.mark.parametrize("chunk_groups", [0, 1])
def test_places_in_a_bank_train_as_values_do(config_file, chunk_groups, monkeypatch):
    def trained(sent_as):
        trainer = trainer_for(config_file, {"compute.chunk_groups": chunk_groups})
        assert trainer.feed.host_batch(1).episode.clips.frames.dtype == sent_as
        with stepping(trainer, 3) as stepper:
            for _ in range(3):
                stepper.advance()
            return stepper.collect(), jax.tree.leaves(jax.device_get(stepper.state))

    from_bank = trained(np.int32)
    monkeypatch.setattr(feed, "_BANK_SHARE", 0)
    np.testing.assert_equal(from_bank, trained(np.float32))


@pytest.mark.cpu_only
def test_a_cpu_holds_the_bank_once(config_file):
    trainer = trainer_for(config_file)
    placed = trainer.feed.placed_bank()
    assert placed.unsafe_buffer_pointer() == trainer.loader.source.frames.ctypes.data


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
    shrinking = trainer_for(config_file, {"episode.way": 50, "episode.shrink": True})
    assert shrinking.recipe.sampler.size.way == 8
    with pytest.raises(UserError, match="there are 8"):
        trainer_for(config_file, {"episode.way": 50})
