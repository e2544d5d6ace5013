"""What a dataset holds, in words and in pictures."""

import numpy as np
from PIL import Image, ImageDraw

from jslr import console
from jslr.data.dataset import Dataset, Split
from jslr.data.records import decode_frames, decode_pose
from jslr.pose.drawing import contact_sheet, skeleton_images
from jslr.pose.normalise import PoseSettings, confident_points
from jslr.video.clip import decode_frame

_SAMPLES, _FRAMES, _SIZE = 6, 8, 160


def clip_images(split: Split, clip: int, count: int, size: int) -> list[Image.Image]:
    """`count` pictures through a clip: skeletons or frames."""
    if split.dataset.origin.modality == "pose":
        return skeleton_images(decode_pose(split.record(clip)), count, size)
    jpegs = decode_frames(split.record(clip)).jpegs
    frames = np.linspace(0, len(jpegs) - 1, count).round().astype(int).tolist()
    return [Image.fromarray(decode_frame(jpegs[frame], size)) for frame in frames]


def sample_sheet(dataset: Dataset) -> Image.Image:
    split, rows = next(iter(dataset.splits.values())), []
    for clip in np.unique(np.linspace(0, len(split) - 1, _SAMPLES).astype(int)).tolist():
        rows.append(clip_images(split, clip, _FRAMES, _SIZE))
        ImageDraw.Draw(rows[-1][0]).text(
            (4, 2), dataset.labels[split.labels[clip]], "#d93025", font_size=14
        )
    return contact_sheet(rows)


def summary(dataset: Dataset) -> str:
    origin = dataset.origin
    kind = ", ".join(
        filter(None, [origin.modality, origin.extractor, "synthetic" * origin.synthetic])
    )
    lines = [f"{dataset.path}: {len(dataset.labels)} classes ({kind})"]
    everything = np.concatenate([split.recordings for split in dataset.splits.values()])
    recordings, copies = np.unique(everything, return_counts=True)
    train = dataset.splits.get("train")
    for split in dataset.splits.values():
        sizes = np.unique(split.labels, return_counts=True)[1]
        signers = len(set(split.signers) - {""}) or "unnamed"
        lines += [
            f"{split.name}: {len(split)} clips of {len(sizes)} classes, {signers} signers",
            f"  clips per class: {_spread(sizes)}; {(sizes == 1).sum()} classes have one",
            f"  frames per clip: {_spread(split.lengths)}",
            f"  twins: {np.isin(split.recordings, recordings[copies > 1]).sum()} clips",
        ]
        if train and split is not train:
            lines[-1] += f", {np.isin(split.recordings, train.recordings).sum()} with one in train"
            lines.append(
                f"  classes absent from train: {len(set(split.labels) - set(train.labels))}"
            )
        if origin.modality == "pose":
            lines += _visibility(split)
    return "\n".join(lines)


def _spread(values: np.ndarray) -> str:
    return f"{values.min()} to {values.max()}, median {np.median(values):g}"


def _visibility(split: Split) -> list[str]:
    settings = PoseSettings()
    layout, frames = settings.joint_set, np.zeros(3, int)
    for clip in console.progress(range(len(split)), f"Reading {split.name}", "clips"):
        seen = confident_points(decode_pose(split.record(clip)), settings)[1]
        left, right = (seen[:, layout.span(hand)].any(1) for hand in (layout.left, layout.right))
        frames += [(~left).sum(), (~right).sum(), (~left & ~right).sum()]
    left, right, both = frames / split.lengths.sum()
    parts = ", ".join(
        f"{part} {split.part_counts[part] / len(split):.0%}" for part in ("body", "hands", "face")
    )
    return [
        f"  clips that show: {parts}",
        f"  frames with a hand missing: left {left:.0%}, right {right:.0%}, both {both:.0%}",
    ]
