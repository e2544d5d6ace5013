"""Feeds damaged files to jslr's readers, under a memory cap. Only one-line messages pass.

Samples are pose files, manifests (.csv), dictionaries and model files that are whole.
"""

import argparse
import collections
import io
import json
import random
import resource
import tempfile
import time
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

import jslr
from jslr.ingest.poses.files import read_pose
from jslr.ingest.sources import list_clips
from jslr.recognition import model_file
from jslr.recognition.dictionary import Dictionary

ODD_VALUES = None, -1, 0, 10**12, 1e308, "", "x\ny", [], [[]], {}, True
ODD_BYTES = b"\0", b"\xff" * 4, b'"', b"\n", b",", b"9" * 12, b"-1", b"nan", b"[", b"../"


def changed_bytes(content: bytes, rng: random.Random) -> bytes:
    changed = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 8])):
        at = rng.randrange(min(len(changed), rng.choice([200, 10**9])) + 1)
        size = rng.choice([0, 1, 1, 4, 10**9])
        changed[at : at + size] = rng.choice([*ODD_BYTES, rng.randbytes(min(size, 4))])
    return bytes(changed)


def changed_value(value: Any, rng: random.Random) -> Any:
    """One thing deep inside is replaced or removed, so that the file's outer form stays sound."""
    if isinstance(value, np.ndarray):
        if value.ndim == 0 and value.dtype.kind == "U" and value.item().startswith("{"):
            return np.array(json.dumps(changed_value(json.loads(value.item()), rng)))
        forms = [value.T, value[None], value.ravel()[:1], np.zeros_like(value), value.ravel()[:0]]
        return rng.choice([*forms, np.full(value.shape, np.nan), np.array("x"), np.array(-1)])
    if not (isinstance(value, dict | list) and value) or rng.random() < 0.05:
        return rng.choice(ODD_VALUES)
    copy, key = (
        value.copy(),
        rng.choice(list(value if isinstance(value, dict) else range(len(value)))),
    )
    copy[key] = changed_value(value[key], rng)
    if rng.random() < 0.1:
        del copy[key]
    return copy


def damaged(sample: Path, rng: random.Random) -> bytes:
    if rng.random() < 0.4:
        return changed_bytes(sample.read_bytes(), rng)
    if sample.suffix == ".jslr":
        tensors = safetensors.numpy.load_file(sample)
        described = changed_value(json.loads(tensors["description"].tobytes()), rng)
        tensors["description"] = np.frombuffer(json.dumps(described).encode(), np.uint8)
        return safetensors.numpy.save(tensors, {"jslr_sha256": model_file.checksum(tensors)})
    if sample.suffix == ".json":
        return json.dumps(changed_value(json.loads(sample.read_bytes()), rng)).encode()
    if zipfile.is_zipfile(sample) and isinstance(
        arrays := changed_value({**np.load(sample)}, rng), dict
    ):
        np.savez(content := io.BytesIO(), **arrays)
        return content.getvalue()
    return changed_bytes(sample.read_bytes(), rng)


def main() -> None:
    readers: dict[str, Callable[[Path], object]] = {
        "pose": read_pose,
        "manifest": list_clips,
        "dictionary": lambda path: (held := Dictionary.load(path), held.signs, held.listed()),
        "model": lambda path: jslr.load(path).dictionary().signs,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reader", choices=readers)
    parser.add_argument("samples", type=Path, nargs="+")
    parser.add_argument("--seconds", type=float, default=180)
    parser.add_argument("--gigabytes", type=int, default=3)
    args = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_DATA, (args.gigabytes * 10**9,) * 2)
    warnings.simplefilter("ignore")
    rng, outcomes = random.Random(0), collections.Counter[str]()
    deadline = time.monotonic() + args.seconds
    with tempfile.TemporaryDirectory() as scratch:
        while time.monotonic() < deadline:
            sample = rng.choice(args.samples)
            (path := Path(scratch) / sample.name).write_bytes(damaged(sample, rng))
            try:
                readers[args.reader](path)
                outcomes["read"] += 1
            except jslr.UserError as error:
                is_plain = "\n" not in str(error) and not isinstance(error.__cause__, MemoryError)
                outcomes["refused" if is_plain else f"FAULT {sample.name}: {error!r:.120}"] += 1
            except Exception as error:
                outcomes[f"FAULT {sample.name}: {error!r:.120}"] += 1
    for outcome, count in outcomes.most_common(20):
        print(f"{count:7}  {outcome}")
    raise SystemExit(any(outcome.startswith("FAULT") for outcome in outcomes))


if __name__ == "__main__":
    main()
