"""Feeding episodes to the step without stalling the device."""

import time
from collections.abc import Iterator
from typing import Any

import jax

from jslr.training.logs import Line
from jslr.training.step import State, replicated
from jslr.training.trainer import Trainer


class Stepper:
    """Takes steps, and keeps their metrics on the device until they are asked for."""

    def __init__(self, trainer: Trainer, state: State, episodes: Iterator[Any]) -> None:
        self.state, self.waited = replicated(state), 0.0
        self._trainer, self._episodes = trainer, episodes
        self._metrics: list[dict[str, jax.Array]] = []

    def advance(self, step: int) -> None:
        started = time.perf_counter()
        episode = next(self._episodes)
        self.waited += time.perf_counter() - started
        with jax.profiler.StepTraceAnnotation("step", step_num=step):
            self.state, metrics = self._trainer.step(self.state, episode, self._trainer.rates(step))
        # The device has this step queued, so waiting for the one before never idles it.
        # It only keeps the host, and with it the progress bar and Ctrl-C, from running ahead.
        if self._metrics:
            self._metrics[-1]["loss"].block_until_ready()
        self._metrics.append(metrics)

    def collect(self) -> list[Line]:
        fetched, self._metrics = jax.device_get(self._metrics), []
        return [{name: float(value) for name, value in step.items()} for step in fetched]
