"""Classes of the user's own, which a config names as `module:Class`."""

import dataclasses
import importlib
import importlib.util
import itertools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from jslr.errors import UserError, explained, require


def is_own(name: str) -> bool:
    return ":" in name


def import_class(name: str, setting: str, kind: str, is_kind: Callable[[type], bool]) -> type:
    """Nothing is called: `is_kind` sees the class first, and `kind` says in words what it wants."""
    module, _, attribute = name.partition(":")
    require(
        all(map(str.isidentifier, (*module.split("."), attribute))) and ".__main__" not in module,
        f"{setting} is {name!r}; write a class as module:Class, with no path and no .py.",
    )
    with explained(f"{setting} is {name!r}, and importing {module} failed"):
        if module != "__main__":  # a notebook or a script, which is imported already
            for package in itertools.accumulate(module.split("."), "{}.{}".format):
                _check_place(package, f"{setting} is {name!r}")
        found = getattr(importlib.import_module(module), attribute, None)
    require(
        found is not None,
        f"{setting} is {name!r}, but {module} has no {attribute}. "
        "The commands find a class only in a module that they can import.",
    )
    if not (isinstance(found, type) and is_kind(found)):
        raise UserError(f"{setting} is {name!r}, which is not {kind}.")
    return found


def _check_place(module: str, context: str) -> None:
    """Run folders pass between people, so one must never supply code."""
    spec = importlib.util.find_spec(module)
    if spec is None:
        raise UserError(
            f"{context}, but Python finds no module {module}. "
            "Install it, or add its folder to PYTHONPATH."
        )
    for folder in Path(spec.origin).resolve().parents if spec.has_location and spec.origin else ():
        require(
            not ((folder / "run.json").is_file() and (folder / "checkpoints").is_dir()),
            f"{context}, but {spec.origin} lies in the run folder {folder}, from which jslr "
            "imports no code. If you trust it, move it elsewhere.",
        )


def instance(kind: type, section: str, given: Mapping[str, Any], offered: Mapping[str, Any]) -> Any:
    """With the `given` keys of a config's section, and those `offered` that are its fields."""
    fields = {field.name for field in dataclasses.fields(kind)}
    unknown = sorted(given.keys() - fields)
    require(
        not unknown,
        f"{kind.__name__} has no field {', '.join(unknown)}, which the config's {section} section "
        f"sets. Swap the whole section in a config file: replace_sections(config, {section}=...).",
    )
    with explained(f"{kind.__name__} cannot be made from the config's {section} section"):
        return kind(**{name: offered[name] for name in fields & offered.keys()} | dict(given))
