"""Orbax checkpoints of a run: the latest and the best."""

import contextlib
import dataclasses
import functools
import logging
import re
import shutil
import sys
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from orbax.checkpoint import v1 as ocp

from jslr import console
from jslr.data.records import digest
from jslr.errors import UserError, explained, require
from jslr.training import hosts
from jslr.training.run import Run


@dataclasses.dataclass
class Progress:
    """What a resumed run needs besides the weights and the optimiser's state."""

    step: int = 0
    seconds: float = 0.0  # spent on steps
    best_step: int = 0
    best_score: float = -1.0  # below 0 until a validation
    chunk_limit: int = 0  # groups in a chunk, once a CPU run has needed chunks
    unlogged: list[dict[str, float]] = dataclasses.field(default_factory=list)
    checksums: dict[str, str] = dataclasses.field(default_factory=dict)  # none in format 1

    @property
    def step_to_use(self) -> int:
        return self.best_step if self.best_score >= 0 else self.step


def checksum(tree: Any) -> str:
    return digest(*(np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(tree)))


def saved_steps(run: Run) -> list[int]:
    """Orbax writes under another name and renames, so a numbered folder was written whole."""
    return sorted(int(path.name) for path in run.checkpoints.glob("*") if path.name.isdecimal())


def load_for_use(run: Run) -> tuple[int, dict[str, Any]]:
    """The best step and its weights, else the latest."""
    steps = saved_steps(run)
    require(steps, f"{run.path} has no checkpoint yet.")
    progress = _latest_whole(run, ())
    step = progress.step_to_use
    if step not in steps:
        console.note(f"The best checkpoint, of step {step}, is gone. Using step {progress.step}.")
        step = progress.step
    try:
        return step, load_weights(run, step)
    except UserError as error:
        other = [each for each in steps if each != step]
        way_out = f", or delete that folder to use step {other[-1]}" if other else ""
        raise UserError(f"{error} Restore it from a copy{way_out}.") from error


def load_for_resuming(run: Run) -> Progress:
    """Of the latest checkpoint that is whole. Damaged ones are renamed, and so passed over."""
    steps = saved_steps(run)
    progress = _latest_whole(run, ("weights", "optimizer")) if steps else Progress()
    damaged = [step for step in steps if step > progress.step]
    if (best := progress.step_to_use) != progress.step:
        try:
            load_weights(run, best)
        except UserError as error:
            console.note(f"{error} It no longer counts as the best.")
            progress.best_step, progress.best_score = 0, Progress.best_score
            damaged += [best] * (best in steps)

    def set_aside() -> None:
        for step in damaged:
            path = run.checkpoints / str(step)
            path.rename(path.with_name(f"damaged-{step}-{uuid.uuid4().hex[:6]}"))

    if damaged:
        hosts.on_lead(set_aside)
    return progress


def load_weights(run: Run, step: int) -> dict[str, Any]:
    """`params` and `batch_stats` as NumPy arrays, which suit any devices."""
    return _verified(run, step, "weights")


def load_opt_state(run: Run, step: int, abstract: Any) -> Any:
    leaves = _verified(run, step, "optimizer")["leaves"]
    return jax.tree.unflatten(jax.tree.structure(abstract), leaves)


def _latest_whole(run: Run, items: Sequence[str]) -> Progress:
    faults = []
    for step in reversed(saved_steps(run)):
        try:
            progress = _progress(run, step)
            for name in items:
                _verified(run, step, name)
        except UserError as error:
            faults.append(error)
            continue
        if faults:
            console.note(f"{faults[0]} Using the checkpoint of step {step}, which is whole.")
        return progress
    raise faults[0]


def _progress(run: Run, step: int) -> Progress:
    with _reading(run, step) as path:
        progress = Progress(**ocp.load_checkpointables(path, {"progress": None})["progress"])
        if progress.step != step:
            raise ValueError(f"it says that it is of step {progress.step}")
        return progress


def _verified(run: Run, step: int, name: str) -> Any:
    stated = _progress(run, step).checksums.get(name)
    with _reading(run, step) as path:
        item = ocp.load_checkpointables(path, {name: None})[name]
        if stated and stated != checksum(item):
            raise ValueError(f"the checksum of its {name} does not match")
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(item)):
            raise ValueError("it holds values that are not finite")
        return item


@contextlib.contextmanager
def _reading(run: Run, step: int) -> Iterator[Path]:
    """Orbax's own account of a fault runs to pages, and says nothing that helps."""
    path = run.checkpoints / str(step)
    try:
        with _quiet():
            yield path
    except Exception as error:
        ours = type(error) is ValueError and str(error).startswith(("it ", "the checksum"))
        cause = error if ours else "a file in it is absent, cut off or changed"
        cause = "it may not be read" if isinstance(error, PermissionError) else cause
        raise UserError(f"The checkpoint {path} is damaged: {cause}.") from error


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Orbax logs a traceback for each array that fails, before it raises."""
    loggers = [logging.getLogger(name) for name in ("absl", "asyncio")]
    before = [logger.disabled for logger in loggers]
    for logger in loggers:
        logger.disabled = True
    try:
        yield
    finally:
        for logger, disabled in zip(loggers, before, strict=True):
            logger.disabled = disabled


@functools.cache
def _ignore_late_writes() -> None:
    """After one array fails to be saved, each of the others reports to a closed event loop."""
    usual = sys.unraisablehook

    def hook(fault: Any) -> None:
        if str(fault.exc_value) != "Event loop is closed":
            usual(fault)

    sys.unraisablehook = hook


class CheckpointWriter:
    """Saves in the background. Old checkpoints go only once a newer one is whole."""

    def __init__(self, run: Run, progress: Progress) -> None:
        self._run, self._pending = run, None
        self._keep = {progress.step, progress.step_to_use}

    def __enter__(self) -> None:
        _ignore_late_writes()
        self._quiet = contextlib.ExitStack()
        self._quiet.enter_context(_quiet())

    def __exit__(self, *_: object) -> None:
        with self._quiet:
            self.wait()

    def save(self, progress: Progress, weights: dict[str, Any], opt_state: Any) -> None:
        """The arrays must be on the host, since the next step reuses the device's."""
        self.wait()
        items = {"weights": weights, "optimizer": {"leaves": jax.tree.leaves(opt_state)}}
        progress.checksums = {name: checksum(item) for name, item in items.items()}
        items["progress"] = dataclasses.asdict(progress)
        with self._saving():
            self._pending = ocp.save_checkpointables_async(
                self._run.checkpoints / str(progress.step), items
            )
        self._keep = {progress.step, progress.step_to_use}

    def wait(self) -> None:
        pending, self._pending = self._pending, None
        if pending is not None:
            with self._saving():
                pending.result()
        if jax.process_index() == 0 and max(self._keep) in (0, *saved_steps(self._run)):
            self._prune()

    def _saving(self) -> contextlib.AbstractContextManager[None]:
        return explained("A checkpoint could not be saved; the earlier ones are intact")

    def _prune(self) -> None:
        kept = set(map(str, self._keep))
        for path in list(self._run.checkpoints.glob("*")):
            if path.name not in kept and re.fullmatch(r"\d+(\.old|\.orbax-\S+)*", path.name):
                # Renamed first, so that a kill leaves no half checkpoint under a step's name.
                shutil.rmtree(path.rename(path.with_name(f"{path.name}.old")))
        for path in list(self._run.dictionary_file(0).parent.glob("*.npz")):
            # A later step's prototypes belong to a checkpoint that is about to be saved.
            if path.stem.isdecimal() and path.stem not in kept and int(path.stem) < max(self._keep):
                path.unlink()
