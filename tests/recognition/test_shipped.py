import dataclasses
import json

import numpy as np
import pytest

import jslr as api
from jslr.data import synthetic
from tests.helpers import assert_close, jslr, save_pose


@pytest.fixture(scope="module")
def recognizer():
    return api.load("asl2000")


def test_it_is_small_and_has_wlasls_signs(recognizer, capsys):
    assert recognizer.model.path.stat().st_size <= 8_000_000
    assert len(recognizer.dictionary().signs) == 2000
    assert jslr("similar", "asl2000", "Mother") == 0
    assert "mom" in capsys.readouterr().out.split()
    assert jslr("similar", "asl2000", "mothr") == 1
    assert "Did you mean 'mother'" in capsys.readouterr().err


def test_it_learns_new_signs_from_three_clips(tmp_path):
    for info, clip in synthetic.demo_clips({"new": (10, 5)}):
        folder = "signs" if info.signer < "new-3" else "queries"
        save_pose(tmp_path / folder / info.label / f"{info.signer}.npz", clip)
    mine, out = tmp_path / "mine.npz", tmp_path / "out.json"
    assert jslr("enroll", "asl2000", tmp_path / "signs", "--out", mine) == 0
    assert (
        jslr("predict", "asl2000", tmp_path / "queries", "--dictionary", mine, "--json", out) == 0
    )
    found = json.loads(out.read_text())
    assert np.mean([each["signs"][0]["label"] in each["clip"] for each in found]) >= 0.8
    assert all(each["known"] == (each["closeness"] >= each["threshold"]) for each in found)


def test_a_frozen_frame_is_no_moving_sign(recognizer, clips):
    signs = recognizer.enroll({info.label: [vars(clip)] for info, clip in clips[::6]})
    clip, jitter = clips[0][1], np.random.default_rng(0).normal(0, 0.5, (30, 133, 2))
    frozen = {"keypoints": clip.keypoints[[15] * 30] + jitter, "scores": clip.scores[[15] * 30]}
    assert [each.known for each in recognizer.predict([vars(clip), frozen], signs)] == [True, False]


def test_where_the_signer_stands_changes_nothing(recognizer, clips):
    clip = clips[0][1]
    moved = dataclasses.replace(clip, keypoints=clip.keypoints * 0.7 + [160, 40])
    fractions = dataclasses.replace(clip, keypoints=clip.keypoints / [640, 480])
    plain, *others = recognizer.embed([vars(each) for each in (clip, moved, fractions)])
    for other in others:
        assert_close(other, plain, 1e-3)


def test_fine_tuning_starts_from_it(recognizer, dataset, tmp_path):
    tuned = api.train("fine_tune", tmp_path / "run", {"data.dir": dataset, "steps": 2})
    before = api.evaluate("asl2000", dataset, split="val")
    assert api.evaluate(tuned, split="val")["top1"] >= before["top1"] > 0.5
    assert len(api.load(tuned).model.trained_on()) == len(recognizer.model.trained_on()) + 32
