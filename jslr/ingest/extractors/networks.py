"""MediaPipe's published models on LiteRT, each from a crop to points in the image.

The anchors, value ranges and crop rules are those of the papers *BlazePose* and *MediaPipe Hands*,
and of the graphs in MediaPipe's repository.
"""

import contextlib
import os
import queue
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from jslr.ingest.extractors import store
from jslr.ingest.extractors.crops import Crop

_FILES = {
    "pose_detection.tflite": "9ba9dd3d42efaaba86b4ff0122b06f29c4122e756b329d89dca1e297fd8f866c",
    "pose_landmark_full.tflite": "e9a5c5cb17f736fafd4c2ec1da3b3d331d6edbe8a0d32395855aeb2cdfd64b9f",
    "hand_recrop.tflite": "67d996ce96f9d36fe17d2693022c6da93168026ab2f028f9e2365398d8ac7d5d",
    "hand_landmark_full.tflite": "11c272b891e1a99ab034208e23937a8008388cf11ed2a9d776ed3d01d0ba00e3",
    "face_landmark.tflite": "1055cb9d4a9ca8b8c688902a3a5194311138ba256bcc94e336d8373a5f30c814",
}
_PRESENT = 0.5
_HEAT_REACH = 3  # cells around a joint, on a heat map of 64
_CREATING, _GREETED = threading.Lock(), threading.Event()


def _anchors() -> np.ndarray:
    grids = []
    for cells, each in ((28, 2), (14, 2), (7, 6)):
        rows, columns = np.indices((cells, cells)) + 0.5
        grids.append(((columns + 1j * rows) * 224 / cells).ravel().repeat(each))
    return np.concatenate(grids)


_ANCHORS = _anchors()


class Body(NamedTuple):
    points: np.ndarray  # MediaPipe's 33
    visibility: np.ndarray
    next_crop: Crop


def _points(values: np.ndarray, width: int) -> np.ndarray:
    rows = values.reshape(-1, width).astype(float)
    return rows[:, 0] + 1j * rows[:, 1]


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-np.clip(logits, -50, 50)))


def _body_crop(hips: complex, top: complex) -> Crop:
    return Crop.along(hips, top - hips, 2.5 * abs(top - hips))


class Networks:
    """Threads can share it: each call borrows an interpreter that no other is using."""

    def __init__(self, folder: Path | None) -> None:
        folder = store.folder_of(folder)
        self._paths = store.stored(folder, _FILES, store.mediapipe_wheel(folder))
        self._idle: dict[str, queue.SimpleQueue[Any]] = {x: queue.SimpleQueue() for x in _FILES}

    def run(self, name: str, pixels: np.ndarray) -> list[np.ndarray]:
        idle = self._idle[f"{name}.tflite"]
        try:
            interpreter, given, wanted = idle.get_nowait()
        except queue.Empty:
            interpreter, given, wanted = _interpreter(self._paths[f"{name}.tflite"])
        interpreter.set_tensor(given, pixels[None])
        interpreter.invoke()
        outputs = [interpreter.get_tensor(index)[0] for index in wanted]
        idle.put((interpreter, given, wanted))
        return outputs

    def people(self, image: Image.Image, crop: Crop) -> list[tuple[Crop, Crop]]:
        """For each face in the crop, the surest first: its own crop, and that of its body."""
        values, logits = self.run("pose_detection", crop.pixels(image, 224, low=-1))
        sure = np.flatnonzero(logits[:, 0] > 0)
        sure = sure[np.argsort(-logits[sure, 0], kind="stable")]
        # The face's centre, its size, the middle of the hips, and a point above the head.
        points = values[sure, 0:8:2] + 1j * values[sure, 1:8:2]
        sizes, points = points[:, 1].real, points + _ANCHORS[sure, None]
        weights, left, found = _sigmoid(logits[sure, 0]), np.ones(len(sure), bool), []
        while left.any():
            first = left.argmax()
            same = left & (np.abs(points[:, 0] - points[first, 0]) <= abs(sizes[first]) / 2)
            face, _, hips, top = crop.to_image(np.average(points[same], 0, weights[same]), 224)
            side = abs(sizes[first] * crop.up) / 224
            found.append((Crop.along(face, -1j, side), _body_crop(hips, top)))
            left &= ~same
        return found

    def body(self, image: Image.Image, crop: Crop) -> Body | None:
        values, presence, _, heat, _ = self.run("pose_landmark_full", crop.pixels(image, 256))
        if presence[0] < _PRESENT:
            return None
        points = crop.to_image(_refined(_points(values, 5), heat), 256)
        return Body(points[:33], _sigmoid(values[3::5][:33]), _body_crop(*points[33:35]))

    def hand_crop(self, image: Image.Image, rough: Crop) -> Crop:
        (values,) = self.run("hand_recrop", rough.pixels(image, 256))
        centre, edge = rough.to_image(_points(values, 2), 256)
        return Crop.along(centre, centre - edge, 2 * abs(centre - edge), shift=0.1)

    def hand(self, image: Image.Image, crop: Crop) -> np.ndarray | None:
        values, presence, *_ = self.run("hand_landmark_full", crop.pixels(image, 224))
        return crop.to_image(_points(values, 3), 224) if presence[0] > _PRESENT else None

    def face(self, image: Image.Image, crop: Crop) -> np.ndarray | None:
        values, logit = self.run("face_landmark", crop.pixels(image, 192))
        return crop.to_image(_points(values, 3), 192) if logit.item() > 0 else None


def _refined(points: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """A joint moves to the centre of the heat around it, where that is sure."""
    steps = np.arange(-_HEAT_REACH, _HEAT_REACH + 1)
    columns = (points.real // 4).astype(int)[:, None, None] + steps
    rows = (points.imag // 4).astype(int)[:, None, None] + steps[:, None]
    inside = (np.minimum(rows, columns) >= 0) & (np.maximum(rows, columns) < len(heat))
    joints = np.arange(len(points))[:, None, None]
    weights = inside * _sigmoid(heat[rows % len(heat), columns % len(heat), joints])
    centres = 4 * (weights * (columns + 1j * rows)).sum((1, 2)) / (weights.sum((1, 2)) + 1e-9)
    return np.where(weights.max((1, 2)) >= _PRESENT, centres, points)


def _interpreter(path: Path) -> tuple[Any, int, list[int]]:
    from ai_edge_litert.interpreter import Interpreter

    with _CREATING, _without_greeting():
        interpreter = Interpreter(str(path), num_threads=1)
        interpreter.allocate_tensors()
    outputs = [each["index"] for each in interpreter.get_output_details()]
    return interpreter, interpreter.get_input_details()[0]["index"], outputs


@contextlib.contextmanager
def _without_greeting() -> Iterator[None]:
    """LiteRT announces its first model on stderr, and has no setting against that."""
    if _GREETED.is_set():
        yield
        return
    _GREETED.set()
    usual, nowhere = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 2)
    try:
        yield
    finally:
        os.dup2(usual, 2)
        os.close(usual)
        os.close(nowhere)
