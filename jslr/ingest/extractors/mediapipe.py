"""MediaPipe's models as an extractor: find people, follow each body, and crop hands and face."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from jslr.ingest.extractors import Person
from jslr.ingest.extractors.crops import Crop
from jslr.ingest.extractors.networks import Body, Networks
from jslr.ingest.poses import layouts
from jslr.ingest.tracking import most_prominent

_LAYOUT = layouts.with_parts({"body": 25, "face": 468, "left": 21, "right": 21})[0]
# Among the body's points. The left side's is given, and the right side's follows it.
_NOSE, _EYES, _MOUTH, _SHOULDER, _WRIST, _LITTLE_FINGER, _INDEX_FINGER = (
    0,
    (2, 5),
    9,
    11,
    15,
    17,
    19,
)
_PALM = [0, 1, 2, 3, 5, 6, 9, 10, 13, 14, 17, 18]  # the joints that place a hand's next crop
_VISIBLE, _MAYBE_VISIBLE = 0.5, 0.1
_CELLS, _CHANGE = 16, 24  # across a person's box; of a cell's mean colour, out of 255
_SEARCH_SECONDS = 1.0  # between searches for newcomers
_SOON_SECONDS = 0.25  # between searches of an empty scene, or of one in which something else moves
_BODY_SECONDS = 0.3  # the longest that a body goes unchecked, where only hands are wanted


class MediaPipe:
    fps, longest_side = 15.0, 1280

    def __init__(self, folder: Path | None = None) -> None:
        self._networks = Networks(folder)

    def tracker(self, parts: Sequence[str]) -> "Scene":
        return Scene(self._networks, parts)


@dataclasses.dataclass
class _Followed:
    body: Body
    checked: float  # when the body was
    hands: list[np.ndarray | None] = dataclasses.field(default_factory=lambda: [None, None])
    face: np.ndarray | None = None

    @property
    def box(self) -> np.ndarray:
        """Around the head and chest, so that it does not change as the arms move."""
        left, right = self.body.points[_SHOULDER : _SHOULDER + 2]
        neck = (left + right) / 2
        reach = max(abs(left - right), 1.3 * abs(neck - self.body.points[_NOSE]))
        return np.array([neck.real, neck.imag] * 2) + reach * np.array([-0.7, -1, 0.7, 1])

    def person(self) -> Person:
        parts = self.body.points[:25], self.face, *self.hands
        points = np.concatenate(
            [
                np.full(size, np.nan) if part is None else part
                for part, (_, size) in zip(parts, _LAYOUT.parts, strict=True)
            ]
        )
        seen = np.isfinite(points)
        seen[:25] = self.body.visibility[:25] > _VISIBLE
        points = _LAYOUT.to_wholebody(np.where(seen, points, 0)[None])[0]
        scores = _LAYOUT.to_wholebody(seen[None])[0].astype(np.float32)
        return Person(self.box, np.column_stack([points.real, points.imag]), scores)


class Scene:
    """The people of one clip or stream."""

    def __init__(self, networks: Networks, parts: Sequence[str]) -> None:
        self._networks, self._parts = networks, parts
        self._people: list[_Followed] = []
        self._cell, self._cells = 1, np.zeros(0, np.int16)
        self._searched = self._searched_closely = -math.inf

    def __call__(self, image: np.ndarray, time: float) -> list[Person]:
        picture, had_people = Image.fromarray(image), bool(self._people)
        changes = self._changes(picture)
        if not len(changes) and time - self._searched < _SEARCH_SECONDS:
            return [each.person() for each in self._people]
        self._people = [each for each in self._people if self._follow(each, picture, time)]
        if had_people and not self._people:
            self._searched = -math.inf
        for view in self._views(picture, time, changes):
            self._search(picture, view, time)
        boxes = np.reshape([each.box for each in self._people], (-1, 4))
        self._people = [self._people[at] for at in most_prominent(boxes, picture.width)]
        for each in self._people:
            if "hands" in self._parts:
                self._find_hands(each, picture, time)
            if "face" in self._parts:
                each.face = self._face(each, picture)
        return [each.person() for each in self._people]

    def _changes(self, picture: Image.Image) -> np.ndarray:
        """The centres of the cells, of a fingertip's size, that differ from the last look."""
        widths = (each.box[2] - each.box[0] for each in self._people)
        cell = max(1, round(min(widths, default=picture.width / 4) / _CELLS))
        cell = self._cell if 0.7 < cell / self._cell < 1.4 else cell
        cells, before = np.asarray(picture.reduce(cell), np.int16), self._cells
        if cells.shape != before.shape:
            changes = np.array([np.nan])  # somewhere
        else:
            rows, columns, _ = np.nonzero(np.abs(cells - before) > _CHANGE)
            changes = (columns + 0.5 + 1j * (rows + 0.5)) * cell
        if len(changes):
            self._cell, self._cells = cell, cells
        return changes

    def _follow(self, followed: _Followed, picture: Image.Image, time: float) -> bool:
        """The body is the costliest part, and hands that are held need it only now and then."""
        if "body" not in self._parts:
            held = sum(hand is not None for hand in followed.hands)
            if time - followed.checked < _BODY_SECONDS * (0.3, 0.6, 1)[held]:
                return True
        return self._check_body(followed, picture, time)

    def _check_body(self, followed: _Followed, picture: Image.Image, time: float) -> bool:
        if body := self._networks.body(picture, followed.body.next_crop):
            followed.body, followed.checked = body, time
        return body is not None

    def _search(self, picture: Image.Image, view: Crop, time: float) -> None:
        for face, crop in self._networks.people(picture, view):
            noses = (each.body.points[_NOSE] for each in self._people)
            is_new = all(abs(nose - face.centre) > abs(face.up) for nose in noses)
            if is_new and (body := self._networks.body(picture, crop)):
                self._people.append(_Followed(body, time))

    def _views(self, picture: Image.Image, time: float, changes: np.ndarray) -> Iterator[Crop]:
        """The whole picture now and then; and closer views, in which a small signer is found."""
        side = 0.6 * min(picture.size)
        if time - self._searched >= (_SEARCH_SECONDS if self._people else _SOON_SECONDS):
            self._searched = time
            yield Crop(complex(*picture.size) / 2, -1j * max(picture.size))
        for left, _, right, _ in (each.box for each in self._people):
            changes = changes[np.abs(changes.real - (left + right) / 2) > 1.2 * (right - left)]
        waited = time - self._searched_closely
        if self._people and len(changes) and waited >= _SOON_SECONDS:  # someone else may move there
            self._searched_closely = time
            yield Crop(changes[np.argsort(changes.real)[len(changes) // 2]], -1j * side)
        elif not self._people and waited >= _SEARCH_SECONDS:
            self._searched_closely = time
            xs, ys = (
                np.linspace(side / 2, length - side / 2, min(math.ceil(1.15 * length / side), 6))
                for length in picture.size
            )
            yield from (Crop(complex(x, y), -1j * side) for y in ys for x in xs)

    def _find_hands(self, followed: _Followed, picture: Image.Image, time: float) -> None:
        before = followed.hands
        found: list[np.ndarray | None] = [None, None]
        for side, last in enumerate(before):
            held = None if last is None else _crop_around_hand(last)
            if held and followed.checked < time:
                hand = found[side] = self._networks.hand(picture, held)
                if hand is not None and held.is_near(_crop_around_hand(hand)):
                    continue
                self._check_body(followed, picture, time)
            if followed.checked == time:
                found[side] = self._hand_at_wrist(followed.body, side, held, picture)
        followed.hands = _own_hands(found, followed.body)

    def _hand_at_wrist(
        self, body: Body, side: int, held: Crop | None, picture: Image.Image
    ) -> np.ndarray | None:
        wrist, little, index = body.points[np.add([_WRIST, _LITTLE_FINGER, _INDEX_FINGER], side)]
        middle = (2 * index + little) / 3
        rough = Crop.along(middle, middle - wrist, 5.4 * abs(middle - wrist), shift=0.1 / 2.7)
        if body.visibility[_WRIST + side] < _MAYBE_VISIBLE or not _in_view(rough, picture):
            return None
        crop = self._networks.hand_crop(picture, rough)
        # A hand's own joints give the better crop, unless it has moved since.
        crops = [crop] if not held else [held, crop] if held.is_near(crop) else [crop, held]
        hands = (self._networks.hand(picture, each) for each in crops if _in_view(each, picture))
        return next((hand for hand in hands if hand is not None), None)

    def _face(self, followed: _Followed, picture: Image.Image) -> np.ndarray | None:
        def crop_around(face: np.ndarray) -> Crop:
            return Crop.around(face, -1j * (face[263] - face[33]), 1.5)  # by the eyes' corners

        if followed.face is not None:
            face = self._networks.face(picture, crop_around(followed.face))
            if face is not None:
                return face
        points = followed.body.points
        eyes, mouth = points[list(_EYES)], points[_MOUTH : _MOUTH + 2].mean()
        side = 3.6 * max(abs(eyes.mean() - mouth), abs(eyes[0] - eyes[1]))
        rough = Crop.along((eyes.mean() + mouth) / 2, eyes.mean() - mouth, side)
        face = self._networks.face(picture, rough)
        return None if face is None else self._networks.face(picture, crop_around(face))


def _in_view(crop: Crop, picture: Image.Image) -> bool:
    margin, (x, y) = 0.25 * abs(crop.up), (crop.centre.real, crop.centre.imag)
    return (
        margin > 1
        and -margin < x < picture.width + margin
        and -margin < y < picture.height + margin
    )


def _crop_around_hand(hand: np.ndarray) -> Crop:
    knuckles = ((hand[5] + hand[13]) / 2 + hand[9]) / 2
    return Crop.around(hand[_PALM], knuckles - hand[0], 2.0, shift=0.1)


def _own_hands(hands: list[np.ndarray | None], body: Body) -> list[np.ndarray | None]:
    """Where hands are close, both crops may find the same one. It goes to the nearer wrist."""
    left, right = hands
    if left is None or right is None:
        return hands
    if np.abs(left - right).mean() > 0.25 * np.abs(left - left[0]).max():
        return hands
    gaps = np.abs(body.points[_WRIST : _WRIST + 2] - left[0])
    return [left, None] if gaps[0] < gaps[1] else [None, right]
