"""The update rule and its schedule."""

import dataclasses
import functools
import math
from typing import Any

import jax
import optax

from jslr.errors import require


@dataclasses.dataclass(frozen=True)
class Optimizer:
    name: str = "adam"
    learning_rate: float = 1e-3
    warmup: float = 0.02  # the share of the run over which the rate rises
    weight_decay: float = 0.0
    clip_norm: float = 0.0  # 0 leaves gradients as they are

    def __post_init__(self) -> None:
        require(self.name in ("adam", "muon"), "optimizer.name must be adam or muon.")
        require(self.learning_rate > 0, "optimizer.learning_rate must be above 0.")
        require(0 <= self.warmup < 1, "optimizer.warmup must be from 0 to under 1.")

    def rate(self, step: int, steps: int) -> float:
        """Linear warm-up, then cosine decay; `step` counts from 1.

        The step takes this as an argument, so one compilation serves runs of any length.
        """
        rise = min(1.0, step / max(self.warmup * steps, 1))
        return self.learning_rate * rise * (1 + math.cos(math.pi * (step - 1) / steps)) / 2

    def transform(self, stacked: bool = False) -> optax.GradientTransformation:
        """Updates for a learning rate of 1. `stacked` kernels have a leading axis of members."""
        clip = optax.clip_by_global_norm(self.clip_norm) if self.clip_norm else optax.identity()
        if self.name == "adam":
            return optax.chain(
                clip, optax.adamw(1.0, weight_decay=self.weight_decay, mask=_kernels)
            )
        # Scaled to Adam's update size, so that one rate serves the kernels and the rest.
        muon = optax.contrib.muon(
            1.0,
            weight_decay=self.weight_decay,
            consistent_rms=0.2,
            muon_weight_dimension_numbers=functools.partial(_matrix_axes, stacked),
        )
        return optax.chain(clip, muon)


def _kernels(params: Any) -> Any:
    return jax.tree.map_with_path(lambda path, _: path[-1].key == "kernel", params)


def _matrix_axes(stacked: bool, params: Any) -> Any:
    def axes(is_kernel: bool, leaf: Any) -> Any:
        inputs = tuple(range(stacked and leaf.ndim > 2, leaf.ndim - 1))
        return optax.contrib.MuonDimensionNumbers(inputs, leaf.ndim - 1) if is_kernel else None

    return jax.tree.map(axes, _kernels(params), params)
