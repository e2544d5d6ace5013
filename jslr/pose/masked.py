"""Masked operations that are fast on NumPy's arrays and that JAX can trace."""

from typing import Any

import numpy as np

Array = Any


def may_hold(condition: Array) -> bool:
    """Whether it is true anywhere. JAX cannot tell while it traces, so this may only skip work."""
    return not isinstance(condition, np.ndarray) or bool(condition.any())


def assigned(values: Array, index: Any, new: Array) -> Array:
    """`values` with `new` at `index`. A NumPy array is changed in place."""
    if not isinstance(values, np.ndarray):
        return values.at[index].set(new)
    values[index] = new
    return values


def zeroed(values: Array, kept: Array) -> Array:
    """`where(kept, values, 0)` for float32, as a product of bits, which NumPy vectorises."""
    return (values.view(np.int32) * kept).view(np.float32)


def joint_count(seen: Array) -> Array:
    """How many are true along the first axis. Bytes add up fastest, and joints are under 256."""
    return seen.view(np.uint8).sum(0, dtype=np.uint8).astype(int)


def quantile(values: Array, counted: Array, share: float) -> Array:
    """The lower quantile of each clip's counted values, of (any, clips, frames); 0 without any."""
    xp, count = values.__array_namespace__(), joint_count(counted).sum(-1)
    rows = xp.where(counted, values, np.inf).swapaxes(0, 1).reshape(len(count), -1)
    place = xp.maximum(count - 1, 0) * round(100 * share) // 100
    return xp.where(count > 0, xp.sort(rows)[np.arange(len(count)), place], 0)
