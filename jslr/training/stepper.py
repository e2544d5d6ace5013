"""Feeding episodes to the step without stalling the device."""

import contextlib
import time
from collections.abc import Sequence

import jax

from jslr.data.loader import prefetched
from jslr.footprint import is_out_of_memory
from jslr.training.logs import Line
from jslr.training.step import Batch, State
from jslr.training.trainer import Trainer


class Stepper:
    """Takes `steps` in order, and keeps their metrics on the device until they are asked for."""

    def __init__(self, trainer: Trainer, state: State, steps: Sequence[int]) -> None:
        """`state` is on the host, and stays there until the first step has succeeded."""
        self._trainer, self._steps, self.state = trainer, steps, state
        self._taken = 0
        self._metrics: list[dict[str, jax.Array]] = []
        self._prefetching = contextlib.ExitStack()
        self.restart_clock()

    def close(self) -> None:
        self._prefetching.close()

    def restart_clock(self) -> None:
        self._started, self.waited = time.perf_counter(), 0.0

    @property
    def seconds(self) -> float:
        """On the clock; `waited` of them were spent waiting for an episode."""
        return time.perf_counter() - self._started

    def advance(self) -> None:
        with jax.profiler.StepTraceAnnotation("step", step_num=self._steps[self._taken]):
            if self._taken:
                self.take(self._next_batch())
            else:
                while not self._first_step_fits():
                    self._trainer.shrink()
        self._taken += 1

    def take(self, batch: Batch) -> None:
        self.state, metrics = self._trainer.step(self.state, self._bank, batch)
        # The device has this step queued, so waiting for the one before never idles it.
        # It only keeps the host, and with it the progress bar and Ctrl-C, from running ahead.
        if self._metrics:
            self._metrics[-1]["loss"].block_until_ready()
        self._metrics.append(metrics)

    def collect(self) -> list[Line]:
        fetched, self._metrics = jax.device_get(self._metrics), []
        return [{name: float(value) for name, value in step.items()} for step in fetched]

    def _next_batch(self) -> Batch:
        started = time.perf_counter()
        batch = next(self._batches)
        self.waited += time.perf_counter() - started
        return batch

    def _first_step_fits(self) -> bool:
        feed, on_host = self._trainer.feed, self.state
        try:
            self.state, self._bank = feed.replicate(on_host), feed.placed_bank()
            batches = prefetched(feed.placed_batch, self._steps)
            self._batches = self._prefetching.enter_context(batches)
            self.restart_clock()
            self.take(self._next_batch())
            jax.block_until_ready((self.state, self._metrics))
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            self.close()
            self.state, self._bank, self._metrics = on_host, None, []
            return False
        return True
