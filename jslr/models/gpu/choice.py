"""Whether training uses the kernels: by the config, the card, and a trial on it."""

import hashlib
import importlib.metadata
import itertools
import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import jax.numpy as jnp
import platformdirs
from flax import linen as nn

from jslr import console, storage
from jslr.errors import require
from jslr.models.graph import fits_kernels
from jslr.models.stgcn import STGCN
from jslr.target import Target

SETTINGS = ("auto", "fused", "plain")
TOLERANCE = 0.01  # of a relative error; rounding to bfloat16 gives about 0.003
TRIAL_SECONDS = 180
_TRIAL = [sys.executable, "-m", "jslr.models.gpu.trial"]
_CAPABILITY, _FIRST_JAX = "9.0", (0, 11)


class Choice(NamedTuple):
    fused: bool
    reason: str = ""  # empty where there is nothing to choose

    def __str__(self) -> str:
        form = "fused kernels" if self.fused else "plain XLA"
        return f"The graph units run as {form}: {self.reason}."


def check_setting(setting: str, encoder: nn.Module, target: Target) -> None:
    require(setting in SETTINGS, f"compute.kernels must be one of {', '.join(SETTINGS)}.")
    if setting == "fused":
        obstacle = _obstacle(encoder, target)
        require(not obstacle, f"compute.kernels is fused, but {obstacle}. Set it to auto.")


def choose(setting: str, encoder: nn.Module, target: Target) -> Choice:
    """This host's choice."""
    if target.is_cpu or not isinstance(encoder, STGCN):
        return Choice(False)
    if setting != "auto":
        return Choice(setting == "fused", f"compute.kernels is {setting}")
    if obstacle := _obstacle(encoder, target):
        return Choice(False, obstacle)
    if target.absent:
        return Choice(True, "the card is taken to pass their trial")
    return verdict(_remembered_trial(_shapes(encoder), target))


def verdict(result: dict[str, Any]) -> Choice:
    if "failure" in result:
        return Choice(False, f"the kernels' trial {result['failure']}")
    if not result["error"] <= TOLERANCE:  # or it is NaN
        return Choice(False, f"the kernels' results are off by {result['error']:.1%}")
    gain = result["plain_seconds"] / result["fused_seconds"]
    return Choice(gain > 1, f"in a trial on this card, the kernels were {gain:.1f}x as fast")


def _shapes(encoder: STGCN) -> list[tuple[int, int, int]]:
    """Units to try, as (joints, in, out): each pair of widths once, with the parts in turn."""
    widths = list(zip((encoder.widths[0], *encoder.widths), encoder.widths, strict=False))
    widths += [(encoder.widths[-1],) * 2] * encoder.temporal_blocks
    joints = sorted({len(part.joints) for part in encoder.layout.parts}, reverse=True)
    units = zip(itertools.cycle(joints), sorted(set(widths), reverse=True))
    return [(count, *pair) for count, pair in units if fits_kernels(count, *pair)]


def _obstacle(encoder: nn.Module, target: Target) -> str:
    version = importlib.metadata.version("jax")
    if not isinstance(encoder, STGCN):
        return "only ST-GCN has kernels"
    if getattr(target.local_devices[0], "compute_capability", None) != _CAPABILITY:
        return "the kernels need a Hopper card, such as an H100"
    if tuple(map(int, version.split(".")[:2])) < _FIRST_JAX:
        return f"the kernels need JAX 0.11 or later, and this is {version}"
    if encoder.compute.dtype != jnp.bfloat16:
        return "the kernels need bfloat16"
    return "" if _shapes(encoder) else "the kernels need widths of 64, 128, 192 or 256"


def _remembered_trial(shapes: list[tuple[int, int, int]], target: Target) -> dict[str, Any]:
    """The result holds until the card, JAX or the kernels change."""
    device = target.local_devices[0]
    sources = [path.read_text("utf-8") for path in sorted(Path(__file__).parent.glob("*.py"))]
    versions = [importlib.metadata.version(name) for name in ("jax", "jaxlib")]
    key = json.dumps([shapes, target.kind, device.client.platform_version, versions, sources])
    name = hashlib.sha256(key.encode()).hexdigest()[:16]
    path = platformdirs.user_cache_path("jslr") / "kernels" / f"{name}.json"
    with suppress(OSError, ValueError):
        return json.loads(path.read_bytes())
    console.note("Trying the fused kernels on this card, once. It takes about a minute.")
    result = run_trial(shapes, device.local_hardware_id)
    if not result.get("may_pass_later"):
        with suppress(OSError):  # a read-only cache only costs the next run a trial
            storage.write_json(path, result)
    return result


def run_trial(shapes: list[tuple[int, int, int]], card: int) -> dict[str, Any]:
    """In a process of its own, since a faulty kernel can hang or spoil the CUDA context."""
    # This process already holds most of the card's memory.
    beside = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "JAX_CUDA_VISIBLE_DEVICES": str(card)}
    try:
        done = subprocess.run(
            [*_TRIAL, json.dumps(shapes)],
            env=os.environ | beside,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=TRIAL_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return {"failure": f"did not end within {TRIAL_SECONDS} seconds"}
    if done.returncode:
        # The card may have been short of memory, or closed to a second process.
        cause = (done.stderr.strip().splitlines() or [f"exit code {done.returncode}"])[-1]
        return {"failure": f"failed ({cause[:200]})", "may_pass_later": True}
    return json.loads(done.stdout.splitlines()[-1])
