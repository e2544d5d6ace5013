"""What the studio's page can ask for. One thread at a time may use it."""

import collections
import dataclasses
import datetime
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from jslr.data.labels import clean_label
from jslr.data.records import unpacked
from jslr.errors import UserError, require
from jslr.ingest.extractors.following import Follower
from jslr.ingest.recordings import SIGNER_MEMORY
from jslr.pose import skeleton
from jslr.pose.clip import PoseClip
from jslr.recognition.bursts import Bursts, as_clip
from jslr.recognition.dictionary import Dictionary, editing
from jslr.recognition.recognizer import Recognizer
from jslr.recognition.spotting import Spotter

Answer = dict[str, Any]
_LIVE_PATIENCE, _TAKE_PATIENCE = 0.4, 0.9  # seconds of stillness that end a sign
_SHORTEST_TAKE = 0.5
_MOST_CAMERAS = 8


@dataclasses.dataclass
class _Camera:
    """One tab's stream."""

    follower: Follower
    takes: Bursts = dataclasses.field(default_factory=lambda: Bursts(_TAKE_PATIENCE))
    spotter: Spotter | None = None
    label: str = ""  # that is being recorded
    time: float = -1.0


class Workshop:
    def __init__(self, recognizer: Recognizer, path: Path) -> None:
        self._recognizer, self._path = recognizer, path
        self._cameras: collections.OrderedDict[str, _Camera] = collections.OrderedDict()
        self._held: tuple[object, Dictionary | None] = None, None
        self._parts = tuple({*recognizer.reader.parts, "hands"})
        # Loading and compiling now spares the first sign the wait.
        recognizer.spotter(self._own())
        clip_input = recognizer.model.encoding.input
        recognizer.model.embed(clip_input.source([clip_input.blank_frame[None]]))
        self._camera("").follower.pose(np.zeros((8, 8, 3), np.uint8), 0)

    def state(self) -> Answer:
        own, layout = self._own(), skeleton.JOINT_SETS["paper"]
        return {
            "file": self._path.name,
            "model": self._recognizer.model.path.stem,
            "version": self._version(),
            "examples": [
                {"id": x.id, "label": x.label, "name": x.name, "replays": x.recording in own.clips}
                for x in own.listed()
            ]
            if own
            else [],
            "bones": [part.edges for part in (layout.body, layout.left, layout.right)],
        }

    def frame(self, tab: str, image: np.ndarray, time: float, label: str, own: bool) -> Answer:
        """With a `label`, each finished movement is saved as a take of it. Else it is looked up."""
        camera, label = self._camera(tab), clean_label(label)
        require(time > camera.time, "The frames' times must rise.")
        person, size = camera.follower.pose(image, time), (image.shape[1], image.shape[0])
        if label != camera.label:
            camera.takes, camera.spotter = Bursts(_TAKE_PATIENCE), None
        camera.time, camera.label = time, label
        answer: Answer = {"points": _points(person.keypoints, person.scores, size)}
        answer["seen"] = (
            "hands"
            if person.scores[skeleton.LEFT_HAND :].any()
            else "body"
            if person.scores.any()
            else "nobody"
        )
        if label:
            burst = camera.takes.add(time, person.keypoints, person.scores)
            answer["moving"] = camera.takes.is_open
            if burst and not burst.finished:
                camera.takes = Bursts(_TAKE_PATIENCE)
                answer["error"] = (
                    "That was too long for one sign. Lower your hands after each take."
                )
            elif burst and burst.frames[-1].time - burst.frames[0].time >= _SHORTEST_TAKE:
                answer |= self._take(label, as_clip(burst.frames, *size))
        else:
            dictionary = self._among(own)
            spotter = camera.spotter = camera.spotter or self._recognizer.spotter(
                dictionary, patience=_LIVE_PATIENCE
            )
            spotter.matcher, passed = self._recognizer.matcher(dictionary), spotter.passed_over
            spots = spotter.add(time, person.keypoints, person.scores, size)
            answer |= {
                "spots": list(map(dataclasses.asdict, spots)),
                "moving": spotter.sees_movement,
            }
            answer["no_sign"] = spotter.passed_over > passed
        return answer | {"version": self._version()}

    def look_up(self, video: Path, own: bool) -> Answer:
        try:
            (prediction,) = self._recognizer.predict([video], self._among(own))
        except UserError as error:
            raise UserError(str(error).replace(str(video), "That file cannot be used")) from error
        return dataclasses.asdict(prediction) | {"clip": ""}

    def replay(self, example: str) -> Answer:
        own = self._own()
        found = [x.recording for x in own.listed() if x.id == example] if own else []
        clip = unpacked(own.clips[found[0]]) if own and found and found[0] in own.clips else None
        if not isinstance(clip, PoseClip):
            raise UserError("That take is gone, or its movements were not kept.")
        seen = clip.keypoints[clip.scores > 0]
        low, side = seen.min(0), 1.1 * np.ptp(seen, axis=0).max() or 1
        origin = low + np.ptp(seen, axis=0) / 2 - side / 2
        frames = zip(clip.keypoints - origin, clip.scores, strict=True)
        return {"fps": clip.fps or 25, "frames": [_points(*x, (side, side)) for x in frames]}

    def remove(self, example: str) -> Answer:
        return self._edit(lambda own: own.without_examples([example]))

    def relabel(self, example: str, label: str) -> Answer:
        return self._edit(lambda own: own.moved(example, label))

    def _take(self, label: str, clip: PoseClip) -> Answer:
        name = f"studio {datetime.datetime.now():%Y-%m-%d %H:%M:%S}"
        with editing(self._path) as stored:
            changed = self._recognizer.enroll({label: [vars(clip) | {"name": name}]}, stored)
            changed.save(self._path)
        return {"saved": label}

    def _edit(self, change: Callable[[Dictionary], Dictionary]) -> Answer:
        with editing(self._path) as stored:
            if stored is None:
                raise UserError(f"{self._path} is gone.")
            change(stored).save(self._path)
        return self.state()

    def _version(self) -> str:
        """Each save makes a new file."""
        stat = self._path.stat() if self._path.exists() else None
        return f"{stat.st_ino}-{stat.st_mtime_ns}" if stat and stat.st_size else ""

    def _own(self) -> Dictionary | None:
        """As it is on disk now, whoever changed it. None without any sign."""
        if (version := self._version()) != self._held[0]:
            own = self._recognizer.dictionary(self._path) if version else None
            self._held = version, own if own and own.signs else None
        return self._held[1]

    def _among(self, own: bool) -> Dictionary:
        return (self._own() if own else None) or self._recognizer.dictionary()

    def _camera(self, tab: str) -> _Camera:
        if tab not in self._cameras:
            extractor = self._recognizer.reader.extractor
            self._cameras[tab] = _Camera(Follower(extractor, self._parts, SIGNER_MEMORY))
        self._cameras.move_to_end(tab)
        if len(self._cameras) > _MOST_CAMERAS:
            self._cameras.popitem(last=False)
        return self._cameras[tab]


def _points(keypoints: np.ndarray, scores: np.ndarray, size: tuple[float, float]) -> list[Any]:
    """In shares of the picture; None where unseen."""
    points = np.round(keypoints.astype(float) / size, 4)
    seen = (scores > 0.3) & np.isfinite(points).all(1)
    return [point if shown else None for point, shown in zip(points.tolist(), seen, strict=True)]
