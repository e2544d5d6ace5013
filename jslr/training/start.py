"""The state that training starts from: fresh, resumed, or with another model's encoder."""

import jax
import numpy as np

from jslr import console
from jslr.data.loader import EpisodeLoader
from jslr.errors import require
from jslr.opening import open_model
from jslr.recognition.model import Model
from jslr.training import checkpoints
from jslr.training.recipe import Recipe
from jslr.training.run import Run, differences
from jslr.training.step import State


def starting_state(run: Run, recipe: Recipe, loader: EpisodeLoader, step: int) -> State:
    if step:
        console.note(f"Resuming from step {step}.")
        opt_state = checkpoints.load_opt_state(run, step, recipe.abstract_state(loader).opt_state)
        return State(**checkpoints.load_weights(run, step), opt_state=opt_state)
    state = recipe.initial_state(loader)
    if not run.config.init_from:
        return state
    return _with_encoder_of(open_model(run.config.init_from), run, state)


def _with_encoder_of(source: Model, run: Run, state: State) -> State:
    """The objective's own weights start afresh, since they belong to the other run's classes."""
    weights = source.weights
    encoder = weights["params"]["encoder"]
    changes = [
        text
        for text in differences(source.config, run.config)
        if text.startswith(("model.", "pose.joints"))
    ]
    require(
        jax.tree.map(np.shape, encoder) == jax.tree.map(np.shape, state.params["encoder"]),
        f"init_from: {source.path} has another encoder: {'; '.join(changes[:6])}.",
    )
    return state._replace(
        params=state.params | {"encoder": encoder}, batch_stats=weights["batch_stats"]
    )
