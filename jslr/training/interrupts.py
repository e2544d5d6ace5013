"""Turning Ctrl-C and a scheduler's SIGTERM into a request to stop after the current step."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator

import jax

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextlib.contextmanager
def stop_requests() -> Iterator[threading.Event]:
    requested = threading.Event()
    # Several hosts would not agree on the step, so they stop at once.
    if jax.process_count() > 1 or threading.current_thread() is not threading.main_thread():
        yield requested
        return

    def request(*_: object) -> None:
        requested.set()
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        os.write(2, b"\nSaving after this step. Press Ctrl-C again to stop at once.\n")

    previous = {number: signal.signal(number, request) for number in _SIGNALS}
    try:
        yield requested
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
