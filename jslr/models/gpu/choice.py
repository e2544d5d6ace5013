"""Which kernels training uses: by the config, the card, and a trial on it."""

import hashlib
import importlib.metadata
import itertools
import json
import os
import subprocess
import sys
from collections.abc import Sequence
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
# Plain XLA, and each form with one more family of kernels.
FORMS: tuple[tuple[str, ...], ...] = ((), ("graph",), ("graph", "temporal"))
TOLERANCE = 0.03  # of each array's relative error; rounding to bfloat16 gives a tenth of it
TRIAL_SECONDS = 240
_TRIAL = [sys.executable, "-m", "jslr.models.gpu.trial"]
_CAPABILITY, _FIRST_JAX = "9.0", (0, 11)


class Choice(NamedTuple):
    form: int  # in FORMS
    reason: str = ""  # empty where there is nothing to choose

    @property
    def kernels(self) -> frozenset[str]:
        return frozenset(FORMS[self.form])

    def __str__(self) -> str:
        used = f"fused {' and '.join(FORMS[self.form])} kernels" if self.form else "plain XLA"
        return f"ST-GCN runs with {used}: {self.reason}."


class Sample(NamedTuple):
    """What a trial runs."""

    blocks: Sequence[tuple[int, int, int, bool]]  # joints, in, out, and whether it is temporal
    forms: Sequence[Sequence[str]]


def check_setting(setting: str, encoder: nn.Module, target: Target) -> None:
    require(setting in SETTINGS, f"compute.kernels must be one of {', '.join(SETTINGS)}.")
    if setting == "fused":
        cause = obstacle(encoder, target)
        require(not cause, f"compute.kernels is fused, but {cause}. Set it to auto.")


def choose(setting: str, encoder: nn.Module, target: Target) -> Choice:
    """This host's choice."""
    if target.is_cpu or not isinstance(encoder, STGCN):
        return Choice(0)
    if setting == "plain":
        return Choice(0, "compute.kernels is plain")
    if cause := obstacle(encoder, target):
        return Choice(0, cause)
    sample = sample_of(encoder)
    if setting == "fused":
        return Choice(len(sample.forms), "compute.kernels is fused")
    if target.absent:
        return Choice(len(sample.forms), "the absent card is taken to pass their trial")
    return verdict(remembered_trial(sample, target))


def verdict(result: dict[str, Any]) -> Choice:
    """The fastest form among those before the first that errs."""
    if "failure" in result:
        return Choice(0, f"the kernels' trial {result['failure']}")
    forms = result["forms"]
    right = list(itertools.takewhile(lambda form: form["error"] <= TOLERANCE, forms))
    if len(right) < 2:
        return Choice(0, f"in a trial, the kernels' results were off by {forms[1]['error']:.0%}")
    seconds = [form["seconds"] for form in right]
    gain = seconds[0] / min(seconds[1:])
    reason = f"in a trial on this card, kernels gave {gain:.2f}x the speed of plain XLA"
    return Choice(seconds.index(min(seconds)), reason)


def sample_of(encoder: STGCN) -> Sample:
    """Each kind of block that the kernels can take, with the parts' sizes in turn."""
    widths = encoder.widths
    kinds = [(widths[-1], widths[-1], True)] * bool(encoder.temporal_blocks)
    kinds += [(*pair, False) for pair in itertools.pairwise((widths[0], *widths))]
    joints = sorted({len(part.joints) for part in encoder.layout.parts}, reverse=True)
    sized = zip(itertools.cycle(joints), dict.fromkeys(kinds))
    blocks = [(count, *kind) for count, kind in sized if fits_kernels(count, *kind[:2])]
    return Sample(blocks, FORMS[1 : 2 + any(block[-1] for block in blocks)])


def obstacle(encoder: nn.Module, target: Target) -> str:
    """Why the kernels cannot run, or nothing."""
    version = importlib.metadata.version("jax")
    if not isinstance(encoder, STGCN):
        return "only ST-GCN has kernels"
    if getattr(target.local_devices[0], "compute_capability", None) != _CAPABILITY:
        return "the kernels need a Hopper card, such as an H100"
    if tuple(map(int, version.split(".")[:2])) < _FIRST_JAX:
        return f"the kernels need JAX 0.11 or later, and this is {version}"
    if encoder.compute.dtype != jnp.bfloat16:
        return "the kernels need bfloat16"
    return "" if sample_of(encoder).blocks else "the kernels need widths of 64, 128, 192 or 256"


def remembered_trial(sample: Sample, target: Target) -> dict[str, Any]:
    """The result holds until the card, JAX or the kernels change."""
    device = target.local_devices[0]
    sources = [path.read_text("utf-8") for path in sorted(Path(__file__).parent.glob("*.py"))]
    versions = [importlib.metadata.version(name) for name in ("jax", "jaxlib")]
    key = json.dumps([sample, target.kind, device.client.platform_version, versions, sources])
    name = hashlib.sha256(key.encode()).hexdigest()[:16]
    path = platformdirs.user_cache_path("jslr") / "kernels" / f"{name}.json"
    with suppress(OSError, ValueError):
        return json.loads(path.read_bytes())
    console.note("Trying the fused kernels on this card, once. It takes about a minute.")
    result = run_trial(sample, device.local_hardware_id)
    if not result.get("may_pass_later"):
        with suppress(OSError):  # a read-only cache only costs the next run a trial
            storage.write_json(path, result)
    return result


def run_trial(sample: Sample, card: int) -> dict[str, Any]:
    """In a process of its own, since a faulty kernel can hang or spoil the CUDA context."""
    # This process already holds most of the card's memory.
    beside = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    try:
        done = subprocess.run(
            [*_TRIAL, json.dumps(sample), str(card)],
            env=os.environ | beside,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=TRIAL_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return {"failure": f"did not end within {TRIAL_SECONDS} seconds"}
    with suppress(ValueError, IndexError):
        return json.loads(done.stdout.splitlines()[-1])
    # The card may have been short of memory, or closed to a second process.
    cause = (done.stderr.strip().splitlines() or [f"exit code {done.returncode}"])[-1]
    return {"failure": f"failed ({cause[:200]})", "may_pass_later": True}
