"""Importing what an optional extra installs."""

import importlib
import re
from typing import Any

from jslr.errors import UserError


def import_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        if library := re.search(r"(\S+\.so[.\d]*): cannot open shared object", str(error)):
            raise UserError(
                f"{module} is installed, but the system lacks the library {library[1]}. "
                "Install it with the system's package manager."
            ) from error
        raise UserError(
            f"This needs the '{extra}' extra ({error}). "
            f"Install it from a jslr checkout with: pip install '.[{extra}]'"
        ) from error
