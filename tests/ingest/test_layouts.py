import dataclasses
import json
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jslr as api
from jslr.data.records import recording_of
from jslr.errors import ClipError, UserError
from jslr.ingest.poses.files import given_pose, read_pose
from jslr.ingest.reading import Reading
from jslr.pose.normalise import PoseSettings, normalise
from tests.helpers import assert_close, jslr
from tests.poses import LEFT, RIGHT, coco, mediapipe, openpose, seen_only, swapped

CAMERA = {"width": 640, "height": 480}


@pytest.fixture(scope="module")
def clean(clips):
    """With scores of 0 or 1, which is all that a file without scores can say."""
    chosen = []
    for _, clip in clips[::6]:
        keypoints = seen_only(clip)
        face = keypoints[:, 23:91]  # the generated one has no eyes, which a tracker's always has
        spread = keypoints[:, :1] + np.random.default_rng(0).uniform(-15, 15, (68, 2))
        face[:] = np.where(face.any(-1, keepdims=True), face, spread)
        chosen.append(
            dataclasses.replace(clip, keypoints=keypoints, scores=np.float32(keypoints.any(-1)))
        )
    return chosen


@pytest.fixture(scope="module")
def recognizer(finished_run):
    return api.load(finished_run)


def same(got, want, parts=("body", "hands", "face")):
    settings = PoseSettings(parts=parts, revision=1)  # which places no hands by the shoulders
    np.testing.assert_allclose(normalise(got, settings), normalise(want, settings), atol=1e-4)


@settings(max_examples=100)
@given(
    number=st.integers(0, 7),
    family=st.sampled_from([coco, mediapipe, lambda clip: mediapipe(clip, 478), openpose]),
    order=st.permutations(["body", "face", "left", "right"]),
    unit=st.sampled_from(["pixels", "fractions", "shoulders"]),
    mark=st.sampled_from([0, -1, -999, 9999, np.nan]),
    form=st.sampled_from(["array", "flat", "parts", (2, 0, 1), (1, 0, 2), "batch", "last person"]),
)
def test_any_layout_order_unit_and_mark_gives_the_same_embedding(
    recognizer, clean, number, family, order, unit, mark, form
):
    clip = clean[number]
    neck = clip.keypoints[:, 5:7].mean((0, 1))
    origin, scale = {"pixels": (0, 1), "fractions": (0, [640, 480]), "shoulders": (neck, 120)}[unit]
    parts = {
        name: np.where(points.any(-1, keepdims=True), (points - origin) / scale, mark)
        for name, points in family(clip).items()
    }
    array = np.concatenate([parts[name] for name in order], 1)
    forms = {
        "array": array,
        "flat": array.reshape(len(array), -1),
        "batch": array[None],
        "last person": array.transpose(2, 0, 1)[..., None],
    }
    if form == "parts":
        content = {f"{name}_landmarks": parts[name] for name in order}
    else:
        content = {"keypoints": forms[form] if form in forms else array.transpose(form)}
    assert_close(recognizer.embed([content | CAMERA]), recognizer.embed([vars(clip)]), 1e-4)


def test_a_clean_clip_is_left_exactly_as_it_is(clips):
    for _, clip in clips:
        read = given_pose(vars(clip))
        np.testing.assert_array_equal(read.keypoints, np.float32(clip.keypoints))
        np.testing.assert_array_equal(read.scores, np.float32(clip.scores))
        assert recording_of(read) == recording_of(clip)


@pytest.mark.parametrize(
    ("names", "values", "shown"),
    [
        ("body face left right", 1662, ("body", "hands", "face")),
        ("body left right", 258, ("body", "hands")),
        ("left right body", 225, ("body", "hands")),
        ("left right", 126, ("hands",)),
    ],
)
def test_beginners_rows_in_one_file_or_a_file_per_frame(
    clean, tmp_path, capsys, names, values, shown
):
    clip, rows = clean[0], []
    for name, points in ((name, mediapipe(clean[0])[name]) for name in names.split()):
        seen = points.any(-1, keepdims=True)
        extra = [-0.1 * seen, *[seen] * (name == "body" and values in (1662, 258))]
        rows.append(np.concatenate([points / [640, 480], *extra], -1).reshape(len(points), -1))
    rows = np.concatenate(rows, 1)
    assert rows.shape[1] == values
    (folder := tmp_path / "signs" / "hello" / "take").mkdir(parents=True)
    np.savez(folder.parent / "unnamed.npz", rows)
    for frame, row in enumerate(rows):
        np.save(folder / f"{frame}.npy", row)
    for path in (folder, folder.parent / "unnamed.npz"):
        same(read_pose(path, reading=Reading(frame_size=(640, 480))), clip, shown)
    assert jslr("prepare", tmp_path / "signs", "--out", tmp_path / "out") == 0
    said = capsys.readouterr().out
    assert f"MediaPipe Holistic ({', '.join(names.split())})" in said
    assert "2 clips of 1 signs" in said and "--frame-size" in said and "'hello'" in said


def test_kaggles_parquet(clean, tmp_path):
    pyarrow = pytest.importorskip("pyarrow")
    from pyarrow import parquet

    names = {"body": "pose", "face": "face", "left": "left_hand", "right": "right_hand"}
    rows = [
        {"frame": 20 + frame, "type": names[part], "landmark_index": at}
        | dict(zip("xy", (point / [640, 480] if point.any() else [np.nan] * 2), strict=True))
        for part, points in mediapipe(clean[0]).items()
        for frame in reversed(range(len(points)))
        for at, point in enumerate(points[frame])
    ]
    parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "a.parquet")
    same(read_pose(tmp_path / "a.parquet", CAMERA), clean[0])


def test_mmposes_json_and_a_folder_of_openposes(clean, tmp_path):
    clip, frames = clean[0], []
    for at, (points, scores) in enumerate(zip(clip.keypoints, clip.scores, strict=True)):
        points = np.where(scores[:, None] > 0, points, 77)
        people = [points, points / 4][: 1 + at % 2][::-1]
        instances = [{"keypoints": x.tolist(), "keypoint_scores": scores.tolist()} for x in people]
        frames.append({"frame_id": at, "instances": instances})
    for content in (frames, {"meta_info": {}, "instance_info": frames}):
        (tmp_path / "a.json").write_text(json.dumps(content))
        same(read_pose(tmp_path / "a.json"), clip)

    (tmp_path / "take").mkdir()
    names = {"body": "pose", "face": "face", "left": "hand_left", "right": "hand_right"}
    for at in range(len(clip.scores)):
        person = {"person_id": [-1], "pose_keypoints_3d": []} | {
            f"{names[part]}_keypoints_2d": np.c_[x[at], x[at].any(-1)].ravel().tolist()
            for part, x in openpose(clip).items()
        }
        content = {"version": 1.3, "people": [person]}
        (tmp_path / "take" / f"take_{at:012}_keypoints.json").write_text(json.dumps(content))
    same(read_pose(tmp_path / "take"), clip)


def test_a_pickles_start_and_end_are_applied(clean, tmp_path):
    clip, count = clean[0], len(clean[0].scores)
    arrays = {
        key: np.concatenate([vars(clip)[key][:9], vars(clip)[key]])
        for key in ("keypoints", "scores")
    }
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(arrays | {"start": 9, "end": 9 + count}))
    same(read_pose(tmp_path / "a.pkl"), clip)
    already_cut = vars(clip) | {"start": 500, "end": 500 + count}
    same(given_pose(already_cut), clip)


@pytest.mark.parametrize("frames", [np.s_[:], np.s_[3::6], np.s_[10:16]])
def test_each_hand_goes_to_its_wrist_or_follows_its_track(clean, frames):
    for clip in clean:
        mixed = {key: swapped(vars(clip)[key], frames) for key in ("keypoints", "scores")}
        read = given_pose(mixed)
        np.testing.assert_array_equal(read.keypoints, clip.keypoints)
        assert "swapped" in read.remarks[-1]
        if frames.start and np.abs(clip.keypoints[:, 9, 0] - clip.keypoints[:, 10, 0]).min() > 40:
            alone = given_pose(mixed["keypoints"][:, LEFT.start :])
            np.testing.assert_array_equal(alone.keypoints[:, RIGHT], clip.keypoints[:, RIGHT])


def test_what_fits_no_layout_or_several_is_refused_with_the_flag(clean):
    noise = np.random.default_rng(0).uniform(1, 400, (30, 133, 2))
    upside_down = clean[0].keypoints * [1, -1]
    for keypoints, cause in ((noise, "not shaped like one"), (upside_down, "head is not above")):
        with pytest.raises(ClipError, match=f"{cause}.*--layout"):
            given_pose(keypoints)
        assert len(given_pose(keypoints, Reading(layout="coco")).scores) == len(keypoints)
    short = np.stack([clean[0].keypoints[8:13] / (1 + at) for at in range(5)])
    short = short.transpose(3, 0, 2, 1)  # five people in five frames
    with pytest.raises(ClipError, match="--axes"):
        given_pose(short)
    assert len(given_pose(short, Reading(axes="values,people,joints,frames")).scores) == 5
    with pytest.raises(UserError, match="--layout is 'holistic'"):
        given_pose(noise, Reading(layout="holistic"))


@pytest.mark.parametrize("revision", [1, 2])
def test_zero_padding_is_dropped_without_trimming(clean, revision):
    padded = np.pad(clean[0].keypoints, ((3, 40), (0, 0), (0, 0)))
    settings = PoseSettings(revision=revision)
    np.testing.assert_array_equal(
        normalise(given_pose(padded), settings), normalise(clean[0], settings)
    )
    # Hands alone may be down in a blank frame, so an earlier model reads those as it trained.
    hands = normalise(given_pose(padded[:, LEFT.start :]), settings)
    assert len(hands) == len(clean[0].scores) + 43 * (revision == 1)


def test_a_small_file_of_gigabytes_is_refused_from_its_header(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", keypoints=np.broadcast_to(np.int8(0), (10**6, 133, 2)))
    tracemalloc.start()
    with pytest.raises(ClipError, match="over the limit"):
        read_pose(tmp_path / "a.npz")
    assert tracemalloc.get_traced_memory()[1] < 10**7
    tracemalloc.stop()
