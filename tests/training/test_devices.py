"""The number of devices and chunks changes an update only by rounding."""

import contextlib
import itertools
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import optax
import pytest

from jslr.benchmark.clips import random_split
from jslr.config import load_config
from jslr.data.dataset import Dataset
from jslr.data.records import ClipInfo
from jslr.data.synthetic import write_synthetic
from jslr.target import Target
from jslr.training.optimizer import Optimizer
from jslr.training.recipe import Recipe
from jslr.training.stepper import Stepper
from jslr.training.trainer import Trainer
from jslr.video.clip import FrameClip, encode_frame
from tests.helpers import assert_close, cpu_devices, finish, start

# Five groups. Three and four devices get two each, so one is partly empty and one wholly.
EPISODE = {"episode.way": 5, "episode.shot": 2, "episode.query": 2, "episode.group_size": 4}
COMMON = EPISODE | {"frames.count": 4, "compute.conv_form": "native"}
COMMON |= {"optimizer.learning_rate": 1.0, "optimizer.warmup": 0.0}
ENCODERS = {
    "stgcn_small": {"model.widths": (8,), "model.temporal_blocks": 1, "model.embedding": 12},
    "fast_200way": {f"model.{name}": 8 for name in ("hand_width", "width", "embedding")}
    | {"model.members": 2, "model.blocks": 1},
    "r2plus1d_lsa64": {"video.size": 24, "model.width": 4, "model.depths": (3,)},
}
LAYOUTS = list(itertools.product((1, 3, 4), (5, 1)))  # devices, and the most groups in a chunk


def noise_split(config, folder):
    """No two frames are alike, so rounding has no tie in a maximum to break."""
    if "video" not in config:
        return random_split(config, folder)
    videos = np.random.default_rng(0).integers(256, size=(20, 4, 24, 24, 3), dtype=np.uint8)
    clips = (
        (ClipInfo(str(at), str(at % 5)), FrameClip(list(map(encode_frame, video))))
        for at, video in enumerate(videos)
    )
    write_synthetic(folder, clips, "frames")
    return Dataset(folder).split("train")


def two_steps(trainer, before):
    with contextlib.closing(Stepper(trainer, before, range(1, 3))) as stepper:
        stepper.advance()
        after = jax.tree.map(np.array, stepper.state)
        stepper.advance()
        first, second = stepper.collect()
    update = optax.tree.sub(after.params, before.params)
    parts = {"update": update, "statistics": after.batch_stats, "first": first, "second": second}
    return {
        name: np.concatenate([[], *map(np.ravel, jax.tree.leaves(part))])
        for name, part in parts.items()
    }


def save_all(folder):
    """By plain descent, whose update is the gradient. Adam's would magnify its rounding."""
    for preset, sizes in ENCODERS.items():
        config = load_config(preset, COMMON | sizes)
        with mock.patch.object(Optimizer, "transform", lambda *_: optax.sgd(1.0)):
            recipe = Recipe(config, [noise_split(config, Path(folder, preset))], Target.present())
        loader = recipe.open_loader()
        before = recipe.initial_state(loader)
        for devices, most in LAYOUTS:
            recipe.target, config.compute.chunk_groups = (
                Target.present(jax.devices()[:devices]),
                most,
            )
            trainer = Trainer(recipe, loader)
            assert loader.groups == 5 and (trainer.plan.chunks > 1) == (most == 1)
            np.savez(Path(folder, f"{preset}{devices, most}.npz"), **two_steps(trainer, before))


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("devices")
    script = "import sys; from tests.training.test_devices import save_all; save_all(sys.argv[1])"
    finish(start("-c", script, folder, env=cpu_devices(4)), seconds=400)
    return folder


@pytest.mark.parametrize("layout", LAYOUTS[1:], ids=str)
@pytest.mark.parametrize("preset", ENCODERS)
def test_devices_and_chunks_give_the_same_update(results, preset, layout):
    got, want = (np.load(results / f"{preset}{each}.npz") for each in (layout, LAYOUTS[0]))
    assert all(np.isfinite(got[name]).all() for name in got)
    for name in ("update", "statistics", "first"):
        if want[name].size:  # the fast encoder keeps no statistics
            assert_close(got[name], want[name], 1e-4)
