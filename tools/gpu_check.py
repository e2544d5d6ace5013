"""Checks jslr on this machine's GPU, and writes what it found as Markdown. No dataset is needed.

It tries the fused kernels against the plain form. For every encoder it compares bfloat16 with
float32 and takes steps at the preset's size. Then it runs the benchmark against PyTorch.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from jslr import console, storage
from jslr.benchmark.report import spread
from jslr.cli import reporting_errors
from jslr.config import load_config
from jslr.console import markdown_table
from jslr.cores import usable_cores
from jslr.errors import require
from jslr.models.build import build_encoder
from jslr.models.gpu import choice
from jslr.target import Target

TOOLS = Path(__file__).resolve().parent
PARTS = "kernels", "encoders", "benchmark"
# From the least memory to the most, since each frees its own when it has been timed.
ENCODERS = (
    *([f"--config={name}"] for name in ("fast_200way", "i3d_lsa64", "s3d_lsa64", "slowfast_lsa64")),
    *([f"--config={name}"] for name in ("r3plus2plus1d_lsa64", "r2plus1d_lsa64")),
    ["--config=stgcn_200way", "--config.compute.kernels=plain"],
)
LEAST_COSINES = {"embedding_cosine": 0.995, "gradient_cosine": 0.8}
_COMPILING_BYTES = 10e9  # what one process may hold of the card while it compiles
Section = tuple[str, bool]  # Markdown, and whether all was well


def kernels(target: Target) -> Section:
    encoder = build_encoder(load_config("stgcn_200way"), target)
    if obstacle := choice.obstacle(encoder, target):
        return f"They were not tried: {obstacle}.", True
    result = choice.remembered_trial(choice.sample_of(encoder), target)
    rows = [["kernels", "worst relative error", "one block of each kind, with gradients"]]
    forms = result.get("forms", [])
    for form in forms:
        name = " and ".join(form["kernels"]) or "none"
        rows.append([name, f"{form['error']:.2%}", f"{1e3 * form['seconds']:.2f} ms"])
    right = bool(forms) and all(form["error"] <= choice.TOLERANCE for form in forms)
    return f"{choice.verdict(result)}\n\n{markdown_table(rows)}", right


def checked(commands: Sequence[Sequence[str]], at_once: int) -> Iterator[dict[str, Any] | None]:
    """Each command's figures, or None if it failed. They compile together, and run one by one."""
    for first in range(0, len(commands), at_once):
        children = [
            subprocess.Popen(
                [sys.executable, TOOLS / "encoder_check.py", *flags],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            for flags in commands[first : first + at_once]
        ]
        try:
            for child in children:
                child.stdout.readline()
            for child in children:
                output = child.communicate("\n")[0]
                yield None if child.returncode else json.loads(output)
        finally:
            for child in children:
                child.kill()


def encoders(commands: Sequence[Sequence[str]], at_once: int) -> Section:
    header = "preset", "cosine to float32: embedding, gradient", "episodes/s", "loader wait"
    rows, right = [[*header, "plan", "memory", "compiling"]], True
    for flags, figures in zip(commands, checked(commands, at_once), strict=True):
        name = " ".join(flags).removeprefix("--config=").replace("--config.", "")
        if figures is None:
            rows.append([f"`{name}`", "**failed**", *[""] * 5])
            right = False
            continue
        close = all(figures[key] >= least for key, least in LEAST_COSINES.items())
        right &= close and figures["finite"]
        cosines = ", ".join(f"{figures[key]:.4f}" for key in LEAST_COSINES)
        rows.append(
            [
                f"`{name}`",
                cosines if close else f"**{cosines}: too low**",
                spread(figures["end_to_end"]) if figures["finite"] else "**not finite**",
                f"{figures['loader_wait']:.0%}",
                figures["plan"],
                f"{figures['step_bytes'] / 1e9:.1f} GB",
                f"{figures['compile_seconds']:.0f} s",
            ]
        )
    return f"Up to {at_once} compiled at once.\n\n{markdown_table(rows)}", right


def benchmark(out: Path) -> Section:
    command = [sys.executable, TOOLS / "benchmark.py", "--seconds=6", "--out", out]
    alone = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "true"}  # as in training
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, env=alone)
    return done.stdout.strip() or "It failed.", not done.returncode and "failed" not in done.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="default: all")
    parser.add_argument("--out", type=Path, default=Path("runs/gpu-check.md"), metavar="FILE")
    args = parser.parse_args()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # several processes share the card
    target, started = Target.present(), time.perf_counter()
    require(not target.is_cpu, "JAX finds no GPU. With an NVIDIA card: pip install '.[cuda13]'")
    at_once = int(max(1, min(usable_cores() // 2, target.memory / 0.75 / _COMPILING_BYTES)))
    parts = {
        "kernels": lambda: kernels(target),
        "encoders": lambda: encoders(ENCODERS, at_once),
        "benchmark": lambda: benchmark(args.out.with_name(f"{args.out.stem}-benchmark")),
    }
    report, faulty = f"# jslr on {target}\n", []
    for name in args.parts:
        console.note(f"Checking the {name}")
        text, right = parts[name]()
        faulty += [] if right else [name]
        report += f"\n## {name.capitalize()}\n\n{text}\n"
        storage.write_text(args.out, report)
    print(report)
    console.note(f"Wrote {args.out}, after {time.perf_counter() - started:.0f} seconds.")
    require(not faulty, f"The check found faults in: {', '.join(faulty)}.")


if __name__ == "__main__":
    sys.exit(reporting_errors(main))
