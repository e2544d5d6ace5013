"""Training a config in a workdir, from the dataset to the stored prototypes."""

import contextlib
import dataclasses
from pathlib import Path

import jax
from ml_collections import ConfigDict

from jslr import console
from jslr.data import synthetic
from jslr.data.dataset import INDEX_FILE, Dataset
from jslr.errors import require
from jslr.evaluation.validation import Validation
from jslr.evaluation.wording import describe
from jslr.training import checkpoints, hosts
from jslr.training.loop import Loop, Schedule
from jslr.training.run import Run, check_same_config, exclusive
from jslr.training.start import starting_state
from jslr.training.trainer import Trainer


def train(config: ConfigDict, workdir: Path, profile: bool = False) -> None:
    """Starts the run, resumes it, or does nothing if it is finished."""
    schedule = Schedule(config.steps, config.log_every, config.eval_every, config.checkpoint_every)
    check_same_config(workdir, config)
    dataset = _open_dataset(config, workdir)
    trainer = Trainer(config, dataset.split("train"))
    schedule = dataclasses.replace(schedule, steps=trainer.steps)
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
        _keep_chunking(trainer, progress, config)
        validation = Validation(run, dataset, trainer)
        state = starting_state(run, trainer, progress.step)
        hosts.on_lead(run.save)
        if hosts.is_lead():
            console.note(_plan(run, trainer))
        Loop(run, trainer, schedule, progress, validation).train(state, profile)
        weights = checkpoints.load_weights(run, progress.step_to_use)  # Orbax needs every host
        hosts.on_lead(lambda: validation.store_prototypes(weights, progress))
    if hosts.is_lead():
        if validation.best:
            print(describe(validation.best))
        print(f"Trained {progress.step} steps in {workdir}. Next: jslr evaluate {workdir}")


def _keep_chunking(trainer: Trainer, progress: checkpoints.Progress, config: ConfigDict) -> None:
    """Chunking follows the free memory and changes the rounding, so a CPU run never drops it."""
    if jax.default_backend() == "cpu" and not config.compute.chunk_groups:
        trainer.chunk_limit = progress.chunk_limit
        if trainer.partition.chunks > 1:
            progress.chunk_limit = trainer.partition.chunk_groups


def _open_dataset(config: ConfigDict, workdir: Path) -> Dataset:
    if config.data.dir or not config.data.generate:
        return Dataset(config.data.dir)
    folder = workdir / "synthetic_data"

    def generate() -> None:
        if not (folder / INDEX_FILE).exists():
            synthetic.write_synthetic(folder, synthetic.demo_clips())

    hosts.on_lead(generate)
    return Dataset(folder)


def _plan(run: Run, trainer: Trainer) -> str:
    size, chunks = trainer.sampler.size, trainer.partition.chunks
    signs = f"{len(run.labels)} {'synthetic ' if run.origin.synthetic else ''}signs"
    plan = (
        f"Training on {signs}: {size.way}-way {size.shot}-shot episodes with {size.query} queries, "
        f"on {jax.device_count()} x {jax.devices()[0].device_kind}"
        + (f", in {chunks} chunks to fit in memory." if chunks > 1 else ".")
    )
    if chunks > 1 and jax.default_backend() == "cpu":
        plan += (
            "\nA step this large can take minutes on a CPU. "
            "Use a GPU, or a small config such as stgcn_small."
        )
    return plan
