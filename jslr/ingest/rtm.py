"""Whole-body poses from video, through rtmlib."""

import contextlib
import io
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jslr import console
from jslr.errors import ClipError, UserError, require
from jslr.extras import import_extra
from jslr.ingest.entries import Span
from jslr.ingest.extractors import ExtractorChoice
from jslr.ingest.tracking import ABSENT, signer_among_boxes
from jslr.ingest.video import Video, open_video, steady_frames
from jslr.pose.clip import PoseClip
from jslr.pose.skeleton import WHOLEBODY_JOINTS

_BATCH = 16
_CUDA = "CUDAExecutionProvider"


class PoseExtractor:
    """Keeps no state between clips, so threads can share it."""

    def __init__(self, choice: ExtractorChoice) -> None:
        rtmlib, onnxruntime = import_extra("rtmlib", "pose"), import_extra("onnxruntime", "pose")
        cuda = choice.device == "cuda" or (
            choice.device == "auto" and _CUDA in onnxruntime.get_available_providers()
        )
        detector, pose = choice.models
        self._detector, self._pose = (
            _load(rtmlib.YOLOX, detector, cuda),
            _load(rtmlib.RTMPose, pose, cuda),
        )
        if cuda and _CUDA not in self._pose.session.get_providers():
            console.note(
                "CUDA is not usable, so onnxruntime extracts poses on the CPU, far more slowly. "
                "Install onnxruntime-gpu in place of onnxruntime, with its CUDA libraries."
            )
        self._input = self._pose.session.get_inputs()[0]
        self._batch = 1 if isinstance(self._input.shape[0], int) else _BATCH
        # rtmlib takes a detector's size as (height, width), and a pose model's the other way.
        self._detector.model_input_size = _input_size(self._detector, (640, 640))
        self._pose.model_input_size = _input_size(self._pose, (384, 288))[::-1]

    def __call__(self, path: Path, span: Span) -> PoseClip:
        """Decodes twice, so that the signer is chosen from the whole clip with no frame kept."""
        with open_video(path) as video:
            # YOLOX was trained on BGR, and the pose models on RGB.
            images = (np.ascontiguousarray(rgb[..., ::-1]) for rgb in _images(video, span))
            detections = [np.reshape(self._detector(image), (-1, 4)) for image in images]
        chosen = enumerate(signer_among_boxes(detections, video.width))
        boxes = {frame: detections[frame][box] for frame, box in chosen if box != ABSENT}
        if not boxes:
            raise ClipError("nobody is seen in it")

        keypoints = np.zeros((len(detections), WHOLEBODY_JOINTS, 2), np.float32)
        scores = np.zeros(keypoints.shape[:2], np.float32)
        with open_video(path) as video:
            crops = (
                (frame, *self._pose.preprocess(image, boxes[frame]))
                for frame, image in enumerate(_images(video, span))
                if frame in boxes
            )
            while batch := list(itertools.islice(crops, self._batch)):
                for frame, points, confidence in self._estimate(batch):
                    keypoints[frame], scores[frame] = points, confidence
        order, fps = steady_frames(video.times)
        return PoseClip(keypoints[order], scores[order], video.width, video.height, fps)

    def _estimate(self, batch: list[Any]) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        images = np.stack([crop.transpose(2, 0, 1) for _, crop, *_ in batch], dtype=np.float32)
        outputs = self._pose.session.run(None, {self._input.name: images})
        require(
            len(outputs) == 2 and outputs[0].shape[1] == WHOLEBODY_JOINTS,
            f"The pose model must be a whole-body RTMPose, with {WHOLEBODY_JOINTS} joints.",
        )
        for at, (frame, _, centre, scale) in enumerate(batch):
            points, scores = self._pose.postprocess(
                [x[at : at + 1] for x in outputs], centre, scale
            )
            yield frame, points[0], scores[0]


def _images(video: Video, span: Span) -> Iterator[np.ndarray]:
    for frame in video.frames(span):
        yield np.ascontiguousarray(video.pictures.rgb(frame, video.width, video.height))


def _load(tool: Any, model: str, cuda: bool) -> Any:
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            return tool(model, backend="onnxruntime", device="cuda" if cuda else "cpu")
    except Exception as error:  # from the network, the archive or onnxruntime
        raise UserError(
            f"The model {model} could not be loaded: {error}\n"
            "Local files can be given with --detector-model and --pose-model."
        ) from error


def _input_size(tool: Any, usual: tuple[int, int]) -> tuple[int, ...]:
    size = tuple(tool.session.get_inputs()[0].shape[2:])
    return size if all(isinstance(side, int) for side in size) else usual
