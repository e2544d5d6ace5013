"""Sets jslr's MediaPipe extractor beside MediaPipe Holistic: speed, hands found, and accuracy.

PYTHON is that of an environment with mediapipe==0.10.21 and av. SOURCE is as for `jslr prepare`.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from jslr import console, spreadsheet
from jslr.cores import usable_cores
from jslr.data.dataset import Dataset
from jslr.data.labels import label_key
from jslr.data.records import decode_pose
from jslr.ingest.poses.files import read_pose
from jslr.ingest.poses.geometry import hands_of, seen_points
from jslr.ingest.reading import Reading
from jslr.ingest.sources import list_clips


def jslr(*words: Any) -> tuple[float, float]:
    """CPU and wall seconds, with start-up."""

    def clocks() -> np.ndarray:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return np.array([usage.ru_utime + usage.ru_stime, time.perf_counter()])

    before = clocks()
    subprocess.run([sys.executable, "-m", "jslr", *map(str, words)], capture_output=True)
    return tuple(clocks() - before)


def holistic(python: Path, videos: list[Path], out: Path) -> tuple[float, float]:
    """CPU and wall seconds without start-up, in a process for each core."""
    named, cores = [f"{at}={video}" for at, video in enumerate(videos)], usable_cores()
    command = python, Path(__file__).with_name("holistic.py"), out
    jobs = [
        subprocess.Popen(
            [*command, *named[at::cores]], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        for at in range(cores)
    ]
    seconds = np.array([job.communicate()[0].split() for job in jobs], float)
    return seconds[:, 0].sum(), seconds[:, 1].mean()


def agreement(ours: Path, theirs: Path) -> list[str]:
    """On the frames that both read."""
    split, counts, gaps = Dataset(ours).split("train"), np.zeros(3), []
    for at, name in enumerate(split.ids):
        own = decode_pose(split.record(at))
        other = read_pose(theirs / f"{Path(name).stem}.npz", reading=Reading(layout="mediapipe"))
        frames = (np.arange(len(own.scores)) * other.fps / (own.fps or 1)).round().astype(int)
        first, second = (hands_of(seen_points(x.keypoints, x.scores)) for x in (own, other))
        second = second[frames.clip(max=len(second) - 1)]
        found = np.isfinite(first).all(-1), np.isfinite(second).all(-1)
        both = found[0] & found[1]
        counts += found[0].sum(), found[1].sum(), both.sum()
        sizes = np.maximum(np.ptp(second[both].real, 1), np.ptp(second[both].imag, 1))
        gaps += (np.abs(first - second)[both] / sizes[:, None]).ravel().tolist()
    return [
        f"{counts[2] / counts[1]:.1%}",
        f"{counts[0] / counts[1]:.1%}",
        f"{np.median(gaps):.3f}",
    ]


def accuracy(predictions: Path, labels: list[str]) -> str:
    """A refused clip counts as wrong."""
    hits = np.zeros(2)
    for each in json.loads(predictions.read_text()):
        signs = [label_key(sign["label"]) for sign in each["signs"]]
        label = label_key(labels[int(Path(each["clip"]).stem)])
        hits += label in signs[:1], label in signs[:5]
    return "{:.1f} / {:.1f}".format(*100 * hits / len(labels))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", type=Path, metavar="PYTHON")
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("source", type=Path, metavar="SOURCE")
    parser.add_argument("--every", type=int, default=1, help="take only each so-manyth video")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder for the poses")
    args = parser.parse_args()
    listed = {x.path: x.info.label for x in list_clips(args.source).entries if x.path.is_file()}
    paths, labels = list(listed)[:: args.every], list(listed.values())[:: args.every]
    with tempfile.TemporaryDirectory() as scratch:
        root = args.keep or Path(scratch)
        videos = [root / "videos" / f"{at}{path.suffix}" for at, path in enumerate(paths)]
        for folder in ("videos", "holistic"):
            (root / folder).mkdir(parents=True)
        for video, path in zip(videos, paths, strict=True):
            video.symlink_to(path.resolve())
        spreadsheet.write_csv(
            root / "list.csv", ("path", "label"), zip(videos, labels, strict=True)
        )
        ours = "--extractor=mediapipe"
        jslr("predict", args.model, *videos[:20], ours)  # warms the caches
        theirs = holistic(args.python, videos, root / "holistic")
        predicting = jslr("predict", args.model, root / "videos", ours, "--json", root / "a.json")
        preparing = jslr("prepare", root / "list.csv", ours, "--out", root / "ours")
        jslr("predict", args.model, root / "holistic", "--json", root / "b.json")
        count = len(videos)
        figures = {
            "videos": count,
            "CPU seconds a clip: Holistic": f"{theirs[0] / count:.2f}",
            "`jslr predict`": f"{predicting[0] / count:.2f} ({theirs[0] / predicting[0]:.1f}x)",
            "clips/s: Holistic": f"{count / theirs[1]:.2f}",
            "`jslr prepare`": f"{count / preparing[1]:.2f} ({theirs[1] / preparing[1]:.1f}x)",
            "top-1 / top-5: from Holistic": accuracy(root / "b.json", labels),
            "from jslr": accuracy(root / "a.json", labels),
        }
        names = "Holistic's hands found", "hands, against Holistic's", "median distance, in hands"
        figures |= zip(names, agreement(root / "ours", root / "holistic"), strict=True)
    print(console.markdown_table([("", args.source.name), *figures.items()]))


if __name__ == "__main__":
    main()
