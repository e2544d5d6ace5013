"""The table of joint layouts, each mapped to COCO-WholeBody."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Mapping

import numpy as np

from jslr.errors import require
from jslr.pose.skeleton import FACE, HAND_JOINTS, LEFT_HAND, RIGHT_HAND, WHOLEBODY_JOINTS

COCO, MEDIAPIPE, OPENPOSE = "COCO-WholeBody", "MediaPipe Holistic", "OpenPose"
PARTS = ("body", "face", "left", "right")  # in their usual order
_FIRST_JOINTS = dict(zip(PARTS, (0, FACE, LEFT_HAND, RIGHT_HAND), strict=True))
_MEDIAPIPE_BODY = (0, 2, 5, 7, 8, 11, 12, 13, 14, 15, 16, 23, 24, 25, 26, 27, 28)
_MEDIAPIPE_FACE = (
    162, 234, 93, 58, 172, 136, 149, 148, 152, 377, 378, 365, 397, 288, 323, 454, 389,  # jaw
    71, 63, 105, 66, 107, 336, 296, 334, 293, 301,  # eyebrows
    168, 197, 5, 4, 75, 97, 2, 326, 305,  # nose
    33, 160, 158, 133, 153, 144, 362, 385, 387, 263, 373, 380,  # eyes
    61, 39, 37, 0, 267, 269, 291, 405, 314, 17, 84, 181,  # outer lips
    78, 82, 13, 312, 308, 317, 14, 87,  # inner lips
)  # fmt: skip
_HANDS = {(side, HAND_JOINTS): range(HAND_JOINTS) for side in ("left", "right")}
# For a part of so many points: which of them are COCO-WholeBody's joints of that part, in order.
POINTS: dict[str, Mapping[tuple[str, int], Iterable[int]]] = {
    MEDIAPIPE: {
        ("body", 33): _MEDIAPIPE_BODY,
        ("body", 25): _MEDIAPIPE_BODY[:13],  # without the legs
        ("face", 468): _MEDIAPIPE_FACE,
        ("face", 478): _MEDIAPIPE_FACE,  # with the irises
        **_HANDS,
    },
    COCO: {("body", 23): range(23), ("body", 17): range(17), ("face", 68): range(68), **_HANDS},
    OPENPOSE: {
        ("body", 25): (0, 16, 15, 18, 17, 5, 2, 6, 3, 7, 4, 12, 9),
        ("body", 18): (0, 15, 14, 17, 16, 5, 2, 6, 3, 7, 4, 11, 8),
        ("face", 70): range(68),
        **_HANDS,
    },
}
# The parts that are found in one array: the family, and the sizes of body, face, left and right.
_ARRAYS = (
    (COCO, 23, 68, 21, 21),
    (MEDIAPIPE, 33, 468, 21, 21),
    (MEDIAPIPE, 33, 478, 21, 21),
    (MEDIAPIPE, 33, 0, 21, 21),
    (MEDIAPIPE, 25, 0, 21, 21),
    (MEDIAPIPE, 0, 0, 21, 21),
    (MEDIAPIPE, 0, 0, 0, 21),
    (OPENPOSE, 25, 70, 21, 21),
    (OPENPOSE, 25, 0, 21, 21),
)
_FAMILY_WORDS = {"coco": COCO, "mediapipe": MEDIAPIPE, "openpose": OPENPOSE}


@dataclasses.dataclass(frozen=True)
class Layout:
    family: str
    parts: tuple[tuple[str, int], ...]  # each one's name and size, in the array's order

    def __str__(self) -> str:
        return f"{self.family} ({', '.join(name for name, _ in self.parts)})"

    @property
    def flag(self) -> str:
        word = next(word for word, family in _FAMILY_WORDS.items() if family == self.family)
        return ",".join([word, *dict(self.parts)])

    @functools.cached_property
    def size(self) -> int:
        return sum(size for _, size in self.parts)

    @functools.cached_property
    def is_usual(self) -> bool:
        return [*dict(self.parts)] == [part for part in PARTS if part in dict(self.parts)]

    @functools.cached_property
    def _sources(self) -> tuple[np.ndarray, np.ndarray]:
        pairs, start = list[tuple[int, int]](), 0
        for name, size in self.parts:
            points = (start + point for point in POINTS[self.family][name, size])
            pairs += enumerate(points, _FIRST_JOINTS[name])
            start += size
        joints, sources = np.array(pairs).T
        return joints, sources

    def to_wholebody(self, values: np.ndarray) -> np.ndarray:
        """(frames, points, ...) to (frames, 133, ...), with zeros for the joints that it lacks."""
        if self.size == WHOLEBODY_JOINTS and self.is_usual:
            return values
        joints, sources = self._sources
        mapped = np.zeros((len(values), WHOLEBODY_JOINTS, *values.shape[2:]), values.dtype)
        mapped[:, joints] = values[:, sources]
        return mapped


def with_parts(sizes: Mapping[str, int]) -> list[Layout]:
    """The layouts that have these parts, in this order."""
    parts = tuple(sizes.items())
    return [Layout(name, parts) for name, known in POINTS.items() if set(parts) <= known.keys()]


@functools.cache
def candidates(flag: str | None = None) -> dict[int, list[Layout]]:
    """By number of points, the usual order first. `flag` is the value of --layout."""
    words = [word.strip() for word in (flag or "").lower().split(",") if word.strip()]
    order = tuple(word for word in words if word not in _FAMILY_WORDS)
    families = {_FAMILY_WORDS[word] for word in words if word in _FAMILY_WORDS}
    found: dict[int, list[Layout]] = {}
    for family, *sizes in _ARRAYS:
        usual = [part for part in zip(PARTS, sizes, strict=True) if part[1]]
        usual = [("left", HAND_JOINTS)] if order == ("left",) and len(usual) == 1 else usual
        for parts in itertools.permutations(usual) if family in (families or POINTS) else ():
            layout, names = Layout(family, parts), tuple(dict(parts))
            # Which hand comes first is not in question: each goes to its own wrist later.
            left_first = [name for name in names if name in ("left", "right")] != ["right", "left"]
            if names == order if order else layout.is_usual if families else left_first:
                found.setdefault(layout.size, []).append(layout)
    require(
        found,
        f"--layout is {flag!r}. Give one of {', '.join(_FAMILY_WORDS)}, or the parts in their "
        "order, as in body,left,right,face.",
    )
    return found
