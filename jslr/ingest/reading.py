"""What a user can say about how clips are read. Each field is the flag of its name."""

import dataclasses
from pathlib import Path

from jslr.ingest.extractors import PRESETS, ExtractorChoice


@dataclasses.dataclass(frozen=True)
class Reading:
    label: str | None = None
    sign_level: int | None = None
    columns: str | None = None
    layout: str | None = None
    axes: str | None = None
    frame_size: tuple[float, float] | None = None
    extractor: str | None = None
    detector_model: str | Path | None = None
    pose_model: str | Path | None = None
    device: str = "auto"

    def suited_to(self, identity: str) -> "Reading":
        """Unless an extractor was asked for, with the one that made a model's training poses."""
        fits = not self.extractor and identity in PRESETS
        return dataclasses.replace(self, extractor=identity) if fits else self

    @property
    def choice(self) -> ExtractorChoice:
        detector, pose = (Path(x) if x else None for x in (self.detector_model, self.pose_model))
        return ExtractorChoice(self.extractor, detector, pose, self.device)
