"""What a user can say about how clips are read. Each field is the flag of its name."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from jslr.errors import require
from jslr.ingest.extractors.choice import DEFAULT_PRESET, PRESETS, ExtractorChoice, suited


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
    model_folder: str | Path | None = None
    fps: float | None = None

    def __post_init__(self) -> None:
        require(
            self.fps is None or 0 < self.fps <= 1000, "--fps must be above 0, and 1000 at most."
        )

    def suited_to(self, identity: str, parts: Sequence[str]) -> "Reading":
        """Unless an extractor was asked for, with the one that suits a model."""
        if self.extractor or self.detector_model or self.pose_model or self.device == "cuda":
            name = self.extractor or (identity if identity in PRESETS else DEFAULT_PRESET)
            return dataclasses.replace(self, extractor=name)
        return dataclasses.replace(self, extractor=suited(identity, parts))

    @property
    def choice(self) -> ExtractorChoice:
        places = self.detector_model, self.pose_model, self.model_folder
        detector, pose, folder = (Path(place) if place else None for place in places)
        return ExtractorChoice(
            self.extractor or DEFAULT_PRESET, detector, pose, self.device, folder
        )
