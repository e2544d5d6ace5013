"""Training a config in a workdir, from the dataset to the stored prototypes."""

import contextlib
import copy
import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from jslr import Name, console
from jslr.config import load_config, overridden, preset_names
from jslr.data import synthetic
from jslr.data.dataset import INDEX_FILE, Dataset
from jslr.data.mixture import ingredients
from jslr.errors import UserError, require
from jslr.evaluation.validation import Validation
from jslr.evaluation.wording import describe
from jslr.models.build import completed
from jslr.opening import open_model
from jslr.recognition.model import Model
from jslr.recognition.model_file import SUFFIX
from jslr.target import Target
from jslr.training import checkpoints, hosts
from jslr.training.logs import Line, read_metrics
from jslr.training.loop import Loop, Schedule
from jslr.training.recipe import Recipe
from jslr.training.run import RUN_FILE, Run, check_same_config, exclusive
from jslr.training.start import recordings_so_far, starting_state
from jslr.training.trainer import Trainer


@dataclasses.dataclass(frozen=True)
class Trained:
    """What `jslr.train` returns. It can stand wherever the run's path can."""

    workdir: Path
    steps: int
    best_step: int  # whose weights the other commands use
    metrics: list[Line] = dataclasses.field(repr=False)  # as in metrics.jsonl

    def __fspath__(self) -> str:
        return str(self.workdir)


def resolved(
    config: Name | ConfigDict, workdir: Name | None, overrides: Mapping[str, Any]
) -> tuple[ConfigDict, Path]:
    """The config that a preset, file, run or model file stands for, and where it trains."""
    # Asking for a number of steps overrules a config that counts in epochs.
    overrides = ({"epochs": 0} if "steps" in overrides else {}) | dict(overrides)
    usual = None
    if not isinstance(config, ConfigDict):
        named, usual = Path(config), Path("runs") / Path(config).stem
        if config not in preset_names() and (named / RUN_FILE).is_file():
            config, usual = Run.open(named).config, named
        else:
            config = open_model(named).config if named.suffix == SUFFIX else load_config(named)
    if not (place := workdir or usual):
        raise UserError("A config object has no name, so give the workdir too.")
    return completed(overridden(copy.deepcopy(config), overrides)), Path(place)


def train(config: ConfigDict, workdir: Path, profile: bool = False) -> Trained:
    """Starts the run, resumes it, or does nothing if it is finished."""
    schedule = Schedule(config.steps, config.log_every, config.eval_every, config.checkpoint_every)
    check_same_config(workdir, config)
    more = (Dataset(each.dir) for each in ingredients(config.data)[1:])
    splits = [dataset.split("train") for dataset in (_open_dataset(config, workdir), *more)]
    begun = Run.open(workdir) if (workdir / RUN_FILE).exists() else None
    source = open_model(config.init_from) if config.init_from and not begun else None
    recipe = Recipe(config, splits, Target.present(), source.description if source else begun)
    schedule = dataclasses.replace(schedule, steps=recipe.steps)
    run = Run.describe(workdir, config, recipe.clips, recipe.revision)
    with contextlib.ExitStack() as stack:
        hosts.on_lead(lambda: stack.enter_context(exclusive(workdir)))
        run.check_continues()
        progress = checkpoints.load_for_resuming(run)
        require(
            progress.step <= schedule.steps,
            f"{workdir} has already trained {progress.step} steps, and steps is {schedule.steps}.",
        )
        if progress.step == schedule.steps:
            console.note(f"{workdir} has finished its {schedule.steps} steps.")
        else:
            _take_steps(run, recipe, schedule, progress, source, profile)
    return Trained(workdir, progress.step, progress.step_to_use, read_metrics(run))


def _take_steps(
    run: Run,
    recipe: Recipe,
    schedule: Schedule,
    progress: checkpoints.Progress,
    source: Model | None,
    profile: bool,
) -> None:
    loader = recipe.open_loader()
    if run.config.init_from and not progress.step:
        source = source or open_model(run.config.init_from)
    state = starting_state(run, recipe, loader, progress.step, source)
    trained_on = recordings_so_far(run, recipe, source)
    trainer = Trainer(recipe, loader, progress.chunk_limit)
    validation = Validation(run, trainer)
    hosts.on_lead(lambda: run.save(trained_on))
    if hosts.is_lead():
        console.note(_summary(run, trainer))
    Loop(run, trainer, schedule, progress, validation).train(state, profile)
    weights = checkpoints.load_weights(run, progress.step_to_use)  # Orbax needs every host
    hosts.on_lead(lambda: validation.store_prototypes(weights, progress))
    if hosts.is_lead():
        if validation.best:
            print(describe(validation.best))
        place = os.path.relpath(run.path) if run.path.is_relative_to(Path.cwd()) else run.path
        then = "evaluate {}" if validation.can_evaluate else "predict {} CLIP"
        print(f"Trained {progress.step} steps in {place}. Next: jslr {then.format(place)}")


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
    if len(run.fingerprints) > 1:
        summary += (
            f" They come from {len(run.fingerprints)} datasets; validation and the default "
            "dictionary use the first one's signs, and those of any that shares its labels."
        )
    if plan.chunks > 1 or plan.rematerialise:
        summary += f" To fit in memory, each episode runs {plan}."
    if plan.chunks > 1 and trainer.target.is_cpu:
        summary += (
            "\nA step this large can take minutes on a CPU. "
            "Use a GPU, or a small config such as stgcn_small."
        )
    return summary
