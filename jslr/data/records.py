"""What a shard stores of a clip, and the way back."""

import dataclasses
import hashlib
from typing import Any

import numpy as np

from jslr.pose.clip import PoseClip
from jslr.pose.normalise import seen_parts
from jslr.pose.skeleton import WHOLEBODY_JOINTS

_CAMERA = ("width", "height", "fps")


@dataclasses.dataclass(frozen=True)
class ClipInfo:
    id: str
    label: str
    split: str = "train"
    signer: str = ""
    source: str = ""


@dataclasses.dataclass(frozen=True)
class Content:
    """A clip's stored fields, with what the dataset's index says of them."""

    fields: dict[str, Any]
    frames: int
    recording: str  # equal for the same recording under two names
    parts: tuple[str, ...] = ()


def digest(*chunks: bytes) -> str:
    return hashlib.sha256(b"".join(chunks)).hexdigest()[:16]


def pose_content(clip: PoseClip) -> Content:
    keypoints, scores = clip.keypoints.astype("<f4"), clip.scores.astype("<f4")
    camera = {name: float(getattr(clip, name)) for name in _CAMERA}
    return Content(
        {"keypoints": keypoints, "scores": scores, **camera},
        len(keypoints),
        digest(keypoints.tobytes(), scores.tobytes()),
        tuple(sorted(seen_parts(clip))),
    )


def decode_pose(fields: Any) -> PoseClip:
    """`fields` is the feature map of a parsed `Example` message."""

    def floats(name: str) -> np.ndarray:
        return np.frombuffer(fields[name].bytes_list.value[0], "<f4")

    return PoseClip(
        floats("keypoints").reshape(-1, WHOLEBODY_JOINTS, 2),
        floats("scores").reshape(-1, WHOLEBODY_JOINTS),
        *(fields[name].float_list.value[0] for name in _CAMERA),
    )


def tfds_features() -> Any:
    from tensorflow_datasets.core import features  # only writers pay for this import

    def per_frame(*shape: int) -> Any:
        return features.Tensor(shape=(None, *shape), dtype=np.float32, encoding="bytes")

    return features.FeaturesDict(
        {
            **{name: features.Text() for name in ("id", "label", "signer", "source")},
            **dict.fromkeys(_CAMERA, np.float32),
            "keypoints": per_frame(WHOLEBODY_JOINTS, 2),
            "scores": per_frame(WHOLEBODY_JOINTS),
        }
    )
