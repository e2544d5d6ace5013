"""jslr against PyTorch on the same episodes, one after the other. No dataset is needed.

python tools/benchmark.py                       the paper's model, at a size for this machine
python tools/benchmark.py --config stgcn_small --ways 20 50
python tools/benchmark.py --conv-forms native shifted --baselines
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from jslr import console, storage
from jslr.benchmark.report import spread, table_rows
from jslr.cli import options
from jslr.cli.huge_pages import restart_with_huge_pages
from jslr.config import load_config
from jslr.console import markdown_table

ROOT = Path(__file__).resolve().parent.parent
BASELINES = {"eager": [], "compile": ["--compile"]}
Figures = dict[str, Any]


def measured(command: list[str], **env: str) -> Figures | None:
    """Each side gets a process of its own, and so all the memory and a true peak."""
    with tempfile.TemporaryDirectory() as scratch:
        result = Path(scratch) / "result.json"
        paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        environment = os.environ | env | {"PYTHONPATH": paths}
        done = subprocess.run(
            [sys.executable, "-m", *command, "--json", str(result)],
            env=environment,
            stdout=sys.stderr,
        )
        return json.loads(result.read_text()) if done.returncode == 0 else None


def compare(flags: list[str], form: str, args: argparse.Namespace) -> Figures:
    ours = measured(["jslr", "benchmark", *flags, f"--config.compute.conv_form={form}"])
    if ours is None:
        sys.exit("jslr benchmark failed.")
    theirs = {}
    for name in args.baselines:
        console.note(f"Timing PyTorch {name}")
        command = [
            "tools.baseline.train",
            *flags,
            *BASELINES[name],
            f"--chunks={args.torch_chunks}",
        ]
        theirs[name] = measured(command, JAX_PLATFORMS="cpu")
    return {"jslr": ours, "pytorch": theirs}


def column(case: Figures) -> dict[str, str]:
    rows = table_rows(case["jslr"])
    for name, figures in case["pytorch"].items():
        if figures is None:
            rows[f"PyTorch {name}: episodes/s"] = "failed"
            continue
        gain = case["jslr"]["end_to_end"]["median"] / figures["end_to_end"]["median"]
        rows[f"PyTorch {name}: episodes/s"] = spread(figures["end_to_end"])
        rows[f"PyTorch {name}: peak memory, chunks"] = (
            f"{figures['peak_bytes'] / 1e9:.1f} GB, {figures['chunks']}"
        )
        rows[f"jslr / PyTorch {name}"] = f"**{gain:.2f}x**"
    return rows


def markdown(cases: dict[str, Figures]) -> str:
    first = next(iter(cases.values()))
    versions = dict(first["jslr"]["versions"])
    for figures in filter(None, first["pytorch"].values()):
        versions["torch"] = figures["version"]
    columns = [column(case) for case in cases.values()]
    names = dict.fromkeys(name for rows in columns for name in rows)
    table = [["", *cases], *([name, *(rows.get(name, "") for rows in columns)] for name in names)]
    return "\n".join(
        [
            f"{first['jslr']['device']}, {first['jslr']['dtype']}; "
            + ", ".join(f"{name} {version}" for name, version in versions.items())
            + ". Rates are the median (lowest to highest) of three timings.\n",
            markdown_table(table),
        ]
    )


def on_cpu() -> bool:
    """Asked of another process, so that this one holds no GPU memory."""
    probe = [sys.executable, "-c", "import jax; print(jax.default_backend())"]
    return subprocess.run(probe, capture_output=True, text=True, check=True).stdout.strip() == "cpu"


def main() -> None:
    restart_with_huge_pages()  # the baseline inherits them too
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    options.add_config(parser, default="stgcn_200way")
    parser.add_argument(
        "--ways",
        type=int,
        nargs="+",
        help="default: the config's, or 5 and 20 for the default config on a CPU",
    )
    parser.add_argument("--conv-forms", nargs="+", default=["auto"])
    parser.add_argument("--baselines", nargs="*", choices=BASELINES, default=list(BASELINES))
    parser.add_argument(
        "--torch-chunks", type=int, default=1, help="raise it if PyTorch outgrows a CPU's memory"
    )
    parser.add_argument("--seconds", type=float, default=9, help="for each rate")
    parser.add_argument(
        "--out", type=Path, default=Path("runs/benchmark"), help="OUT.json and OUT.md"
    )
    rest, overrides = options.split_overrides(sys.argv[1:])
    args = parser.parse_args(rest)
    too_large = args.config == "stgcn_200way" and "episode.way" not in overrides and on_cpu()
    ways = args.ways or (
        [5, 20] if too_large else [load_config(args.config, overrides).episode.way]
    )

    cases = {}
    for way in ways:
        for form in args.conv_forms:
            flags = [f"--config={args.config}", f"--seconds={args.seconds}"]
            flags += [
                f"--config.{key}={value}"
                for key, value in (overrides | {"episode.way": way}).items()
            ]
            cases[f"{way}-way" + f", {form}" * (form != "auto")] = compare(flags, form, args)
            storage.write_json(Path(f"{args.out}.json"), cases)
    storage.write_text(Path(f"{args.out}.md"), markdown(cases) + "\n")
    print(markdown(cases))


if __name__ == "__main__":
    main()
