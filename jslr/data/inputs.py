"""How a run turns stored or given clips into an encoder's input."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from ml_collections import ConfigDict

from jslr import console
from jslr.data.dataset import Split
from jslr.data.packing import ClipSource, FrameSampling
from jslr.data.poses import PoseBank
from jslr.data.records import decode_pose
from jslr.errors import ClipError, require
from jslr.pose.normalise import PoseSettings, normalise


@dataclasses.dataclass(frozen=True)
class PoseInput:
    sampling: FrameSampling
    settings: PoseSettings
    modality = "pose"

    def open(self, split: Split) -> ClipSource:
        found = split.dataset.origin.modality
        require(
            found == self.modality,
            f"The model reads {self.modality}, and {split.dataset.path} holds {found}.",
        )
        blank: list[str] = []

        def features(clip: int) -> np.ndarray:
            try:
                return normalise(decode_pose(split.record(clip)), self.settings)
            except ClipError:  # it shows only parts that this run ignores
                blank.append(split.ids[clip])
                return np.zeros((1, len(self.settings.joint_set.joints), 3), np.float32)

        clips = console.progress(range(len(split)), f"Reading {split.name}", "clips")
        bank = PoseBank(map(features, clips))
        require(len(blank) < len(split), f"No {split.name} clip shows a joint that the run reads.")
        if blank:
            console.note(f"{len(blank)} clips show no joint that the run reads, as {blank[0]}.")
        return bank


def input_for(config: ConfigDict, trained_parts: Sequence[str]) -> PoseInput:
    """Parts absent from training stay hidden, since the encoder never learnt what they mean."""
    settings = PoseSettings(**config.pose)
    parts = tuple(part for part in settings.parts if part in trained_parts) or settings.parts
    return PoseInput(FrameSampling(**config.frames), dataclasses.replace(settings, parts=parts))
