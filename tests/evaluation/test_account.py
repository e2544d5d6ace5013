import dataclasses
import json

import numpy as np
import pytest

import jslr as api
from jslr.data import synthetic
from tests.helpers import jslr, save_pose


def written(folder, clips, **changes):
    """`changes` gives each field of a clip's info as a function of the old info."""
    synthetic.write_synthetic(
        folder,
        [
            (dataclasses.replace(info, **{key: f(info) for key, f in changes.items()}), clip)
            for info, clip in clips
        ],
    )
    return folder


@pytest.mark.parametrize("protocol", ["episodic", "full", "kfold", None])
@pytest.mark.parametrize("form", ["run", "file"])
def test_relabelled_training_clips_are_counted(run, clips, tmp_path, protocol, form):
    def split(info):
        return "train" if info.signer in ("s-0", "s-1") else "test"

    data = written(tmp_path / "data", clips, label=lambda info: f"new {info.label}", split=split)
    if form == "file":
        api.load(run).export(run := tmp_path / "model.jslr")
    result = api.evaluate(run, data, protocol=protocol, episodes=200)
    # Two of the split's four signers were trained on.
    assert result["queries_trained_on"] == pytest.approx(result["queries"] / 2, rel=0.05)
    assert result["queries_by_training_signer"] == result["queries_trained_on"]
    rest = result["without"]["trained_on"]["queries"]
    assert rest == result["queries"] - result["queries_trained_on"]
    assert result["support"] == (
        "other clips of the same split" if protocol else "the dataset's own train split"
    )


def test_text_report_and_compare_give_the_account(run, clips, tmp_path, capsys):
    data = written(tmp_path / "data", clips, split=lambda info: "test")
    assert jslr("evaluate", run, "--data", data) == 0
    assert jslr("compare", run, "--data", data, "--out", tmp_path / "a.png") == 0
    assert jslr("report", run, "--data", data, "--out", tmp_path / "a.html") == 0
    text = capsys.readouterr().out + (tmp_path / "a.html").read_text()
    for remark in ("32 of 48 queries were trained on", "Support: the model", "by a signer who"):
        assert text.count(remark) == 3
    assert text.count("Without them, top-1 is") == 9


def test_a_fine_tuned_run_remembers_what_its_start_saw(run, config_file, clips, dataset, tmp_path):
    others = written(tmp_path / "others", synthetic.demo_clips({"train": (6, 4)}, seed=1))
    changes = {"init_from": run, "data.dir": others, "steps": 2}
    tuned = api.train(config_file, tmp_path / "tuned", changes)
    result = api.evaluate(tuned, dataset, split="train", protocol="full")
    assert result["queries_trained_on"] == result["queries"] == 32


def test_one_shared_name_does_not_choose_the_protocol(run, config_file, clips, tmp_path, capsys):
    def label(info):
        return info.label if info.label.endswith("0") or info.split == "train" else f"x{info.label}"

    def split(info):
        return "val" if info.split == "test" else info.split

    data = written(tmp_path / "data", clips, label=label, split=split)
    result = api.evaluate(run, data)
    assert result["protocol"] == "episodic" and "12% of the queries" in result["support_reason"]
    api.train(config_file, tmp_path / "new", {"data.dir": data, "steps": 2})
    assert "Validation is by episodes" in capsys.readouterr().err


def test_a_clip_without_a_hand_is_no_sign_and_wrong(run, clips, tmp_path, capsys):
    def handless(clip):
        return dataclasses.replace(clip, scores=clip.scores * (np.arange(133) < 91))

    changed = [(info, clip if info.signer != "s-5" else handless(clip)) for info, clip in clips]
    data = written(tmp_path / "data", changed, split=lambda info: "test")
    for protocol in ("global", "full", "kfold", "episodic"):
        result = api.evaluate(run, data, protocol=protocol)
        share = result["queries_without_hand"] / result["queries"]
        assert share == pytest.approx(1 / 6, abs=0.01)
        assert result["top10"] == pytest.approx(1 - share, abs=0.002)
    assert jslr("predict", run, save_pose(tmp_path / "a.npz", changed[5][1])) == 1
    assert "no hand is seen" in capsys.readouterr().err


def test_the_embedding_cache_is_made_anew_when_stale_or_cut(run, monkeypatch):
    def changed_by(change):
        (path,) = (run / "embeddings").glob("*-test.npz")
        change(path)
        before = path.read_bytes()
        assert api.evaluate(run)["queries"] == 8
        return path.read_bytes() != before

    def other_precision(_):
        stored = json.loads((run / "run.json").read_text())
        stored["config"]["compute"]["dtype"] = "bfloat16"
        (run / "run.json").write_text(json.dumps(stored))

    api.evaluate(run)
    assert not changed_by(lambda _: None)
    assert changed_by(lambda path: path.write_bytes(path.read_bytes()[:300]))
    assert changed_by(lambda _: monkeypatch.setattr(api, "__version__", "9.9"))
    assert changed_by(other_precision)
