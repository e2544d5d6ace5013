"""Which pose models to run. Importing this loads none of them."""

import dataclasses
import functools
import hashlib
from pathlib import Path

from jslr.errors import choose, require

_MODELS = "https://download.openmmlab.com/mmpose/v1/projects"
_YOLOX_M = "rtmposev1/onnx_sdk/yolox_m_8xb8-300e_humanart-c2c7a14a.zip"
_YOLOX_TINY = "rtmposev1/onnx_sdk/yolox_tiny_8xb8-300e_humanart-6f3252f9.zip"
_RTMPOSE = "rtmposev1/onnx_sdk/rtmpose-{}_simcc-ucoco_dw-ucoco_270e-{}_20230728.zip"
PRESETS = {  # detector, pose model
    "rtmpose-l": (_YOLOX_M, _RTMPOSE.format("l", "384x288-2438fd99")),
    "rtmpose-m": (_YOLOX_TINY, _RTMPOSE.format("m", "256x192-c8b76419")),
    "rtmw-x": (_YOLOX_M, "rtmw/onnx_sdk/rtmw-dw-x-l_simcc-cocktail14_270e-384x288_20231122.zip"),
}
DEFAULT_PRESET = "rtmpose-l"


@dataclasses.dataclass(frozen=True)
class ExtractorChoice:
    """A preset, either of whose models a local ONNX file can replace."""

    preset: str | None = None
    detector_model: Path | None = None
    pose_model: Path | None = None
    device: str = "auto"

    def __post_init__(self) -> None:
        for path in filter(None, (self.detector_model, self.pose_model)):
            require(path.is_file(), f"There is no ONNX model at {path}.")  # rtmlib would fetch it

    @property
    def models(self) -> tuple[str, str]:
        detector, pose = choose(PRESETS, self.preset or DEFAULT_PRESET, "--extractor")
        return (
            str(self.detector_model or f"{_MODELS}/{detector}"),
            str(self.pose_model or f"{_MODELS}/{pose}"),
        )

    @functools.cached_property
    def identity(self) -> str:
        """The preset's name, or the models' hashes, so that it holds on any machine."""
        preset = self.preset or DEFAULT_PRESET
        if not (self.detector_model or self.pose_model):
            return preset

        def name(path: Path | None) -> str:
            return f"onnx:{hashlib.sha256(path.read_bytes()).hexdigest()[:12]}" if path else preset

        return f"{name(self.pose_model)} after {name(self.detector_model)}"
