"""The version of each stored format, and the migrations from every released version."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jslr.errors import explained, require

Stored = dict[str, Any]
VERSIONS = {"dataset": 1, "run": 2, "dictionary": 2, "model": 1}

# What a model field meant when a run of format 1 did not name it.
_VIDEO = {"width": 64, "embedding": 128, "centre": False}
_MODEL_FIELDS_1 = {
    "stgcn": {"widths": [64, 128, 256], "temporal_blocks": 3, "embedding": 768, "local_gain": 1.0},
    "fast": {"hand_width": 128, "width": 192, "blocks": 3, "expansion": 2, "embedding": 256}
    | {"dropout": 0.0, "drop_path": 0.0, "members": 1, "lift": 2, "pooling": "attention"}
    | {"symmetric": False, "positions": False, "contacts": False},
    "slowfast": _VIDEO | {"depths": [3, 4, 6, 3], "alpha": 8, "beta": 0.125},
    "i3d": _VIDEO | {"depths": [2, 5, 2], "factorised": False},
    "s3d": _VIDEO | {"depths": [2, 5, 2], "factorised": True},
    "r2plus1d": _VIDEO | {"depths": [2, 2, 2, 2], "full_stages": 0},
    "r3plus2plus1d": _VIDEO | {"depths": [2, 2, 2, 2], "full_stages": 2},
}


def _run_2(run: Stored) -> None:
    config, dataset = run["config"], run.pop("dataset")
    config["model"] = _MODEL_FIELDS_1.get(config["model"]["name"], {}) | config["model"]
    config["compute"]["kernels"] = "auto"
    config["data"] |= {"weight": 1.0, "parts": [], "more": []}
    config["objective"]["leave_one_out"] = False
    run["revision"] = 1
    run["origin"], run["datasets"] = dataset.pop("origin"), [dataset]


def _dictionary_2(dictionary: Stored) -> None:
    dictionary["counts"] = np.ones(len(dictionary["labels"]), int)
    dictionary["still"] = np.ones(len(dictionary["labels"]), bool)  # which rules no sign out
    dictionary |= {"clips": np.zeros(0, np.uint8), "clip_sizes": np.zeros(0, int)}
    dictionary["clip_recordings"] = np.zeros(0, str)


# Each changes, in place, what was stored in this version into the next.
_MIGRATIONS: dict[tuple[str, int], Callable[[Stored], None]] = {
    ("run", 1): _run_2,
    ("dictionary", 1): _dictionary_2,
}


def header(kind: str) -> Stored:
    return {"format_version": VERSIONS[kind]}


def migrated(kind: str, stored: Any, path: Path) -> Stored:
    """What was read from `path`, in today's format. The file stays as it is."""
    found: Any = stored.get("format_version") if isinstance(stored, Mapping) else None
    require(type(found) is int and found > 0, f"{path} is damaged: it names no format version.")
    require(
        found <= VERSIONS[kind],
        f"{path} has format version {found}, and this jslr reads up to version {VERSIONS[kind]}. "
        "Upgrade jslr.",
    )
    for version in range(found, VERSIONS[kind]):
        _MIGRATIONS[kind, version](stored)
    return stored | header(kind)


def read_json(kind: str, path: Path) -> Stored:
    with explained(f"{path} is damaged"):
        return migrated(kind, json.loads(path.read_bytes()), path)
