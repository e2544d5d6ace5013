"""Loading a config from a file or a preset's name, and overriding its keys."""

import ast
import difflib
import functools
import math
import operator
import os
import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from jslr.errors import UserError, require

# A wheel carries configs/ inside the package; a checkout has it beside the package.
_PACKAGE = Path(__file__).parent
PRESETS = _PACKAGE / "presets" if (_PACKAGE / "presets").is_dir() else _PACKAGE.parent / "configs"


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.py"))


def preset(name: str) -> ConfigDict:
    """A fresh copy of a shipped config, for a variant to change."""
    require(
        name in preset_names(),
        f"There is no config file or preset {name!r}. Presets: {', '.join(preset_names())}.",
    )
    return _run_file(PRESETS / f"{name}.py")


def load_config(name: str | Path, overrides: Mapping[str, Any] | None = None) -> ConfigDict:
    """`overrides` maps dotted keys to values, or to their spelling on a command line."""
    config = _run_file(Path(name)) if Path(name).is_file() else preset(str(name))
    return overridden(config, overrides or {})


def overridden(config: ConfigDict, overrides: Mapping[str, Any]) -> ConfigDict:
    for key, value in overrides.items():
        _override(config, key, value)
    return config


def replace_sections(config: ConfigDict, **sections: Mapping[str, Any] | None) -> None:
    """Swaps whole sections, as another model needs; None removes one."""
    with config.unlocked():
        for name, section in sections.items():
            if name in config:
                del config[name]
            if section is not None:
                config[name] = dict(section)


def flatten(config: Mapping[str, Any], mark: str = ".", prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, Mapping | ConfigDict):
            flat |= flatten(value, mark, prefix + key + mark)
        else:
            flat[prefix + key] = value
    return flat


def from_json(stored: Mapping[str, Any]) -> ConfigDict:
    def restore(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: restore(item) for key, item in value.items()}
        return tuple(map(restore, value)) if isinstance(value, list) else value

    return ConfigDict(restore(stored)).lock()


def _run_file(path: Path) -> ConfigDict:
    try:
        return runpy.run_path(str(path))["get_config"]().lock()
    except Exception as error:  # the file is the user's code, so any error is theirs to fix
        raise UserError(
            f"{path} must define get_config(), returning a ConfigDict, but gave "
            f"{type(error).__name__}: {' '.join(str(error).split())}"
        ) from error


def _override(config: ConfigDict, key: str, value: Any) -> None:
    current = flatten(config)
    if key not in current:
        close = difflib.get_close_matches(key, current, n=1)
        hint = f"Did you mean {close[0]}?" if close else f"Its keys: {', '.join(current)}."
        raise UserError(f"The config has no key {key!r}. {hint}")
    kind = type(current[key])
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    value = tuple(value) if isinstance(value, list) else value
    *sections, name = key.split(".")
    section = functools.reduce(operator.getitem, sections, config)
    try:
        section[name] = _parse(value, current[key]) if isinstance(value, str) else value
    except (ValueError, SyntaxError, TypeError, KeyError):
        raise UserError(
            f"{key} takes a value like {current[key]!r} ({kind.__name__}), not {value!r}."
        ) from None


def _parse(text: str, current: Any) -> Any:
    kind = type(current)
    if kind is bool:
        return {"true": True, "1": True, "false": False, "0": False}[text.lower()]
    if kind is tuple:
        if not text.startswith(tuple("([{'\"")) and not any(
            type(x) in (int, float) for x in current
        ):
            return tuple(filter(None, text.split(",")))  # words or paths need no quotes
        value = ast.literal_eval(text)
        return tuple(value) if isinstance(value, tuple | list) else (value,)
    value = kind(text)
    if kind is float and not math.isfinite(value):
        raise ValueError(text)
    return value
