"""Orbax checkpoints of a run: the latest and the best."""

import contextlib
import dataclasses
import shutil
from typing import Any

import jax
from orbax.checkpoint import v1 as ocp

from jslr.errors import explained
from jslr.training.run import Run


@dataclasses.dataclass
class Progress:
    """What a resumed run needs besides the weights and the optimiser's state."""

    step: int = 0
    seconds: float = 0.0  # spent on steps
    best_step: int = 0  # 0 until a validation
    best_score: float = -1.0
    chunk_limit: int = 0  # groups in a chunk, once a CPU run has needed chunks
    unlogged: list[dict[str, float]] = dataclasses.field(default_factory=list)

    @property
    def step_to_use(self) -> int:
        return self.best_step or self.step


def saved_steps(run: Run) -> list[int]:
    """Orbax writes under another name and renames, so a numbered folder is whole."""
    return sorted(int(path.name) for path in run.checkpoints.glob("*") if path.name.isdecimal())


def load_progress(run: Run) -> Progress:
    steps = saved_steps(run)
    return Progress(**_load(run, steps[-1], "progress", None)) if steps else Progress()


def load_weights(run: Run, step: int) -> dict[str, Any]:
    """`params` and `batch_stats` as NumPy arrays, which suit any devices."""
    return _load(run, step, "weights", None)


def load_opt_state(run: Run, step: int, abstract: Any) -> Any:
    leaves = _load(run, step, "optimizer", None)["leaves"]
    return jax.tree.unflatten(jax.tree.structure(abstract), leaves)


def _load(run: Run, step: int, name: str, target: Any) -> Any:
    path = run.checkpoints / str(step)
    with explained(f"The checkpoint {path} cannot be read"):
        return ocp.load_checkpointables(path, {name: target})[name]


class CheckpointWriter:
    """Saves in the background. Old checkpoints go only once a newer one is whole."""

    def __init__(self, run: Run, progress: Progress) -> None:
        self._run, self._pending = run, None
        self._keep = {progress.step, progress.best_step}

    def save(self, progress: Progress, weights: dict[str, Any], opt_state: Any) -> None:
        """The arrays must be on the host, since the next step reuses the device's."""
        self.wait()
        items = {
            "weights": weights,
            "optimizer": {"leaves": jax.tree.leaves(opt_state)},
            "progress": dataclasses.asdict(progress),
        }
        with self._saving():
            self._pending = ocp.save_checkpointables_async(
                self._run.checkpoints / str(progress.step), items
            )
        self._keep = {progress.step, progress.best_step}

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
            if path.name not in kept and path.name[0].isdecimal():
                # Renamed first, so that a kill leaves no half checkpoint under a step's name.
                shutil.rmtree(path.rename(path.with_name(f"{path.name}.old")))
        for path in list(self._run.dictionary_file(0).parent.glob("*.npz")):
            # A later step's prototypes belong to a checkpoint that is about to be saved.
            if path.stem.isdecimal() and path.stem not in kept and int(path.stem) < max(self._keep):
                path.unlink()
