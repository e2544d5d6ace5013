"""How a run turns stored or given clips into an encoder's input, for each modality."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from jslr.data.dataset import Split
from jslr.data.frames import FrameSource
from jslr.data.packing import ClipSource, FrameSampling
from jslr.data.pose_reading import read_bank
from jslr.data.poses import PoseBank
from jslr.data.records import decode_frames
from jslr.errors import require
from jslr.pose.augment import PoseAugmentation
from jslr.pose.clip import PoseClip
from jslr.pose.idle import is_still
from jslr.pose.normalise import REVISION, PoseSettings, normalise
from jslr.video.augment import FrameAugmentation
from jslr.video.clip import FrameClip


def check_modality(split: Split, modality: str) -> None:
    found = split.dataset.origin.modality
    require(
        found == modality,
        f"The model reads {modality}, and {split.dataset.path} holds {found}. "
        f"Prepare the dataset with --modality {modality}.",
    )


@dataclasses.dataclass(frozen=True)
class PoseInput:
    sampling: FrameSampling
    settings: PoseSettings
    modality = "pose"

    def augmentation(self, limits: Mapping[str, float]) -> PoseAugmentation:
        return PoseAugmentation(self.settings.joint_set, **limits)

    def features(self, clip: PoseClip) -> np.ndarray:
        return normalise(clip, self.settings)

    def kept(self, clip: PoseClip) -> PoseClip:
        """What a dictionary needs of a clip to embed it again."""
        return clip

    def usable(self, source: PoseBank) -> np.ndarray:
        return source.showing(self.settings.needed)

    def still(self, source: PoseBank) -> np.ndarray:
        return np.array([is_still(clip, self.settings.joint_set) for clip in source], bool)

    def source(self, features: Iterable[np.ndarray]) -> ClipSource:
        return PoseBank(features)

    def open(self, *splits: Split, visible: Sequence[Sequence[str]] = ()) -> ClipSource:
        """Their clips, one split after the other. `visible` narrows the parts of each."""
        for split in splits:
            check_modality(split, self.modality)
        settings = [self.settings.showing(parts) for parts in visible or [()] * len(splits)]
        return read_bank(*zip(splits, settings, strict=True))

    @property
    def blank_frame(self) -> np.ndarray:
        return np.zeros((len(self.settings.joint_set.joints), 3), np.float32)


@dataclasses.dataclass(frozen=True)
class FrameInput:
    sampling: FrameSampling
    size: int
    modality = "frames"

    def __post_init__(self) -> None:
        require(self.sampling.fixed, "Video needs frames.fixed, so that padding leaks no length.")
        require(self.size >= 8, "video.size must be at least 8.")

    def augmentation(self, limits: Mapping[str, float]) -> FrameAugmentation:
        return FrameAugmentation(**limits)

    def features(self, clip: FrameClip) -> Sequence[bytes]:
        return clip.jpegs

    def kept(self, clip: FrameClip) -> FrameClip:
        """Only the frames that the encoder reads."""
        window = self.sampling.windows(np.arange(1), np.array([len(clip.jpegs)]))
        frames = window.times(np.arange(self.sampling.count)).astype(int).tolist()
        return dataclasses.replace(clip, jpegs=[clip.jpegs[at] for at in frames])

    def usable(self, source: ClipSource) -> np.ndarray:
        return np.ones(len(source.lengths), bool)

    def still(self, source: ClipSource) -> np.ndarray:
        """It cannot be told, and where every sign is still, that rules none out."""
        return np.ones(len(source.lengths), bool)

    def source(self, features: Iterable[Sequence[bytes]]) -> ClipSource:
        clips = list(features)
        return FrameSource(clips.__getitem__, np.array([len(clip) for clip in clips]), self.size)

    def open(self, *splits: Split, visible: Sequence[Sequence[str]] = ()) -> ClipSource:
        for split in splits:
            check_modality(split, self.modality)
            split.record(0)  # a damaged shard is refused now, not from a decoding thread
        places = [(split, clip) for split in splits for clip in range(len(split))]
        lengths = np.concatenate([split.lengths for split in splits])
        return FrameSource(
            lambda at: decode_frames(Split.record(*places[at])).jpegs, lengths, self.size
        )

    @property
    def blank_frame(self) -> np.ndarray:
        return np.zeros((self.size, self.size, 3), np.uint8)


def input_for(config: ConfigDict, trained_parts: Sequence[str], revision: int = REVISION) -> Any:
    """A `FrameInput` for a config with a `video` section, else a `PoseInput`."""
    sampling = FrameSampling(**config.frames)
    if "video" in config:
        return FrameInput(sampling, config.video.size)
    # Parts absent from training stay hidden, since the encoder never learnt what they mean.
    return PoseInput(
        sampling, PoseSettings(**config.pose, revision=revision).showing(trained_parts)
    )
