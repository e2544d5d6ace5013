"""Notes and progress bars. Both go to stderr, which leaves stdout to results."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from typing import Any

from tqdm import tqdm

_PATIENCE_SECONDS = 5.0


def note(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


@contextlib.contextmanager
def compiling(what: str) -> Iterator[None]:
    """Says what is going on, but only once the wait is long enough to look like a hang."""
    started, announced = time.perf_counter(), threading.Event()

    def announce() -> None:
        announced.set()
        note(f"Compiling {what}. This can take a few minutes the first time.")

    timer = threading.Timer(_PATIENCE_SECONDS, announce)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
    if announced.is_set():
        note(f"Compiled in {duration(time.perf_counter() - started)}.")


def progress(items: Iterable[Any] | None, description: str, unit: str, **options: Any) -> tqdm:
    """A bar that stays hidden for short work and updates seldom in a log file."""
    seconds = 0.2 if sys.stderr.isatty() else 15
    options = {"delay": 1, "leave": False, "mininterval": seconds, **options}
    return tqdm(items, description, unit=f" {unit}", dynamic_ncols=True, **options)


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} seconds"
