"""`jslr benchmark`: the training step, the loader and embedding, for one config."""

import contextlib
import dataclasses
import platform
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental.compilation_cache import compilation_cache
from ml_collections import ConfigDict

from jslr import console, runtime
from jslr.benchmark import flops
from jslr.benchmark.clips import random_split
from jslr.benchmark.timing import peak_process_bytes, rate, seconds_of
from jslr.cores import usable_cores
from jslr.data.batch import PADDING
from jslr.data.loader import prefetched
from jslr.data.packing import ClipSource
from jslr.recognition.embedder import Embedder
from jslr.target import Target
from jslr.training.recipe import Recipe
from jslr.training.step import State
from jslr.training.stepper import Stepper
from jslr.training.trainer import Trainer

Figures = dict[str, Any]
_ENDLESS = range(1, 10**9)
_PASSES = 3  # the backward pass costs two forward ones


def measure(config: ConfigDict, seconds: float, profile: Path | None = None) -> Figures:
    """Each rate is measured for about `seconds`, and over at least three steps."""
    with tempfile.TemporaryDirectory() as scratch:
        target = Target.present()
        recipe = Recipe(config, [random_split(config, Path(scratch) / "data")], target)
        loader, compute = recipe.open_loader(), recipe.learner.encoder.compute
        state = recipe.initial_state(loader)
        with _empty_cache(f"{scratch}/cache"):
            trainer = Trainer(recipe, loader)
            jax.clear_caches()
            cached_seconds = seconds_of(lambda: trainer.lower(trainer.plan).compile())
        console.note("Timing steps")
        figures = _training(trainer, state, seconds, profile)
        figures |= {
            "device": f"{len(target.devices)} x {_device_name(target)}",
            "versions": {"python": platform.python_version(), "jax": jax.__version__},
            "episode": dataclasses.asdict(recipe.sampler.size),
            "dtype": np.dtype(compute.dtype).name,
            "conv_form": compute.conv_form,
            "kernels": sorted(trainer.kernels),
            **dataclasses.asdict(trainer.plan),
            "compile_cold_seconds": trainer.compile_seconds,
            "compile_cached_seconds": cached_seconds,
        }
        figures |= _efficiency(trainer, figures["end_to_end"]["median"])
        console.note("Timing the loader and embedding")
        with prefetched(trainer.feed.host_batch, _ENDLESS) as batches:
            figures["loader_alone"] = rate(lambda: next(batches), lambda: None, seconds / 3)
        return figures | _embedding(trainer, state, seconds / 3)


def _device_name(target: Target) -> str:
    if not target.is_cpu:
        return target.kind
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{model[1] if model else platform.machine()} ({usable_cores()} cores)"


@contextlib.contextmanager
def _empty_cache(folder: str) -> Iterator[None]:
    def use(cache: str | None) -> None:
        jax.config.update("jax_compilation_cache_dir", cache)
        runtime.enable_compilation_cache()
        compilation_cache.reset_cache()

    usual = jax.config.values["jax_compilation_cache_dir"]
    use(folder)
    try:
        yield
    finally:
        use(usual)


def _training(trainer: Trainer, state: State, seconds: float, profile: Path | None) -> Figures:
    with contextlib.closing(Stepper(trainer, state, _ENDLESS)) as stepper:
        stepper.advance()
        stepper.collect()
        stepper.restart_clock()
        figures: Figures = {"end_to_end": rate(stepper.advance, stepper.collect, seconds)}
        figures["loader_wait"] = stepper.waited / stepper.seconds
        if profile:
            with jax.profiler.trace(profile):
                for _ in range(3):
                    stepper.advance()
                stepper.collect()
    resident = trainer.feed.placed_batch(1)
    figures["device_only"] = rate(lambda: stepper.take(resident), stepper.collect, seconds)
    stats = trainer.target.local_devices[0].memory_stats()
    return figures | {"peak_bytes": stats["peak_bytes_in_use"] if stats else peak_process_bytes()}


def _efficiency(trainer: Trainer, episodes_per_second: float) -> Figures:
    """Padding and recomputation are not useful work."""
    encoder, target = trainer.recipe.learner.encoder, trainer.target
    batches = [trainer.loader.episode(at).clips for at in range(8)]
    frames = float(np.mean([(batch.ids != PADDING).sum() for batch in batches]))
    per_episode = _PASSES * flops.forward_flops_per_frame(encoder, batches[0]) * frames
    peak = flops.matmul_flops(encoder.compute.dtype, target) * len(target.devices)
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


def _embedding(trainer: Trainer, state: State, seconds: float) -> Figures:
    recipe, group_size = trainer.recipe, trainer.recipe.config.episode.group_size
    variables = jax.device_put(
        {"params": state.params["encoder"], "batch_stats": state.batch_stats}
    )
    learner = recipe.learner
    embedder = Embedder(
        learner.encoder.apply, learner.dtype, recipe.input.sampling, group_size, recipe.target
    )

    def clips_per_second(count: int) -> float:
        source = _FirstClips(trainer.loader.source, count)
        embedder(variables, source)
        calls = rate(lambda: embedder(variables, source), lambda: None, seconds)
        return calls["median"] * len(source.lengths)

    many = group_size * (4 if recipe.target.is_cpu else 64)
    return {"embedded_per_second": clips_per_second(many), "clip_seconds": 1 / clips_per_second(1)}
