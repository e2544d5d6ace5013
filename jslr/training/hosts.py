"""What hosts decide together, and work that one does for all. Only for the main thread."""

from collections.abc import Callable

import jax
import numpy as np
from jax.experimental import multihost_utils

from jslr.errors import require


def is_lead() -> bool:
    return jax.process_index() == 0


def agreed(value: float) -> float:
    """The lead's value, on every host, so that all take the same branch."""
    if jax.process_count() == 1:
        return float(np.float32(value))
    return float(multihost_utils.broadcast_one_to_all(np.float32(value)))


def least(value: float) -> float:
    """Among all hosts, on every host."""
    if jax.process_count() == 1:
        return value
    return float(multihost_utils.process_allgather(np.float32(value)).min())


def most(value: float) -> float:
    return -least(-value)


def on_lead(work: Callable[[], object]) -> None:
    """The other hosts wait for `work`, and stop too if it fails."""
    if not is_lead():
        require(agreed(False), "Process 0 stopped; its output says why.")
        return
    succeeded = False
    try:
        work()
        succeeded = True
    finally:
        agreed(succeeded)
