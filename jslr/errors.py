"""Errors that the user can fix. The commands print them without a traceback."""

import contextlib
import errno
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeVar

T = TypeVar("T")
_NO_ROOM = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]


class UserError(Exception):
    """Bad input or settings; the message names the cause."""


class ClipError(UserError):
    """One clip cannot be used. Work on a collection lists it and carries on."""

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(message.splitlines()))  # it may quote a damaged file


def require(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)


def choose(options: Mapping[str, T], name: str, setting: str) -> T:
    require(name in options, f"{setting} is {name!r}; choose one of {', '.join(options)}.")
    return options[name]


@contextlib.contextmanager
def explained(what: str, kind: type[UserError] = UserError) -> Iterator[None]:
    """For libraries that report a damaged file or a failed write under many types of error."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        if isinstance(error, MemoryError):
            raise kind(f"{what}: it needs more memory than there is") from error
        lines = str(error).split(" [source locations")[0].strip().splitlines()
        cause = lines[0][:200] if lines else type(error).__name__
        cause = next((text for text in _NO_ROOM if text in str(error)), cause)
        cause = f"{cause} is missing" if isinstance(error, KeyError) else cause
        raise kind(f"{what}: {cause}") from error


def some(names: Sequence[object], most: int = 5) -> str:
    """The first few, and how many more there are."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + more
