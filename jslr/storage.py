"""Writing files so that a crash leaves either the old version or the new one."""

import contextlib
import json
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import filelock

from jslr.errors import UserError


def is_stream(path: Path) -> bool:
    """A pipe, a device, or a name for an open file such as /dev/stdout."""
    return str(path.parent) in ("/dev", "/dev/fd") or (
        path.exists() and not (path.is_file() or path.is_dir())
    )


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """A failed write names no file, or only a draft."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path`, and its permissions, once it is written whole."""
    if is_stream(path):
        sys.stdout.flush()
        with naming(path), path.open("ab") as stream:
            yield stream
        return
    path = path.resolve()
    draft = path.with_name(f".{uuid.uuid4().hex}.partial")
    with naming(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                if path.exists():
                    with contextlib.suppress(OSError):  # not every file system has permissions
                        shutil.copymode(path, draft)
                        os.chown(draft, -1, path.stat().st_gid)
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
