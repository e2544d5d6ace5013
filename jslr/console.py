"""Notes and progress bars. Both go to stderr, which leaves stdout to results."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def note(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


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
