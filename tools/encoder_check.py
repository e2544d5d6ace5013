"""One preset on this device: bfloat16 against float32, then real steps. gpu_check.py runs this.

Several can compile at once. Each prints a line when it has, and times its steps only after it
has read one, so that it has the device to itself.
"""

import argparse
import concurrent.futures
import contextlib
import copy
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from jslr import footprint, runtime
from jslr.benchmark.clips import random_split
from jslr.benchmark.timing import rate
from jslr.cli import options
from jslr.config import load_config
from jslr.data.dataset import Split
from jslr.target import Target
from jslr.training.recipe import Recipe
from jslr.training.step import State
from jslr.training.stepper import Stepper
from jslr.training.trainer import Trainer


def precision(config: ConfigDict, split: Split) -> dict[str, float]:
    """How far bfloat16's embeddings and gradient lie from float32's, on one group."""
    if "video" in config:  # untrained, a deep backbone magnifies any rounding beyond recognition
        config = copy.deepcopy(config)
        config.model.depths, config.video.size = (1,) * len(config.model.depths), 64
    recipe = Recipe(config, [split], Target.present())
    loader = recipe.open_loader()
    state, group = recipe.initial_state(loader), loader.episode(1, np.array([0]))
    # A residual branch starts at 0, where it would hide its errors.
    params = jax.tree.map(lambda x: x if x.any() else x + np.float32(0.1), state.params)
    untuned = {"xla_gpu_autotune_level": 0} if not recipe.target.is_cpu else {}

    def flat_results(dtype: Any) -> list[np.ndarray]:
        def both(state: State, group: Any) -> Any:
            learner = recipe.learner.computing(dtype=dtype)
            embeddings, pullback, _ = learner.linearised(state, None, group)
            return embeddings, pullback(
                jnp.sin(jnp.arange(embeddings.size)).reshape(embeddings.shape)
            )

        inputs = state._replace(params=params, opt_state=None), group
        results = recipe.target.jit(both, dtype).lower(*inputs).compile(untuned)(*inputs)
        return [np.concatenate([np.ravel(x) for x in jax.tree.leaves(part)]) for part in results]

    pairs = zip(flat_results(jnp.bfloat16), flat_results(jnp.float32), strict=True)
    cosines = (float(a @ b / np.linalg.norm(a) / np.linalg.norm(b)) for a, b in pairs)
    return dict(zip(("embedding_cosine", "gradient_cosine"), cosines, strict=True))


def steps(trainer: Trainer, state: State, seconds: float) -> dict[str, Any]:
    losses: list[float] = []
    with contextlib.closing(Stepper(trainer, state, range(1, 10**9))) as stepper:

        def finish() -> None:
            losses.extend(metrics["loss"] for metrics in stepper.collect())

        stepper.advance()
        finish()
        stepper.restart_clock()
        rates = rate(stepper.advance, finish, seconds)
        return {
            "end_to_end": rates,
            "loader_wait": stepper.waited / stepper.seconds,
            "finite": bool(np.isfinite(losses).all()),
            "plan": str(trainer.plan),
            "step_bytes": footprint.program_bytes(trainer.step),
            "compile_seconds": trainer.compile_seconds,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    options.add_config(parser)
    parser.add_argument("--seconds", type=float, default=3)
    rest, overrides = options.split_overrides(sys.argv[1:])
    args = parser.parse_args(rest)
    runtime.enlarge_gpu_pool()
    runtime.enable_compilation_cache()
    config = load_config(args.config, overrides)
    with tempfile.TemporaryDirectory() as scratch:
        split = random_split(config, Path(scratch) / "data")
        recipe = Recipe(config, [split], Target.present())
        loader = recipe.open_loader()
        with concurrent.futures.ThreadPoolExecutor() as pool:  # each spends its time compiling
            compared = pool.submit(precision, config, split)
            initial = pool.submit(recipe.initial_state, loader)
            trainer = Trainer(recipe, loader)
        figures, state = compared.result(), initial.result()
        print("compiled", flush=True)
        sys.stdin.readline()
        print(json.dumps(figures | steps(trainer, state, args.seconds)))


if __name__ == "__main__":
    main()
