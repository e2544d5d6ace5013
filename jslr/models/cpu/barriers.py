"""Where XLA must stop fusing."""

from typing import TypeVar

import jax

from jslr.runtime import traced_platform

T = TypeVar("T")


def stored(values: T) -> T:
    """In a program for a CPU target, makes XLA store these values and their gradients.

    It would otherwise fuse a costly sum into each of its readers, and compute it for each.
    """
    return jax.lax.optimization_barrier(values) if traced_platform.value == "cpu" else values
