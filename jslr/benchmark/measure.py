"""`jslr benchmark`: the training step, the loader and embedding, for one config."""

import dataclasses
import itertools
import platform
import re
import tempfile
from pathlib import Path
from typing import Any

import jax
import numpy as np
import psutil
from jax.experimental.compilation_cache import compilation_cache
from ml_collections import ConfigDict

from jslr import console, runtime
from jslr.benchmark import flops
from jslr.benchmark.clips import random_split
from jslr.benchmark.timing import peak_process_bytes, rate, seconds_of
from jslr.data.batch import PADDING
from jslr.data.loader import prefetched
from jslr.data.packing import ClipSource
from jslr.evaluation.embedder import Embedder
from jslr.training.stepper import Stepper
from jslr.training.trainer import Trainer

Figures = dict[str, Any]
_ENDLESS = range(1, 10**9)
_PASSES = 3  # the backward pass costs two forward ones


def measure(config: ConfigDict, seconds: float, profile: Path | None = None) -> Figures:
    """Each rate is measured for about `seconds`, and over at least three steps."""
    with tempfile.TemporaryDirectory() as scratch:
        trainer = Trainer(config, random_split(config, Path(scratch) / "data"))
        compute = trainer.learner.encoder.compute
        figures = {
            "device": f"{jax.device_count()} x {_device_name()}",
            "versions": {"python": platform.python_version(), "jax": jax.__version__},
            "episode": dataclasses.asdict(trainer.sampler.size),
            "dtype": np.dtype(compute.dtype).name,
            "conv_form": compute.conv_form,
            "chunks": trainer.partition.chunks,
        }
        console.note("Compiling")
        figures |= _compilation(trainer, f"{scratch}/cache")
        console.note("Timing steps")
        figures |= _training(trainer, seconds, profile)
        figures |= _efficiency(trainer, figures["end_to_end"]["median"])
        console.note("Timing the loader and embedding")
        with prefetched(trainer.episode, _ENDLESS) as episodes:
            figures["loader_alone"] = rate(lambda: next(episodes), lambda: None, seconds / 3)
        return figures | _embedding(trainer, config, seconds / 3)


def _device_name() -> str:
    if jax.default_backend() != "cpu":
        return jax.devices()[0].device_kind
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{model[1] if model else platform.machine()} ({psutil.cpu_count()} cores)"


def _compilation(trainer: Trainer, cache: str) -> Figures:
    arguments = trainer.abstract_state, trainer.episode(1), trainer.rates(1)
    # Only now, since planning the chunks may have compiled the step.
    jax.config.update("jax_compilation_cache_dir", cache)
    runtime.enable_compilation_cache()
    compilation_cache.reset_cache()
    figures = {}
    for name in ("compile_cold_seconds", "compile_cached_seconds"):
        jax.clear_caches()
        figures[name] = seconds_of(lambda: trainer.step.lower(*arguments).compile())
    return figures


def _training(trainer: Trainer, seconds: float, profile: Path | None) -> Figures:
    with prefetched(trainer.episode, _ENDLESS) as episodes:
        stepper = Stepper(trainer, trainer.initial_state(), episodes)
        stepper.advance(1)
        stepper.collect()
        stepper.waited = 0.0
        figures: Figures = {}
        elapsed = seconds_of(
            lambda: figures.update(
                end_to_end=rate(lambda: stepper.advance(1), stepper.collect, seconds)
            )
        )
        figures["loader_wait"] = stepper.waited / elapsed
        if profile:
            with jax.profiler.trace(profile):
                for step in range(3):
                    stepper.advance(step + 1)
                stepper.collect()

    compiled = trainer.step.lower(stepper.state, trainer.episode(1), trainer.rates(1)).compile()
    resident = jax.device_put(trainer.episode(1), compiled.input_shardings[0][1])
    stepper = Stepper(trainer, stepper.state, itertools.repeat(resident))
    stepper.advance(1)  # placed input is traced again
    stepper.collect()
    figures["device_only"] = rate(lambda: stepper.advance(1), stepper.collect, seconds)
    stats = jax.local_devices()[0].memory_stats()
    return figures | {"peak_bytes": stats["peak_bytes_in_use"] if stats else peak_process_bytes()}


def _efficiency(trainer: Trainer, episodes_per_second: float) -> Figures:
    """Padding and recomputation are not useful work."""
    encoder, batches = (
        trainer.learner.encoder,
        [trainer.loader.episode(at).clips for at in range(8)],
    )
    frames = float(np.mean([(batch.ids != PADDING).sum() for batch in batches]))
    per_episode = _PASSES * flops.forward_flops_per_frame(encoder, batches[0]) * frames
    peak = flops.matmul_flops(encoder.compute.dtype) * jax.device_count()
    return {
        "frames_per_episode": frames,
        "flops_per_episode": per_episode,
        "matmul_flops": peak,
        "useful_share": per_episode * episodes_per_second / peak,
    }


@dataclasses.dataclass
class _FirstClips:
    source: ClipSource
    count: int

    def __post_init__(self) -> None:
        self.lengths, self.gather = self.source.lengths[: self.count], self.source.gather


def _embedding(trainer: Trainer, config: ConfigDict, seconds: float) -> Figures:
    state = trainer.initial_state()
    variables = jax.device_put(
        {"params": state.params["encoder"], "batch_stats": state.batch_stats}
    )
    embedder = Embedder(trainer.learner.encoder, trainer.input.sampling, config.episode.group_size)

    def clips_per_second(count: int) -> float:
        source = _FirstClips(trainer.loader.source, count)
        embedder(variables, source)
        calls = rate(lambda: embedder(variables, source), lambda: None, seconds)
        return calls["median"] * len(source.lengths)

    many = config.episode.group_size * (4 if jax.default_backend() == "cpu" else 64)
    return {"embedded_per_second": clips_per_second(many), "clip_seconds": 1 / clips_per_second(1)}
