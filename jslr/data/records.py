"""What a shard stores of a clip, and the way back."""

import dataclasses
import hashlib
import io
from typing import Any

import numpy as np

from jslr.arrays import read_npz
from jslr.pose.clip import MAX_POSE_BYTES, PoseClip
from jslr.pose.normalise import seen_parts
from jslr.pose.skeleton import WHOLEBODY_JOINTS
from jslr.video.clip import FrameClip

CAMERA = ("width", "height", "fps")
Clip = PoseClip | FrameClip
Record = Any  # the feature map of a parsed `Example` message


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
    mapped_from: str = ""


def digest(*chunks: bytes) -> str:
    return hashlib.sha256(b"".join(chunks)).hexdigest()[:16]


def recording_of(clip: Clip) -> str:
    if isinstance(clip, FrameClip):
        return digest(*clip.jpegs)
    return clip.recording or digest(
        *(np.asarray(values, "<f4").tobytes() for values in (clip.keypoints, clip.scores))
    )


def content_of(clip: Clip) -> Content:
    fields: dict[str, Any] = {name: float(getattr(clip, name)) for name in CAMERA}
    if isinstance(clip, FrameClip):
        return Content(fields | {"frames": list(clip.jpegs)}, len(clip.jpegs), recording_of(clip))
    fields |= {
        "keypoints": np.asarray(clip.keypoints, "<f4"),
        "scores": np.asarray(clip.scores, "<f4"),
    }
    parts = tuple(sorted(seen_parts(clip)))
    return Content(fields, len(clip.keypoints), recording_of(clip), parts, clip.mapped_from)


def _camera(record: Record) -> list[Any]:
    return [record[name].float_list.value[0] for name in CAMERA]


def decode_pose(record: Record) -> PoseClip:
    def floats(name: str) -> np.ndarray:
        return np.frombuffer(record[name].bytes_list.value[0], "<f4")

    return PoseClip(
        floats("keypoints").reshape(-1, WHOLEBODY_JOINTS, 2),
        floats("scores").reshape(-1, WHOLEBODY_JOINTS),
        *_camera(record),
    )


def decode_frames(record: Record) -> FrameClip:
    return FrameClip(record["frames"].bytes_list.value, *_camera(record))


def tfds_features(modality: str) -> Any:
    from tensorflow_datasets.core import features  # only writers pay for this import

    def per_frame(*shape: int) -> Any:
        return features.Tensor(shape=(None, *shape), dtype=np.float32, encoding="bytes")

    # TFDS's own Image and Video features import TensorFlow.
    stored = {
        "pose": {
            "keypoints": per_frame(WHOLEBODY_JOINTS, 2),
            "scores": per_frame(WHOLEBODY_JOINTS),
        },
        "frames": {"frames": features.Sequence(features.Tensor(shape=(), dtype=np.str_))},
    }
    texts = {name: features.Text() for name in ("id", "label", "signer", "source")}
    return features.FeaturesDict(texts | dict.fromkeys(CAMERA, np.float32) | stored[modality])


def packed(clip: Clip) -> bytes:
    """A clip as the content of an .npz file."""
    content, fields = io.BytesIO(), {name: getattr(clip, name) for name in CAMERA}
    if isinstance(clip, FrameClip):
        jpegs = np.frombuffer(b"".join(clip.jpegs), np.uint8)
        np.savez(content, jpegs=jpegs, ends=np.cumsum(list(map(len, clip.jpegs))), **fields)
    else:
        np.savez_compressed(content, keypoints=clip.keypoints, scores=clip.scores, **fields)
    return content.getvalue()


def unpacked(content: bytes) -> Clip:
    arrays = read_npz(io.BytesIO(content), max(MAX_POSE_BYTES, 4 * len(content)))
    camera = [arrays[name].item() for name in CAMERA]
    if "jpegs" not in arrays:
        return PoseClip(arrays["keypoints"], arrays["scores"], *camera)
    jpegs = np.split(arrays["jpegs"], arrays["ends"][:-1])
    return FrameClip([jpeg.tobytes() for jpeg in jpegs], *camera)
