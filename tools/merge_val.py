"""Prepares a dataset in which most of the val clips have joined the train split.

Every tenth stays, to fit the model's probabilities on. The test split is left out.
"""

import argparse
from pathlib import Path

from jslr.cli import reporting_errors
from jslr.data import shards
from jslr.data.dataset import Dataset
from jslr.data.records import ClipInfo, content_of, decode_pose

KEPT = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    args = parser.parse_args()
    dataset = Dataset(args.dataset)
    train, val = dataset.split("train"), dataset.split("val")
    signs, recordings = set(train.labels), set(train.recordings)
    fresh = [
        at
        for at in range(len(val))
        if val.labels[at] in signs and val.recordings[at] not in recordings
    ]
    kept = set(val.recordings[fresh[::KEPT]])
    contents = (
        (
            ClipInfo(name, label, "val" if recording in kept else "train", signer, source),
            content_of(decode_pose(split.record(at))),
        )
        for split in (train, val)
        for at, (name, label, recording, signer, source) in enumerate(
            zip(
                split.ids,
                split.label_names,
                split.recordings,
                split.signers,
                split.sources,
                strict=True,
            )
        )
    )
    with shards.staging(args.out, overwrite=True) as folder:
        shards.write_dataset(folder, contents, dataset.origin)


if __name__ == "__main__":
    raise SystemExit(reporting_errors(main))
