"""Compiled programs kept under a name, beside those that JAX keeps.

JAX finds its own only after importing Flax and tracing the encoder, which would be half of the
time to predict a clip.
"""

import contextlib
import functools
import importlib.metadata
import os
import pickle
import platform
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import serialize_executable

import jslr
from jslr import storage
from jslr.data.records import digest


def remembered(name: str, device: Any, compile_as: Callable[[str], Any]) -> Any:
    """Only where JAX's compilation cache is on. Like that cache, the folder holds machine code.

    `compile_as` takes the name to give the compiled function.
    """
    settings = jax.config.values
    folder = settings["jax_compilation_cache_dir"]
    if not (folder and settings["jax_enable_compilation_cache"]) or "://" in folder:
        return compile_as("embed")
    machine = (
        platform.node(),
        np.show_config("dicts")["SIMD Extensions"],
        device,
        device.device_kind,
    )
    key = repr((name, code_version(), machine, sorted(settings.items()), os.getenv("XLA_FLAGS")))
    path = Path(folder) / f"jslr-{digest(key.encode())}"
    with contextlib.suppress(OSError, jax.errors.JaxRuntimeError):
        checksum, _, content = path.read_bytes().partition(b" ")
        if checksum == digest(content).encode():
            code, inputs, outputs = pickle.loads(content)
            return serialize_executable.deserialize_and_load(
                code, inputs, outputs, device.client, [device]
            )
    # A program from JAX's cache would serialize without its code, so a new name keeps that out.
    compiled = compile_as(f"embed_{uuid.uuid4().hex}")
    with contextlib.suppress(OSError, ValueError, NotImplementedError, jax.errors.JaxRuntimeError):
        content = pickle.dumps(serialize_executable.serialize(compiled))
        with storage.replacing(path) as file:
            file.write(b" ".join([digest(content).encode(), content]))
    return compiled


@functools.cache
def code_version() -> str:
    """Changes with JAX, with Flax and with any edit of jslr's source."""
    sources = (path.read_bytes() for path in sorted(Path(jslr.__file__).parent.rglob("*.py")))
    return digest(*sources, *(importlib.metadata.version(n).encode() for n in ("jaxlib", "flax")))
