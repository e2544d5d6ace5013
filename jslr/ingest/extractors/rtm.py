"""RTMPose after a YOLOX detector, through rtmlib."""

import contextlib
import io
import math
import os
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from jslr import console
from jslr.errors import UserError, explained, require
from jslr.extras import import_extra
from jslr.ingest.extractors import Person, Tracker, store
from jslr.ingest.extractors.choice import MEDIAPIPE, ExtractorChoice
from jslr.ingest.tracking import most_prominent
from jslr.pose.skeleton import WHOLEBODY_JOINTS

_CUDA = "CUDAExecutionProvider"
_PERSON, _CONFIDENT = 0, 0.3  # among COCO's classes; of a box


class RTMPose:
    fps, longest_side = math.inf, 4096

    def __init__(self, choice: ExtractorChoice) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # onnxruntime reads it as it is imported
        try:
            onnxruntime, rtmlib = (import_extra(name, "pose") for name in ("onnxruntime", "rtmlib"))
            local = choice.detector_model, choice.pose_model
            detector, pose = (
                path or _fetched(address, choice.model_folder)
                for path, address in zip(local, choice.addresses, strict=True)
            )
        except UserError as error:
            raise UserError(
                f"{error}\nRTMPose cannot be had. --extractor {MEDIAPIPE} needs nothing more; "
                "--detector-model and --pose-model take local files."
            ) from error
        cuda = choice.device == "cuda" or (
            choice.device == "auto" and _CUDA in onnxruntime.get_available_providers()
        )
        if cuda and hasattr(onnxruntime, "preload_dlls"):  # finds the CUDA that pip installed
            with contextlib.redirect_stdout(io.StringIO()):
                onnxruntime.preload_dlls()
        self._detector = _load(rtmlib.YOLOX, detector, cuda)
        self._pose = _load(rtmlib.RTMPose, pose, cuda)
        if cuda and _CUDA not in self._pose.session.get_providers():
            console.note(
                "CUDA is not usable, so onnxruntime extracts poses on the CPU, far more slowly. "
                "Install onnxruntime-gpu in place of onnxruntime, with its CUDA libraries."
            )
        # rtmlib takes a detector's size as (height, width), and a pose model's the other way.
        self._detector.model_input_size = _input_size(self._detector, (640, 640))
        self._pose.model_input_size = _input_size(self._pose, (384, 288))[::-1]

    def tracker(self, parts: Sequence[str]) -> Tracker:
        return self._people

    def _people(self, image: np.ndarray, time: float) -> list[Person]:
        image, people = np.ascontiguousarray(image), []
        boxes = self._boxes(np.ascontiguousarray(image[..., ::-1]))  # YOLOX was trained on BGR
        for box in boxes[most_prominent(boxes, image.shape[1])]:
            crop, centre, scale = self._pose.preprocess(image, box)
            outputs = self._pose.inference(crop)
            require(
                len(outputs) == 2 and outputs[0].shape[1] == WHOLEBODY_JOINTS,
                f"The pose model must be a whole-body RTMPose, with {WHOLEBODY_JOINTS} joints.",
            )
            points, scores = self._pose.postprocess(outputs, centre, scale)
            people.append(Person(box, points[0], scores[0]))
        return people

    def _boxes(self, image: np.ndarray) -> np.ndarray:
        """Of people only, where rtmlib would give those of every class."""
        padded, ratio = self._detector.preprocess(image)
        found, *labels = self._detector.inference(padded)
        if found.shape[-1] == 5:  # the model has chosen its boxes
            is_person = labels[0][0] == _PERSON if labels else True
            return found[0, is_person & (found[0, :, 4] > _CONFIDENT), :4] / ratio
        return np.reshape(self._detector.postprocess(found[..., : 6 + _PERSON], ratio), (-1, 4))


def _fetched(address: str, folder: Path | None) -> Path:
    name = f"{PurePosixPath(address).stem}.onnx"
    return store.stored(store.folder_of(folder), {name: None}, store.from_address(address))[name]


def _load(tool: Any, model: Path, cuda: bool) -> Any:
    with explained(f"{model} could not be loaded"), contextlib.redirect_stdout(io.StringIO()):
        return tool(str(model), backend="onnxruntime", device="cuda" if cuda else "cpu")


def _input_size(tool: Any, usual: tuple[int, int]) -> tuple[int, ...]:
    size = tuple(tool.session.get_inputs()[0].shape[2:])
    return size if all(isinstance(side, int) for side in size) else usual
