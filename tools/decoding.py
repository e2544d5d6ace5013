"""Times `jslr prepare --modality frames` against PyAV alone, both with a thread for each core."""

import argparse
import concurrent.futures
import functools
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import av

from jslr.benchmark.timing import REPEATS, seconds_of
from jslr.cli import reporting_errors
from jslr.cores import usable_cores
from jslr.data.dataset import Origin
from jslr.ingest.prepare import prepare
from jslr.ingest.readers import ClipReader
from jslr.ingest.reading import Reading
from jslr.ingest.sources import list_clips


def decode(path: Path, to_rgb: bool) -> None:
    with av.open(path, metadata_errors="ignore") as container:
        for frame in container.decode(video=0):
            if to_rgb:
                frame.to_ndarray(format="rgb24")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="as for jslr prepare")
    source = parser.parse_args().source
    listing = list_clips(source)
    paths = [entry.path for entry in listing.entries if entry.path.is_file()]

    def bare(to_rgb: bool) -> None:
        with concurrent.futures.ThreadPoolExecutor(usable_cores()) as pool:
            list(pool.map(functools.partial(decode, to_rgb=to_rgb), paths))

    with tempfile.TemporaryDirectory() as scratch:
        out, reader = Path(scratch) / "data", ClipReader(Origin("frames"), Reading())
        command = [sys.executable, "-m", "jslr", "prepare", source, "--modality=frames"]
        command += ["--out", out, "--overwrite"]
        work = {
            "decoding": lambda: bare(False),
            "decoding to RGB": lambda: bare(True),
            "prepare, without start-up": lambda: prepare(listing, reader, out, overwrite=True),
            "prepare, the whole command": lambda: subprocess.run(
                command, check=True, capture_output=True
            ),
        }
        for name, each in work.items():
            seconds = statistics.median(seconds_of(each) for _ in range(REPEATS))
            print(f"{name}: {seconds:.2f} s for {len(paths)} videos")


if __name__ == "__main__":
    sys.exit(reporting_errors(main))
