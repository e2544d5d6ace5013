import json

import numpy as np
import pytest

import jslr as api
from jslr.data import synthetic
from jslr.recognition import annotations, bursts
from jslr.recognition.matching import Sign
from jslr.recognition.spotting import Spot
from tests.helpers import jslr, save_pose
from tests.videos import counting, write_video

LABELS = ["<img onerror=x> & --> é", *(f"sign {at}" for at in range(1, 8))]


@pytest.fixture(scope="module")
def takes():
    """Four of each of twelve signs."""
    clips = [clip for _, clip in synthetic.demo_clips({"new": (12, 4)}, seed=3)]
    return [clips[at : at + 4] for at in range(0, len(clips), 4)]


@pytest.fixture(scope="module")
def recognizer():
    return api.load("asl2000")


@pytest.fixture(scope="module")
def dictionary(recognizer, takes):
    pairs = zip(LABELS, takes, strict=False)
    return recognizer.enroll({label: list(map(vars, clips[:3])) for label, clips in pairs})


def joined(clips, hands_leave, pause=25):
    """A recording, and the seconds at which each clip's middle lies."""
    keypoints, scores, middles = [], [], []
    for clip in clips:
        middles.append((sum(map(len, scores)) + pause + len(clip.scores) / 2) / 25)
        frames = np.pad(np.arange(len(clip.scores)), pause, "edge")
        keypoints.append(clip.keypoints[frames])
        scores.append(clip.scores[frames])
        if hands_leave:
            scores[-1][:pause, 91:] = scores[-1][-pause:, 91:] = 0
    return {
        "keypoints": np.concatenate(keypoints),
        "scores": np.concatenate(scores),
        "fps": 25,
    }, middles


@pytest.mark.parametrize("hands_leave", [True, False])
def test_signs_are_found_in_their_places(dictionary, takes, tmp_path, hands_leave):
    pympi = pytest.importorskip("pympi")
    order = [0, 3, 3, 5]
    recording, middles = joined([takes[at][0] for at in order], hands_leave)
    np.savez(tmp_path / "lesson.npz", **recording)
    dictionary.save(tmp_path / "mine.npz")
    flags = "--dictionary", tmp_path / "mine.npz", "--json", tmp_path / "a.json"
    assert (
        jslr("spot", "asl2000", tmp_path / "lesson.npz", *flags, "--out", tmp_path / "a.eaf") == 0
    )
    spots = json.loads((tmp_path / "a.json").read_text())
    assert [spot["label"] for spot in spots] == [LABELS[at] for at in order]
    assert all(spot["start"] < at < spot["end"] for spot, at in zip(spots, middles, strict=True))

    read = pympi.Eaf(str(tmp_path / "a.eaf"))
    wanted = [(round(1000 * x["start"]), round(1000 * x["end"]), x["label"]) for x in spots]
    assert sorted(read.get_annotation_data_for_tier("Signs")) == wanted
    assert len(read.get_annotation_data_for_tier("Runners-up")) == 4
    read.to_file(str(tmp_path / "a.eaf"))  # as ELAN would, after someone's corrections
    assert jslr("spot", "asl2000", tmp_path / "lesson.npz", "--out", tmp_path / "a.eaf") == 1


def test_rest_an_empty_room_and_other_signs_pass_in_silence(recognizer, dictionary, takes):
    spotter, rng, clip = recognizer.spotter(dictionary), np.random.default_rng(0), takes[0][0]
    for at in range(1500):
        points = clip.keypoints[15] + rng.normal(0, 0.5, (133, 2))
        assert not spotter.add(at / 25, points, clip.scores[15] * (at < 750))
    recording, _ = joined([clips[3] for clips in takes[8:]], True)
    frames = enumerate(zip(recording["keypoints"], recording["scores"], strict=True), 1500)
    assert len([spot for at, pose in frames for spot in spotter.add(at / 25, *pose)]) <= 1
    assert spotter.passed_over >= 3


def test_endless_movement_stays_bounded_and_in_order(recognizer, dictionary, takes):
    recording, _ = joined([takes[at % 8][1] for at in range(24)], False, pause=0)
    spotter, spots = recognizer.spotter(dictionary), []
    for at, pose in enumerate(zip(recording["keypoints"], recording["scores"], strict=True)):
        spots += spotter.add(at / 25, *pose)
        assert len(spotter._bursts._frames) <= 25 * bursts.MOST_SECONDS + 2
    times = [time for spot in spots + spotter.finish() for time in (spot.start, spot.end)]
    assert times == sorted(times) and len(times) >= 2 * 18


def test_predict_says_when_a_clip_holds_several_signs(takes, tmp_path, capsys):
    np.savez(tmp_path / "three.npz", **joined([takes[at][0] for at in range(3)], True)[0])
    np.savez(tmp_path / "one.npz", **joined(takes[0][:1], False, pause=50)[0])
    for name in ("three", "one"):
        assert jslr("predict", "asl2000", tmp_path / f"{name}.npz") == 0
        assert ("several signs" in capsys.readouterr().out) == (name == "three")


def test_a_pose_file_needs_its_rate(takes, tmp_path, capsys):
    path = save_pose(tmp_path / "a.npz", takes[0][0], fps=None)
    assert jslr("spot", "asl2000", path) == 1 and "--fps" in capsys.readouterr().err
    assert jslr("spot", "asl2000", path, "--fps", 29.97) == 0


def test_subtitles_keep_labels_as_text_and_elan_links_the_video(tmp_path):
    spots = [Spot(3661.5, 3662.25, LABELS[0], 0.9, [Sign("b", 0.1)])]
    cue = "01:01:01.500 --> 01:01:02.250\n&lt;img onerror=x&gt; &amp; --&gt; é\n"
    assert annotations.webvtt(spots).decode().endswith(cue)
    video = write_video(tmp_path / "my lesson.mp4", counting(2))
    assert b'RELATIVE_MEDIA_URL="./../my%20lesson.mp4"' in annotations.eaf(
        spots, video, tmp_path / "x"
    )
