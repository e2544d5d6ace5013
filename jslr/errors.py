"""Errors that the user can fix. The commands print them without a traceback."""

from collections.abc import Mapping
from typing import TypeVar

T = TypeVar("T")


class UserError(Exception):
    """Bad input or settings; the message names the cause."""


class ClipError(UserError):
    """One clip cannot be used. Work on a collection lists it and carries on."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)


def choose(options: Mapping[str, T], name: str, setting: str) -> T:
    require(name in options, f"{setting} is {name!r}; choose one of {', '.join(options)}.")
    return options[name]
