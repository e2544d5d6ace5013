"""Training a config in a workdir, from the dataset to the stored prototypes."""

import contextlib
import dataclasses
from pathlib import Path

from ml_collections import ConfigDict

from jslr import console
from jslr.data import synthetic
from jslr.data.dataset import INDEX_FILE, Dataset
from jslr.errors import require
from jslr.evaluation.validation import Validation
from jslr.evaluation.wording import describe
from jslr.target import Target
from jslr.training import checkpoints, hosts
from jslr.training.loop import Loop, Schedule
from jslr.training.recipe import Recipe
from jslr.training.run import Run, check_same_config, exclusive
from jslr.training.start import starting_state
from jslr.training.trainer import Trainer


def train(config: ConfigDict, workdir: Path, profile: bool = False) -> None:
    """Starts the run, resumes it, or does nothing if it is finished."""
    schedule = Schedule(config.steps, config.log_every, config.eval_every, config.checkpoint_every)
    check_same_config(workdir, config)
    dataset = _open_dataset(config, workdir)
    recipe = Recipe(config, dataset.split("train"), Target.present())
    schedule = dataclasses.replace(schedule, steps=recipe.steps)
    run = Run.describe(workdir, config, dataset)
    with contextlib.ExitStack() as stack:
        hosts.on_lead(lambda: stack.enter_context(exclusive(workdir)))
        run.check_continues()
        progress = checkpoints.load_progress(run)
        require(
            progress.step <= schedule.steps,
            f"{workdir} has already trained {progress.step} steps, and steps is {schedule.steps}.",
        )
        if progress.step == schedule.steps:
            console.note(f"{workdir} has finished its {schedule.steps} steps.")
            return
        loader = recipe.open_loader()
        state = starting_state(run, recipe, loader, progress.step)
        trainer = Trainer(recipe, loader, progress.chunk_limit)
        validation = Validation(run, dataset, trainer)
        hosts.on_lead(run.save)
        if hosts.is_lead():
            console.note(_summary(run, trainer))
        Loop(run, trainer, schedule, progress, validation).train(state, profile)
        weights = checkpoints.load_weights(run, progress.step_to_use)  # Orbax needs every host
        hosts.on_lead(lambda: validation.store_prototypes(weights, progress))
    if hosts.is_lead():
        if validation.best:
            print(describe(validation.best))
        print(f"Trained {progress.step} steps in {workdir}. Next: jslr evaluate {workdir}")


def _open_dataset(config: ConfigDict, workdir: Path) -> Dataset:
    if config.data.dir or not config.data.generate:
        return Dataset(config.data.dir)
    folder = workdir / "synthetic_data"

    def generate() -> None:
        if not (folder / INDEX_FILE).exists():
            synthetic.write_synthetic(folder, synthetic.demo_clips())

    hosts.on_lead(generate)
    return Dataset(folder)


def _summary(run: Run, trainer: Trainer) -> str:
    size, plan = trainer.recipe.sampler.size, trainer.plan
    signs = f"{len(run.labels)} {'synthetic ' if run.origin.synthetic else ''}signs"
    summary = (
        f"Training on {signs}: {size.way}-way {size.shot}-shot episodes with {size.query} queries, "
        f"on {trainer.target}."
    )
    if plan.chunks > 1 or plan.rematerialise:
        summary += f" To fit in memory, each episode runs {plan}."
    if plan.chunks > 1 and trainer.target.is_cpu:
        summary += (
            "\nA step this large can take minutes on a CPU. "
            "Use a GPU, or a small config such as stgcn_small."
        )
    return summary
