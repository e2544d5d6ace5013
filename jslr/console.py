"""Notes and progress bars. Both go to stderr, which leaves stdout to results."""

import contextlib
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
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
    """A bar that shows only for long work, and only in a terminal or a notebook."""
    hidden = options.pop("disable", False) or not shows_bars()
    options = {"delay": 1, "leave": False, "mininterval": 0.2, "disable": hidden, **options}
    return tqdm(items, description, unit=f" {unit}", dynamic_ncols=True, **options)


def shows_bars() -> bool:
    return sys.stderr.isatty() or "ipykernel" in sys.modules


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} seconds"


def markdown_table(rows: Sequence[Sequence[object]]) -> str:
    """The first row is the header. Columns line up, so that it reads in a terminal too."""
    cells = [[str(cell).replace("|", "\\|").replace("<", "&lt;") for cell in row] for row in rows]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    lines = cells[0], ["-" * width for width in widths], *cells[1:]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
