"""Importing what an optional extra installs."""

import importlib
from typing import Any

from jslr.errors import UserError


def import_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UserError(
            f"This needs the '{extra}' extra ({error}). "
            f"Install it from a jslr checkout with: pip install '.[{extra}]'"
        ) from error
