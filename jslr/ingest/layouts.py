"""Other extractors' joints, mapped to COCO-WholeBody."""

import numpy as np

from jslr.errors import ClipError
from jslr.pose.skeleton import HAND_JOINTS, LEFT_HAND, RIGHT_HAND, WHOLEBODY_JOINTS

MEDIAPIPE = "MediaPipe Holistic"
_FIRST_FACE_JOINT = 23
# For each of MediaPipe's parts, COCO-WholeBody joint -> the part's own point.
MEDIAPIPE_POINTS = {
    "body": dict(enumerate((0, 2, 5, 7, 8, 11, 12, 13, 14, 15, 16, 23, 24, 25, 26, 27, 28))),
    "face": dict(
        enumerate(
            (
                *(
                    162,
                    234,
                    93,
                    58,
                    172,
                    136,
                    149,
                    148,
                    152,
                    377,
                    378,
                    365,
                    397,
                    288,
                    323,
                    454,
                    389,
                ),
                *(71, 63, 105, 66, 107, 336, 296, 334, 293, 301),  # eyebrows
                *(168, 197, 5, 4, 75, 97, 2, 326, 305),  # nose
                *(33, 160, 158, 133, 153, 144, 362, 385, 387, 263, 373, 380),  # eyes
                *(61, 39, 37, 0, 267, 269, 291, 405, 314, 17, 84, 181),  # outer lips
                *(78, 82, 13, 312, 308, 317, 14, 87),  # inner lips
            ),
            _FIRST_FACE_JOINT,
        )
    ),
    "left": dict(enumerate(range(HAND_JOINTS), LEFT_HAND)),
    "right": dict(enumerate(range(HAND_JOINTS), RIGHT_HAND)),
}
_FULL_SIZES = {"body": 33, "face": 468, "left": HAND_JOINTS, "right": HAND_JOINTS}
_BODY_NUMBERS = {"NOSE": 0, "LEFT_EAR": 7, "RIGHT_EAR": 8} | {
    f"{side}_{joint}": 11 + 2 * down + across
    for down, joint in enumerate(("SHOULDER", "ELBOW", "WRIST"))
    for across, side in enumerate(("LEFT", "RIGHT"))
}
# Where each part starts in an array of so many points.
_STARTS = {
    75: {"body": 0, "left": 33, "right": 54},
    543: {"body": 0, "face": 33, "left": 501, "right": 522},
    553: {"body": 0, "face": 33, "left": 511, "right": 532},  # with the irises
}
_FACE_FIRST = {"face": 0, "left": 468, "body": 489, "right": 522}  # Google's Kaggle data


def mediapipe_sources(keypoints: np.ndarray, scores: np.ndarray) -> dict[int, int]:
    """COCO-WholeBody joint -> point of a MediaPipe array."""
    count = keypoints.shape[1]
    if count not in _STARTS:
        raise ClipError(
            f"it has {count} joints; jslr reads COCO-WholeBody's {WHOLEBODY_JOINTS} and "
            f"{MEDIAPIPE}'s {', '.join(map(str, _STARTS))}"
        )

    def nose_gap(starts: dict[str, int]) -> float:
        """Both the body and the face have a nose, and in the right order they coincide."""
        noses = [starts["body"], starts["face"] + 4]
        both = keypoints[(scores[:, noses] > 0).all(1)][:, noses]
        gaps = np.linalg.norm(both[:, 0] - both[:, 1], axis=-1)
        return float(np.median(gaps)) if len(gaps) else np.inf

    starts = _STARTS[count]
    if count == 543 and 2 * nose_gap(_FACE_FIRST) < nose_gap(starts):
        starts = _FACE_FIRST
    return {
        joint: start + point
        for part, start in starts.items()
        for joint, point in MEDIAPIPE_POINTS[part].items()
    }


def to_wholebody(values: np.ndarray, sources: dict[int, int]) -> np.ndarray:
    mapped = np.zeros((len(values), WHOLEBODY_JOINTS, *values.shape[2:]), np.float32)
    mapped[:, list(sources)] = values[:, list(sources.values())]
    return mapped


def mediapipe_numbers(part: str, names: list[str]) -> dict[int, int]:
    """MediaPipe's number -> position, for a part of which only some points may be kept."""
    if len(names) >= _FULL_SIZES[part]:
        return {at: at for at in range(len(names))}
    if part == "face":
        return {int(name): at for at, name in enumerate(names)}
    return {
        _BODY_NUMBERS[name]: at
        for at, name in enumerate(names)
        if part == "body" and name in _BODY_NUMBERS
    }
