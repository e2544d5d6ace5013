"""Prepares a dataset whose test split is held-out signs, or a held-out source.

The other clips keep their train or val split. Held-out signs lose their twins, on both sides.
"""

import argparse
import collections
import dataclasses
import random
from pathlib import Path

from jslr.cli import reporting_errors
from jslr.data import shards
from jslr.data.dataset import Dataset
from jslr.data.records import ClipInfo, content_of, decode_frames, decode_pose
from jslr.errors import require

LEAST_CLIPS = 4  # of a held-out sign: three to enroll, and a query


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("--signs", type=int, help="how many, drawn with seed 0")
    what.add_argument("--source")
    args = parser.parse_args()

    dataset = Dataset(args.dataset)
    clips = [
        (
            split,
            at,
            ClipInfo(
                str(split.ids[at]),
                dataset.labels[label],
                name,
                str(split.signers[at]),
                str(split.sources[at]),
            ),
        )
        for name, split in dataset.splits.items()
        for at, label in enumerate(split.labels)
    ]
    copies = collections.Counter(split.recordings[at] for split, at, _ in clips)
    sizes = collections.Counter(
        info.label for split, at, info in clips if copies[split.recordings[at]] == 1
    )
    eligible = sorted(label for label, size in sizes.items() if size >= LEAST_CLIPS)
    require((args.signs or 0) <= len(eligible), f"Only {len(eligible)} signs have enough clips.")
    signs = set(random.Random(0).sample(eligible, args.signs or 0))
    shared = {split.recordings[at] for split, at, info in clips if info.label in signs}
    decode = decode_pose if dataset.origin.modality == "pose" else decode_frames

    kept = []
    for split, at, info in clips:
        held = info.label in signs or info.source == args.source
        is_twin = split.recordings[at] in shared and copies[split.recordings[at]] > 1
        if not is_twin and (held or info.split != "test"):
            kept.append((split, at, dataclasses.replace(info, split="test") if held else info))
    with shards.staging(args.out) as folder:
        contents = ((info, content_of(decode(split.record(at)))) for split, at, info in kept)
        shards.write_dataset(folder, contents, dataset.origin)


if __name__ == "__main__":
    raise SystemExit(reporting_errors(main))
