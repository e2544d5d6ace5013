"""Writing files so that a crash leaves either the old version or the new one."""

import contextlib
import json
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import filelock

from jslr.errors import UserError


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is written whole."""
    if path.exists() and not path.is_file():  # a pipe or device must not be replaced
        with path.open("wb") as stream:
            yield stream
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def write_json(path: Path, value: Any, indent: int | None = 1) -> None:
    write_text(path, json.dumps(value, indent=indent, ensure_ascii=False) + "\n")


@contextlib.contextmanager
def locked(lock_file: Path, busy_message: str, wait_seconds: float = 0) -> Iterator[None]:
    """An operating-system lock, so a killed process never leaves it held."""
    lock = filelock.FileLock(lock_file, timeout=wait_seconds)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise UserError(busy_message) from None
    try:
        yield
    finally:
        lock.release()
