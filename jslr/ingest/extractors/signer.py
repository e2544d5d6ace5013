"""Telling the signer from bystanders, in a clip or as a stream goes by."""

import dataclasses
import math

import numpy as np

from jslr.ingest.extractors import Person
from jslr.ingest.tracking import Tracks, prominence
from jslr.pose import skeleton

_SIGNING_WEIGHT = 12  # a frame with moving hands counts as this many without
_SIGNING_SPEED = 0.4  # of a hand against the shoulders, in sides of the person's box a second
_CONFIDENT = 0.3
_RIVAL_SHARE = 0.6


@dataclasses.dataclass
class _Record:
    hands: np.ndarray
    time: float
    weight: float = 0.0
    signing: float = 0.0  # the weight of the frames in which the hands moved
    company: set[int] = dataclasses.field(default_factory=set)


class Signer:
    """The signer is whoever is largest, most central and longest in view, and moves their hands."""

    def __init__(self, memory: float = math.inf) -> None:
        """`memory` is the seconds over which the past fades."""
        self._tracks, self._memory = Tracks(), memory
        self._records: dict[int, _Record] = {}
        self._time = 0.0

    def numbered(self, people: list[Person], width: float, time: float) -> dict[int, Person]:
        """Takes in the people of the next frame."""
        fading = math.exp(min(self._time - time, 0) / self._memory)
        for number, record in list(self._records.items()):
            record.weight, record.signing = fading * record.weight, fading * record.signing
            if time - record.time > 3 * self._memory:
                del self._records[number]
        boxes = np.reshape([person.box for person in people], (-1, 4))
        found, self._time = dict(zip(self._tracks(boxes), people, strict=True)), time
        for number, person in found.items():
            hands, weight = _hands(person), float(prominence(person.box, width))
            record = self._records.setdefault(number, _Record(hands, time))
            side = math.sqrt(np.prod(person.box[2:] - person.box[:2]))
            reach = _SIGNING_SPEED * side * (time - record.time)
            moves = bool((np.abs(hands - record.hands) > reach).any())
            record.signing += _SIGNING_WEIGHT * weight * moves
            record.weight += weight * (_SIGNING_WEIGHT if moves else 1)
            record.hands, record.time = hands, time
            record.company = (record.company | found.keys()) & self._records.keys()
        return found

    @property
    def number(self) -> int | None:
        return max(self._records, key=lambda number: self._records[number].weight, default=None)

    @property
    def has_rival(self) -> bool:
        """Whether someone beside the signer signs about as much."""
        if (number := self.number) is None:
            return False
        least = _RIVAL_SHARE * self._records[number].weight
        return any(
            other != number and record.signing > least
            for other, record in self._records.items()
            if number in record.company or other in self._records[number].company
        )


def _hands(person: Person) -> np.ndarray:
    """Each hand's middle knuckle, from the middle of the shoulders; NaN if unseen."""
    knuckles, points = [skeleton.LEFT_HAND + 9, skeleton.RIGHT_HAND + 9], person.keypoints @ [1, 1j]
    shoulders = points[skeleton.LEFT_SHOULDER : skeleton.RIGHT_SHOULDER + 1].mean()
    return np.where(person.scores[knuckles] > _CONFIDENT, points[knuckles] - shoulders, np.nan)
