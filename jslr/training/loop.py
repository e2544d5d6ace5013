"""The training loop."""

import contextlib
import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jslr import console
from jslr.errors import UserError, require
from jslr.training import hosts
from jslr.training.checkpoints import CheckpointWriter, Progress
from jslr.training.interrupts import stop_requests
from jslr.training.logs import Line, MetricsLog
from jslr.training.run import Run
from jslr.training.step import State
from jslr.training.stepper import Stepper
from jslr.training.trainer import Trainer

# Weights and progress to metrics, among them "val_top1"; or to nothing, to skip a validation.
Validate = Callable[[dict[str, Any], Progress], Line]
_TRACED = range(1, 7)  # counted from the first step, which warms up


@dataclasses.dataclass(frozen=True)
class Schedule:
    steps: int
    log_every: int
    eval_every: int
    checkpoint_every: int

    def __post_init__(self) -> None:
        require(self.steps >= 1 and self.log_every >= 1, "steps and log_every must be at least 1.")
        require(
            self.eval_every >= 0 and self.checkpoint_every >= 0,
            "eval_every and checkpoint_every must be 0 or more.",
        )

    def due(self, step: int, every: int) -> bool:
        return every > 0 and (step % every == 0 or step == self.steps)


class Loop:
    def __init__(
        self, run: Run, trainer: Trainer, schedule: Schedule, progress: Progress, validate: Validate
    ) -> None:
        self._run, self._trainer, self._schedule = run, trainer, schedule
        self._progress, self._validate = progress, validate
        self._writer = CheckpointWriter(run, progress)
        self._log = MetricsLog(run, progress.step) if hosts.is_lead() else None

    def train(self, state: State, profile: bool = False) -> None:
        """Trains to the last step, updating `progress`. `profile` traces a few early steps."""
        schedule, first = self._schedule, self._progress.step + 1
        steps = range(first, schedule.steps + 1)
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._writer)
            if first == 1 and self._run.config.init_from and schedule.eval_every:
                self._enter_start(state)
            stepper = stack.enter_context(contextlib.closing(Stepper(self._trainer, state, steps)))
            stop = stack.enter_context(stop_requests())
            options = {
                "total": schedule.steps,
                "initial": first - 1,
                "disable": not hosts.is_lead(),
            }
            self._bar = stack.enter_context(
                console.progress(None, "Training", "episodes", leave=True, **options)
            )
            tracing = stack.enter_context(contextlib.ExitStack())
            for step in steps:
                if profile and step - first == _TRACED.start:
                    tracing.enter_context(jax.profiler.trace(self._run.path / "profile"))
                if step - first == _TRACED.stop:
                    tracing.close()
                stepper.advance()
                self._bar.update()
                stopping = stop.is_set() and step < schedule.steps
                periods = schedule.log_every, schedule.eval_every, schedule.checkpoint_every
                if stopping or any(schedule.due(step, every) for every in periods):
                    self._record(step, stepper, stopping)
                if stopping:
                    raise KeyboardInterrupt(f"Saved step {step}; the same command resumes.")

    def _enter_start(self, state: State) -> None:
        """The weights that a run starts from compete for best, so it never ends below them."""
        progress = self._progress
        weights = {"params": state.params, "batch_stats": state.batch_stats}
        if progress.best_score >= 0:  # a run that was stopped before its first checkpoint
            return
        scores = self._validate(weights, progress) if hosts.is_lead() else {}
        if (score := hosts.agreed(scores.get("val_top1", -math.inf))) >= 0:
            progress.best_score = score
            self._writer.save(progress, weights, state.opt_state)

    def _record(self, step: int, stepper: Stepper, stopping: bool) -> None:
        """Logs, validates and saves, as far as each is due."""
        schedule, progress = self._schedule, self._progress
        timing = self._catch_up(step, stepper)
        validating = schedule.due(step, schedule.eval_every)
        saving = stopping or step == schedule.steps or schedule.due(step, schedule.checkpoint_every)
        scores: Line = {}
        if validating or saving:
            state = jax.tree.map(np.array, jax.device_get(stepper.state))
            if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state)):
                raise _diverged("A weight", step)
            weights = {"params": state.params, "batch_stats": state.batch_stats}
        if validating:
            scores = self._validate(weights, progress) if hosts.is_lead() else {}
            if (score := hosts.agreed(scores.get("val_top1", -math.inf))) >= progress.best_score:
                progress.best_step, progress.best_score, saving = step, score, True
        if validating or schedule.due(step, schedule.log_every):
            self._write_line(step, timing | scores)
        if saving:
            self._writer.save(progress, weights, state.opt_state)
        stepper.restart_clock()

    def _catch_up(self, step: int, stepper: Stepper) -> Line:
        """Brings `progress` up to `step`, and returns how fast the new steps ran."""
        progress, fresh = self._progress, stepper.collect()
        seconds = stepper.seconds
        for number, metrics in enumerate(fresh, progress.step + 1):
            if not all(map(math.isfinite, metrics.values())):
                raise _diverged("The loss or its gradient", number)
        progress.step, progress.seconds = step, progress.seconds + seconds
        progress.unlogged += fresh
        progress.chunk_limit = self._trainer.chunk_limit
        return {
            "episodes_per_second": len(fresh) / seconds,
            "loader_wait": stepper.waited / seconds,
            "seconds": progress.seconds,
        }

    def _write_line(self, step: int, extra: Line) -> None:
        window, self._progress.unlogged = self._progress.unlogged, []
        means = {name: sum(each[name] for each in window) / len(window) for name in window[0]}
        self._bar.set_postfix(loss=f"{means['loss']:.3f}", refresh=False)
        if self._log:
            if not console.shows_bars():  # a log file still shows that the run is alive
                console.note(f"Step {step} of {self._schedule.steps}: loss {means['loss']:.3f}")
            rate = float(self._trainer.recipe.rates(step).learning)
            self._log.write({"step": step, **means, "learning_rate": rate, **extra})


def _diverged(what: str, step: int) -> UserError:
    return UserError(
        f"{what} is not finite at step {step}. Earlier checkpoints are kept. "
        "Try a lower optimizer.learning_rate in a new --workdir."
    )
