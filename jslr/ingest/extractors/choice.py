"""Which pose models to run. Importing this loads none of them."""

import dataclasses
import functools
import hashlib
import importlib.util
from collections.abc import Sequence
from pathlib import Path

from jslr.errors import choose, require
from jslr.ingest.extractors import Extractor

_MODELS = "https://download.openmmlab.com/mmpose/v1/projects"
_YOLOX_M = "rtmposev1/onnx_sdk/yolox_m_8xb8-300e_humanart-c2c7a14a.zip"
_YOLOX_TINY = "rtmposev1/onnx_sdk/yolox_tiny_8xb8-300e_humanart-6f3252f9.zip"
_RTMPOSE = "rtmposev1/onnx_sdk/rtmpose-{}_simcc-ucoco_dw-ucoco_270e-{}_20230728.zip"
PRESETS = {  # detector, pose model
    "rtmpose-l": (_YOLOX_M, _RTMPOSE.format("l", "384x288-2438fd99")),
    "rtmpose-m": (_YOLOX_TINY, _RTMPOSE.format("m", "256x192-c8b76419")),
    "rtmw-x": (_YOLOX_M, "rtmw/onnx_sdk/rtmw-dw-x-l_simcc-cocktail14_270e-384x288_20231122.zip"),
}
MEDIAPIPE = "mediapipe"
NAMES = (*PRESETS, MEDIAPIPE)
DEFAULT_PRESET = "rtmpose-l"


@dataclasses.dataclass(frozen=True)
class ExtractorChoice:
    """An extractor by name. A local ONNX file can replace either of an RTMPose preset's models."""

    name: str = DEFAULT_PRESET
    detector_model: Path | None = None
    pose_model: Path | None = None
    device: str = "auto"
    model_folder: Path | None = None

    def __post_init__(self) -> None:
        choose(dict.fromkeys(NAMES), self.name, "--extractor")
        for path in filter(None, (self.detector_model, self.pose_model)):
            require(path.is_file(), f"There is no ONNX model at {path}.")  # rtmlib would fetch it
            require(self.name != MEDIAPIPE, f"{path} is for RTMPose, not --extractor {MEDIAPIPE}.")
        require(
            self.name != MEDIAPIPE or self.device != "cuda",
            f"--extractor {MEDIAPIPE} runs on the CPU only. Leave out --device cuda.",
        )

    @property
    def addresses(self) -> list[str]:
        return [f"{_MODELS}/{archive}" for archive in PRESETS[self.name]]

    @functools.cached_property
    def identity(self) -> str:
        """The name, or the models' hashes, so that it holds on any machine."""
        if not (self.detector_model or self.pose_model):
            return self.name

        def name(path: Path | None) -> str:
            return (
                f"onnx:{hashlib.sha256(path.read_bytes()).hexdigest()[:12]}" if path else self.name
            )

        return f"{name(self.pose_model)} after {name(self.detector_model)}"

    def load(self) -> Extractor:
        if self.name == MEDIAPIPE:
            from jslr.ingest.extractors.mediapipe import MediaPipe

            return MediaPipe(self.model_folder)
        from jslr.ingest.extractors.rtm import RTMPose

        return RTMPose(self)


def suited(identity: str, parts: Sequence[str]) -> str:
    """The extractor for a model whose training poses had this origin and these parts."""
    if identity in NAMES:
        return identity
    # Most pose files do not say what made them. RTMPose never gives hands without a body.
    unlike_rtm = identity.startswith("MediaPipe") or (not identity and "body" not in parts)
    return MEDIAPIPE if unlike_rtm or not importlib.util.find_spec("rtmlib") else DEFAULT_PRESET
