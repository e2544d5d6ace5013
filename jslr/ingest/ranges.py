"""The part of a file that a manifest's row names."""

import contextlib
import math
import statistics
from collections.abc import Mapping, Sequence

from jslr.errors import UserError, require
from jslr.ingest.entries import Span

Row = tuple[str, Mapping[str, str]]  # where it stands, and its cells by field
_UNITS = {
    "_seconds": "seconds",
    "_ms": "milliseconds",
    "_frame": "frames, counted from 0, without the last",
}
_MOST_SECONDS, _MOST_FRAMES = 6, 400  # of a usual clip


def spans_of(rows: Sequence[Row]) -> tuple[list[Span], list[str], str]:
    """Each row's span, the fields that gave them, and their unit."""
    for suffix in (*_UNITS, ""):
        fields = [f"start{suffix}", f"end{suffix}"]
        if any(row.get(field) for _, row in rows for field in fields):
            break
    else:
        return [Span()] * len(rows), [], ""
    pairs = []
    for where, row in rows:
        start, end = (_time(row.get(field, ""), where) for field in fields)
        pairs.append((max(start, 0), end if end > 0 else math.inf))
        require(pairs[-1][0] < pairs[-1][1], f"{where}: the range ends before it starts.")
    suffix = suffix or _unit(pairs, any(":" in row.get(x, "") for _, row in rows for x in fields))
    scale = 1000 if suffix == "_ms" else 1
    spans = [Span(start / scale, end / scale, suffix == "_frame") for start, end in pairs]
    return spans, fields, _UNITS[suffix]


def _unit(pairs: list[tuple[float, float]], clock_times: bool) -> str:
    """Of columns named only start and end, from how long a sign takes."""
    lengths = [end - start for start, end in pairs if end < math.inf]
    usual = statistics.median(lengths) if lengths else math.inf
    if clock_times or usual <= _MOST_SECONDS or any(x % 1 > 0 for pair in pairs for x in pair):
        return "_seconds"
    require(
        usual <= _MOST_FRAMES,
        "The unit of the manifest's ranges is not clear. Name it, as in --columns "
        "start_ms=start,end_ms=end; the others are start_frame and start_seconds.",
    )
    return "_frame"


def _time(text: str, where: str) -> float:
    """A number, or hours:minutes:seconds."""
    with contextlib.suppress(ValueError, OverflowError):
        parts = (text or "0").replace(",", ".").split(":")
        time = sum(float(part) * 60**power for power, part in enumerate(reversed(parts)))
        if len(parts) <= 3 and abs(time) < 1e9:
            return time
    raise UserError(
        f"{where}: {text!r} is no frame number or time. --columns start=,end= ignores the range."
    )
