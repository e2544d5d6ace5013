import os
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jslr.errors import ClipError
from jslr.ingest.poses.files import read_pose
from jslr.pose.normalise import PoseSettings, normalise
from tests.helpers import save_pose
from tests.poses import mediapipe


@pytest.fixture(scope="module")
def clip(clips):
    return clips[0][1]


def pickled(path, content, protocol=4):
    path.write_bytes(pickle.dumps(content, protocol))
    return path


def test_npy_with_and_without_scores(clip, tmp_path):
    np.save(tmp_path / "a.npy", np.dstack([clip.keypoints, clip.scores]))
    np.save(tmp_path / "b.npy", np.where(clip.scores[..., None] > 0, clip.keypoints, np.nan))
    np.testing.assert_allclose(read_pose(tmp_path / "a.npy").scores, clip.scores, rtol=1e-6)
    np.testing.assert_array_equal(read_pose(tmp_path / "b.npy").scores, clip.scores > 0)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_wlasl_pickles_in_fractions_with_a_bystander(clip, tmp_path, protocol):
    keypoints, scores = [], []
    for at, (points, confidence) in enumerate(
        zip(clip.keypoints / [640, 480], clip.scores, strict=True)
    ):
        people = [points, points / 5][: 1 + (at % 3 > 0)][:: -1 if at % 2 else 1]
        keypoints.append(np.array(people, np.float32))
        scores.append(np.array([confidence] * len(people)))
    content = {"keypoints": keypoints, "scores": scores, "fps": np.float32(25)}
    read = read_pose(pickled(tmp_path / "a.pkl", content, protocol), {"width": 640, "height": 480})
    np.testing.assert_allclose(
        normalise(read, PoseSettings()), normalise(clip, PoseSettings()), atol=1e-5
    )


def test_a_pickle_never_runs_code_or_explodes(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    bomb = [np.zeros(10**5)]
    for _ in range(30):
        bomb = [bomb, bomb]
    for content, cause in (
        (Trap(), "mkdir"),
        (np.array([{}]), "not of numbers"),
        (bomb, "far more values"),
    ):
        with pytest.raises(ClipError, match=cause):
            read_pose(pickled(tmp_path / "a.pkl", {"keypoints": content}))
    assert not (tmp_path / "ran").exists()


def test_pose_format_files(clip, tmp_path):
    library = pytest.importorskip("pose_format")
    from pose_format.numpy import NumPyPoseBody
    from pose_format.pose_header import PoseHeaderComponent, PoseHeaderDimensions

    names = {"POSE": 33, "FACE": 468, "LEFT_HAND": 21, "RIGHT_HAND": 21}
    parts = [
        PoseHeaderComponent(f"{name}_LANDMARKS", list(map(str, range(size))), [], [], "XYZC")
        for name, size in names.items()
    ]
    header = library.PoseHeader(0.2, PoseHeaderDimensions(640, 1200, 0), parts)
    points = np.concatenate(list(mediapipe(clip).values()), 1)[:, None]
    body = NumPyPoseBody(25, np.pad(points, [(0, 0)] * 3 + [(0, 1)]), points.any(-1) * 1.0)
    pose = library.Pose(header, body)
    reduced = pose.get_components([part.name for part in parts], {"FACE_LANDMARKS": ["4", "152"]})
    for each in (pose, reduced):
        with (tmp_path / "a.pose").open("wb") as file:
            each.write(file)
        read = read_pose(tmp_path / "a.pose")
        joints = [5, 10, 31, 53, 92, 132]  # a shoulder, a wrist, the chin, the nose, two fingers
        np.testing.assert_allclose(read.keypoints[:, joints], clip.keypoints[:, joints], rtol=1e-6)
        assert (read.width, read.height, read.fps) == (640, 1200, 25)


def test_an_unknown_layout_is_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((3, 140, 2)))
    with pytest.raises(ClipError, match="140 joints"):
        read_pose(tmp_path / "a.npy")


@pytest.mark.filterwarnings("ignore")
@given(
    suffix=st.sampled_from([".npz", ".npy", ".pkl"]),
    place=st.integers(0, 400),
    byte=st.integers(0, 255),
    cut=st.booleans(),
)
def test_a_damaged_file_is_read_or_refused_by_name(
    clip, tmp_path_factory, suffix, place, byte, cut
):
    path = tmp_path_factory.getbasetemp() / f"damaged{suffix}"
    writers = {".npz": lambda path, _: save_pose(path, clip), ".npy": np.save, ".pkl": pickled}
    writers[suffix](path, clip.keypoints)
    whole = path.read_bytes()
    path.write_bytes(whole[:place] + bytes([byte]) + whole[place + 1 :] * (not cut))
    try:
        assert read_pose(path).keypoints.shape[1:] == (133, 2)
    except ClipError as error:
        assert str(error)
