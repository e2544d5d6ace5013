import dataclasses
import json
import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np

from jslr import cli
from jslr.config import load_config
from jslr.data.batch import PADDING, ClipBatch
from jslr.data.dataset import Dataset
from jslr.data.packing import FrameSampling, GroupShape
from jslr.data.poses import PoseBank
from jslr.recognition.embeddings import Embeddings
from jslr.target import Target
from jslr.training import checkpoints
from jslr.training.recipe import Recipe
from jslr.training.run import Run
from jslr.training.trainer import Trainer

ROOT = Path(__file__).parent.parent
TINY_CONFIG = """
from jslr.config import preset

def get_config():
    config = preset("base")
    config.update(steps=40, log_every=4, eval_every=20, checkpoint_every=10)
    config.data.dir = {data!r}
    config.episode.update(way=5, shot=2, query=2, group_size=7)
    config.frames.count = 8
    config.augment.update(rotate=0.1, shift=0.1)
    config.model.update(widths=(8,), temporal_blocks=1, embedding=24)
    config.optimizer.learning_rate = 0.01
    return config
"""


def jslr(*args):
    return cli.main([str(arg) for arg in args])


def start(*args, env=None, cwd=ROOT, **options):
    """Python with these arguments, in a process of its own, on a CPU."""
    return subprocess.Popen(
        [sys.executable, *map(str, args)],
        env=os.environ | {"PYTHONPATH": str(ROOT), "JAX_PLATFORMS": "cpu"} | (env or {}),
        cwd=cwd,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    )


def finish(process, code=0, seconds=150):
    try:
        output = process.communicate(timeout=seconds)[0]
    finally:
        process.kill()
    assert process.returncode == code, output
    return output


def cpu_devices(count):
    return {"JAX_NUM_CPU_DEVICES": str(count)}


def trainer_for(config_file, overrides=None, chunk_limit=0, **target_fields):
    """On this CPU. With `platform="gpu"`, it is planned and traced as if it were one."""
    config = load_config(config_file, overrides or {})
    target = dataclasses.replace(Target.present(), **target_fields)
    recipe = Recipe(config, [Dataset(config.data.dir).split("train")], target)
    return Trainer(recipe, recipe.open_loader(), chunk_limit)


def metrics(workdir, key="loss"):
    lines = map(json.loads, (workdir / "metrics.jsonl").read_text().splitlines())
    return [(line["step"], line[key]) for line in lines if key in line]


def last_weights(workdir):
    run = Run.open(workdir)
    return checkpoints.load_weights(run, checkpoints.saved_steps(run)[-1])


def snapshot(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path: path.read_bytes() for path in files}


def assert_close(got, want, tolerance):
    """Trees that differ by at most `tolerance` times the largest wanted value."""
    assert jax.tree.structure(got) == jax.tree.structure(want)
    got, want = (np.concatenate([np.ravel(x) for x in jax.tree.leaves(t)]) for t in (got, want))
    assert np.abs(want).max() > 0
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * np.abs(want).max())


def save_pose(path, clip, **changes):
    path.parent.mkdir(parents=True, exist_ok=True)
    arrays = {name: value for name, value in (vars(clip) | changes).items() if value is not None}
    with path.open("wb") as file:
        np.savez(file, **arrays)
    return path


def packed(features, groups, frames):
    """A batch of whole clips; `groups` lists each group's clip numbers."""
    bank, slots = PoseBank(features), max(map(len, groups))
    table = np.array([group + [PADDING] * (slots - len(group)) for group in groups])
    windows = FrameSampling(count=frames).windows(np.arange(len(features)), bank.lengths)
    return GroupShape(slots, frames, packed=True).pack(bank, windows.take(table))


def random_poses(*shape):
    """A batch of (groups, clips, frames), with a quarter of the joints unseen."""
    frames = np.random.default_rng(0).uniform(-0.3, 1, (*shape, 69, 3)).astype(np.float32)
    return ClipBatch(frames * (frames[..., 2:] > 0), np.indices(shape)[1], np.ones(shape[:2], bool))


def random_variables(model, batch, seed=0):
    """Away from the initial zeros and ones, behind which mistakes hide."""
    rng = np.random.default_rng(seed)

    def draw(path, leaf):
        if path[-1].key in ("variance", "scale"):
            return rng.uniform(0.5, 1.5, leaf.shape).astype(np.float32)
        fan_in = np.prod(leaf.shape[:-1]) if leaf.ndim > 1 else 25
        return (rng.normal(size=leaf.shape) / np.sqrt(fan_in)).astype(np.float32)

    return jax.tree.map_with_path(draw, jax.eval_shape(model.init, jax.random.key(0), batch))


def embeddings(vectors, labels, recordings=None, signers=None, sources=None):
    ids = np.array([f"clip{at}" for at in range(len(labels))])
    blank = [""] * len(labels)
    return Embeddings(
        np.array(vectors, np.float32).reshape(len(labels), -1),
        np.array([str(label) for label in labels]),
        ids if recordings is None else np.array(list(recordings)),
        ids,
        np.array(list(signers or blank)),
        np.array(list(sources or blank)),
        np.ones(len(labels), int),
        np.zeros(len(labels), bool),
    )
