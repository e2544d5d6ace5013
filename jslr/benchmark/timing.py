"""Rates with their spread. The PyTorch baseline is timed by the same code."""

import resource
import statistics
import sys
import time
from collections.abc import Callable

REPEATS = 3


def rate(
    work: Callable[[], object], finish: Callable[[], object], seconds: float
) -> dict[str, float]:
    """Calls of `work` a second, over three spells; `finish` waits for the device after each."""
    rates = []
    for _ in range(REPEATS):
        started, calls = time.perf_counter(), 0
        while not calls or time.perf_counter() - started < seconds / REPEATS:
            work()
            calls += 1
        finish()
        rates.append(calls / (time.perf_counter() - started))
    return {"median": statistics.median(rates), "min": min(rates), "max": max(rates)}


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def peak_process_bytes() -> int:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024
