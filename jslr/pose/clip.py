"""One signer's keypoints through one clip, as extracted."""

import dataclasses

import numpy as np

from jslr.errors import ClipError
from jslr.pose.skeleton import WHOLEBODY_JOINTS

MAX_FRAMES = 20_000  # over five minutes at 60 fps: far beyond an isolated sign
MAX_POSE_BYTES = 500_000_000


@dataclasses.dataclass(frozen=True)
class PoseClip:
    """COCO-WholeBody keypoints in pixels or frame fractions. A size or rate of 0 is unknown."""

    keypoints: np.ndarray  # (frames, 133, 2)
    scores: np.ndarray  # (frames, 133)
    width: float = 0.0
    height: float = 0.0
    fps: float = 0.0
    mapped_from: str = ""  # the layout that the file had, if another
    recording: str = ""  # the digest of the clip as it was read, if it has been mended since
    remarks: tuple[str, ...] = ()  # on what was assumed or mended, each to follow "3 clips: "

    def __post_init__(self) -> None:
        if self.keypoints.shape[1:] != (WHOLEBODY_JOINTS, 2):
            raise ClipError(
                f"keypoints have shape {self.keypoints.shape}, "
                f"not (frames, {WHOLEBODY_JOINTS}, 2) in COCO-WholeBody order"
            )
        if self.scores.shape != self.keypoints.shape[:2]:
            raise ClipError(
                f"scores have shape {self.scores.shape}, not {self.keypoints.shape[:2]}"
            )
        if not 0 < len(self.keypoints) <= MAX_FRAMES:
            raise ClipError(f"it has {len(self.keypoints)} frames; a clip has 1 to {MAX_FRAMES}")
