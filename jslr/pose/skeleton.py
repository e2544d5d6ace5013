"""Joint sets: which COCO-WholeBody joints an encoder sees, and how they connect."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable

import numpy as np

WHOLEBODY_JOINTS = 133
NOSE, LEFT_SHOULDER, RIGHT_SHOULDER, LEFT_WRIST, RIGHT_WRIST = 0, 5, 6, 9, 10
FACE, NOSE_TIP, LEFT_HAND, RIGHT_HAND = 23, 53, 91, 112
HAND_JOINTS = 21
# COCO-WholeBody has no neck; normalisation appends the shoulders' midpoint under this number.
NECK = WHOLEBODY_JOINTS

_MIRROR_PAIRS = [
    *((joint, joint + 1) for joint in range(1, 17, 2)),  # body
    *((23 + at, 39 - at) for at in range(8)),  # jaw
    *((40 + at, 49 - at) for at in range(5)),  # eyebrows
    *zip(range(59, 65), (68, 67, 66, 65, 70, 69), strict=True),  # eyes
    *((83, 87), (84, 86), (88, 90)),  # inner lips
    *((LEFT_HAND + at, RIGHT_HAND + at) for at in range(HAND_JOINTS)),
]
_MIRROR = dict(_MIRROR_PAIRS) | {right: left for left, right in _MIRROR_PAIRS}

Edges = tuple[tuple[int, int], ...]


@dataclasses.dataclass(frozen=True)
class Part:
    """A subgraph of the skeleton. Every number is a COCO-WholeBody joint."""

    joints: tuple[int, ...]
    edges: Edges
    root: int | None = None  # the joint this part is centred on
    anchor: int | None = None  # the body joint it hangs from

    def adjacency(self) -> np.ndarray:
        """(2, receiver, sender): self and neighbours, each over the receiver's degree + 1."""
        links = np.zeros((len(self.joints),) * 2, np.float32)
        for edge in self.edges:
            first, second = map(self.joints.index, edge)
            links[first, second] = links[second, first] = 1
        return np.stack([np.eye(len(links), dtype=np.float32), links]) / (links.sum(1)[:, None] + 1)


@dataclasses.dataclass(frozen=True)
class JointSet:
    """The four parts. Pose features hold their joints side by side, in this order."""

    body: Part
    left: Part
    right: Part
    face: Part

    @property
    def parts(self) -> tuple[Part, Part, Part, Part]:
        return self.body, self.left, self.right, self.face

    @functools.cached_property
    def joints(self) -> tuple[int, ...]:
        return tuple(joint for part in self.parts for joint in part.joints)

    @property
    def mirror_order(self) -> np.ndarray:
        """For each joint, the position of its counterpart on the other side."""
        return np.array([self.joints.index(_MIRROR.get(joint, joint)) for joint in self.joints])

    @property
    def hands(self) -> slice:
        return slice(self.span(self.left).start, self.span(self.right).stop)

    def span(self, part: Part) -> slice:
        """Where `part` lies along the joint axis of pose features."""
        start = self.joints.index(part.joints[0])
        return slice(start, start + len(part.joints))


def _path(joints: Iterable[int]) -> Edges:
    return tuple(itertools.pairwise(joints))


def _ring(joints: range) -> Edges:
    return _path([*joints, joints[0]])


def _hand(root: int, wrist: int) -> Part:
    knuckles = range(root + 1, root + HAND_JOINTS, 4)
    edges = sum((_path([root, *range(knuckle, knuckle + 4)]) for knuckle in knuckles), ())
    return Part(tuple(range(root, root + HAND_JOINTS)), edges, root, wrist)


def _face(paths: list[range], rings: list[range]) -> Part:
    joints = tuple(itertools.chain(*paths, *rings))
    outlines = sum([*map(_path, paths), *map(_ring, rings)], ())
    spokes = tuple((NOSE_TIP, joint) for joint in joints)
    return Part((*joints, NOSE_TIP), outlines + spokes, NOSE_TIP, NOSE)


_UPPER_BODY = (NOSE, *range(3, 11))
_EARS_AND_ARMS = ((NOSE, 3), (NOSE, 4), (5, 7), (7, 9), (6, 8), (8, 10))
_HANDS = _hand(LEFT_HAND, LEFT_WRIST), _hand(RIGHT_HAND, RIGHT_WRIST)
_JAW, _INNER_LIPS = range(23, 40, 2), range(83, 91)
_EYEBROWS, _EYES = [range(40, 45), range(45, 50)], [range(59, 65), range(65, 71)]

JOINT_SETS = {
    "paper": JointSet(
        Part(_UPPER_BODY, (*_EARS_AND_ARMS, (NOSE, 5), (NOSE, 6))),
        *_HANDS,
        _face([_JAW], [_INNER_LIPS]),
    ),
    "expressive": JointSet(
        Part((*_UPPER_BODY, NECK), (*_EARS_AND_ARMS, (NOSE, NECK), (NECK, 5), (NECK, 6))),
        *_HANDS,
        _face([_JAW, *_EYEBROWS], [_INNER_LIPS, *_EYES]),
    ),
}
