"""The update rule and its schedule."""

import dataclasses
import math
from typing import Any

import jax
import optax

from jslr.errors import require


@dataclasses.dataclass(frozen=True)
class Optimizer:
    learning_rate: float = 1e-3
    warmup: float = 0.02  # the share of the run over which the rate rises
    weight_decay: float = 0.0
    clip_norm: float = 0.0  # 0 leaves gradients as they are

    def __post_init__(self) -> None:
        require(self.learning_rate > 0, "optimizer.learning_rate must be above 0.")
        require(0 <= self.warmup < 1, "optimizer.warmup must be from 0 to under 1.")

    def rate(self, step: int, steps: int) -> float:
        """Linear warm-up, then cosine decay; `step` counts from 1.

        The step takes this as an argument, so one compilation serves runs of any length.
        """
        rise = min(1.0, step / max(self.warmup * steps, 1))
        return self.learning_rate * rise * (1 + math.cos(math.pi * (step - 1) / steps)) / 2

    def transform(self) -> optax.GradientTransformation:
        """Updates for a learning rate of 1."""
        clip = optax.clip_by_global_norm(self.clip_norm) if self.clip_norm else optax.identity()
        return optax.chain(clip, optax.adamw(1.0, weight_decay=self.weight_decay, mask=_kernels))


def _kernels(params: Any) -> Any:
    return jax.tree.map_with_path(lambda path, _: path[-1].key == "kernel", params)
