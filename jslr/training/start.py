"""The state that training starts from: fresh, resumed, or with another model's encoder."""

import jax
import numpy as np

from jslr import console
from jslr.data.loader import EpisodeLoader
from jslr.errors import require
from jslr.recognition.model import Model, marks
from jslr.recognition.model_file import save_model
from jslr.training import checkpoints, hosts
from jslr.training.recipe import Recipe
from jslr.training.run import Run, differences
from jslr.training.run_model import RunModel, read_trained_on
from jslr.training.step import State


def starting_state(
    run: Run, recipe: Recipe, loader: EpisodeLoader, step: int, source: Model | None
) -> State:
    if step:
        console.note(f"Resuming from step {step}.")
        opt_state = checkpoints.load_opt_state(run, step, recipe.abstract_state(loader).opt_state)
        return State(**checkpoints.load_weights(run, step), opt_state=opt_state)
    state = recipe.initial_state(loader)
    return _with_encoder_of(source, run, recipe, state) if source else state


def recordings_so_far(run: Run, recipe: Recipe, source: Model | None) -> np.ndarray:
    """The marks of all that the run trains on. A run of format 1 also keeps its weights here."""
    found = [marks(recipe.clips.recordings), *([source.trained_on()] if source else [])]
    if run.trained_on_file.exists():
        found.append(read_trained_on(run))
    elif any(run.dictionary_file(0).parent.glob("*.npz")):
        # Its dictionaries keep no clips, so they work only with the weights that it has now.
        model = RunModel.load(run.path)
        model.datasets[0] = recipe.clips.splits[0].dataset
        found.append(model.trained_on())
        hosts.on_lead(lambda: save_model(model, run.earlier_file(model.weights_id)))
    return np.unique(np.concatenate(found))


def _with_encoder_of(source: Model, run: Run, recipe: Recipe, state: State) -> State:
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
    before, now = (" and ".join(parts) for parts in (source.description.parts, run.parts))
    unread = {part for split in recipe.clips.splits for part in split.usual_parts} - {*run.parts}
    if before != now:
        console.note(f"{source.path} reads the {before}, and this run reads the {now}.")
    elif unread:
        console.note(
            f"This run reads the {now}, as {source.path} does. To change that, set "
            f"data.parts={','.join(sorted({*unread, *run.parts}))}."
        )
    return state._replace(
        params=state.params | {"encoder": encoder}, batch_stats=weights["batch_stats"]
    )
