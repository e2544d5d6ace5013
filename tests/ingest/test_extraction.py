"""Through real rtmlib and onnxruntime, with models that find coloured marks."""

import json
import os
import types

import numpy as np
import pytest
from PIL import Image

from jslr import extras
from jslr.data.dataset import Dataset
from jslr.data.records import decode_pose
from tests.helpers import jslr
from tests.videos import detector_model, pose_model, scene, write_video

onnxruntime = pytest.importorskip("onnxruntime")
rtmlib = pytest.importorskip("rtmlib", exc_type=ImportError)  # its OpenCV needs libGL

MARKS = [(66 + at, 30 + 2 * at) for at in range(20)]


def signer(at):
    return (56, 10, 104, 84), MARKS[at]


def bystander(left, bottom):
    return (left, 30, left + 24, bottom), (left + 12, 50)


@pytest.fixture
def models(tmp_path):
    detector, pose = detector_model(tmp_path / "detector.onnx"), pose_model(tmp_path / "pose.onnx")
    return "--detector-model", detector, "--pose-model", pose


def extract(tmp_path, videos, *flags):
    for name, images in videos.items():
        write_video(tmp_path / "signs" / "sign" / f"{name}.mp4", images)
    assert jslr("prepare", tmp_path / "signs", "--out", tmp_path / "out", *flags) == 0
    split = Dataset(tmp_path / "out").split("train")
    return [decode_pose(split.record(at)) for at in range(len(split))]


@pytest.mark.parametrize("batch", ["batch", 1])
def test_one_signer_is_followed_among_bystanders(tmp_path, models, batch):
    pose_model(models[-1], batch)
    crowd = [
        scene(
            signer(at),
            *[bystander(2, 92)] * (at < 8),
            *[bystander(134, 70 + 22 * (at % 2))] * (at > 4),
        )
        for at in range(20)
    ]
    alone = [scene(bystander(134, 92))] * 3
    clip, next_clip = extract(tmp_path, {"a": crowd, "b": alone}, *models)
    np.testing.assert_allclose(clip.keypoints[:, 100], MARKS, atol=2)
    np.testing.assert_allclose(next_clip.keypoints[:, 0], [(146, 50)] * 3, atol=2)
    assert (clip.width, clip.height, clip.fps) == (160, 96, 25) and clip.scores.min() > 0.3
    assert Dataset(tmp_path / "out").origin.extractor.startswith("onnx:")


def test_frames_without_the_signer_are_unseen_and_nobody_is_refused(tmp_path, models):
    gappy = [
        scene(),
        *(scene(signer(at)) for at in (1, 2)),
        scene(bystander(2, 92)),
        scene(signer(4)),
    ]
    (clip,) = extract(tmp_path, {"gappy": gappy, "nobody": [scene()] * 3}, *models)
    assert clip.scores.any(1).tolist() == [False, True, True, False, True]
    assert "nobody.mp4,sign,nobody is seen" in (tmp_path / "out" / "skipped.csv").read_text()


@pytest.mark.filterwarnings("ignore:Specified provider")
@pytest.mark.skipif(
    "CUDAExecutionProvider" in onnxruntime.get_available_providers(), reason="has CUDA"
)
def test_a_fall_back_to_the_cpu_is_said(tmp_path, models, capsys):
    extract(tmp_path, {"a": [scene(signer(0))]}, *models, "--device", "cuda")
    assert "extracts poses on the CPU" in capsys.readouterr().err


def test_a_missing_model_file_is_not_taken_for_a_url(tmp_path, capsys):
    write_video(tmp_path / "signs" / "sign" / "a.mp4", [scene()])
    assert (
        jslr("prepare", tmp_path / "signs", "--out", tmp_path / "out", "--pose-model", "typo.onnx")
        == 1
    )
    assert "no ONNX model at typo.onnx" in capsys.readouterr().err


def test_preview_draws_and_writes_no_dataset(tmp_path, models):
    write_video(tmp_path / "signs" / "sign" / "a.mp4", [scene(signer(0))] * 3)
    flags = "--out", tmp_path / "out", "--preview", tmp_path / "look"
    assert jslr("prepare", tmp_path / "signs", *flags, *models) == 0
    first = np.asarray(Image.open(tmp_path / "look" / "1_a.png"))[:360, :600]
    drawn = np.argwhere((first == (0xB3, 0xBA, 0xC7)).all(-1)).mean(0)[::-1]
    np.testing.assert_allclose(drawn * 96 / 360, MARKS[0], atol=2)
    assert not (tmp_path / "out").exists()


def test_predict_takes_videos(finished_run, tmp_path, models):
    path = write_video(tmp_path / "a.mp4", [scene(signer(at)) for at in range(6)])
    assert jslr("predict", finished_run, path, *models, "--json", tmp_path / "out.json") == 0
    assert len(json.loads((tmp_path / "out.json").read_text())[0]["signs"]) == 5


def test_two_boxes_on_one_person_are_one_and_a_couch_is_nobody(tmp_path, models, monkeypatch):
    signer_box, wider, couch = (56, 10, 104, 84, 0.9), (50, 8, 110, 90, 0.8), (0, 0, 160, 96, 0.9)
    frames = iter([[signer_box, couch, *[wider] * (at == 5)] for at in range(20)])

    def detect(*_):
        boxes = np.float32([next(frames)])
        return [boxes, np.array([[0, 57, 0][: boxes.shape[1]]])]

    monkeypatch.setattr(rtmlib.YOLOX, "inference", detect)
    (clip,) = extract(tmp_path, {"a": [scene(signer(at)) for at in range(20)]}, *models)
    np.testing.assert_allclose(clip.keypoints[:, 100], MARKS, atol=2)


def test_without_rtmpose_the_cause_and_the_other_extractor_are_named(tmp_path, monkeypatch, capsys):
    def no_libgl(name):
        assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
        raise ImportError("libGL.so.1: cannot open shared object file: No such file or directory")

    write_video(tmp_path / "signs" / "sign" / "a.mp4", [scene()])
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    monkeypatch.setattr(extras, "importlib", types.SimpleNamespace(import_module=no_libgl))
    assert jslr("prepare", tmp_path / "signs", "--out", tmp_path / "out") == 1
    said = capsys.readouterr().err
    assert "lacks the library libGL.so.1" in said and "--extractor mediapipe" in said
