import dataclasses
import json
import shutil

import jax
import numpy as np
import pytest
from orbax.checkpoint import v1 as ocp

import jslr as api
from jslr.data import synthetic
from jslr.evaluation.validation import Validation
from tests.helpers import jslr, metrics, snapshot


def change_weights(folder):
    """As changed bytes would, where Orbax does not notice them."""
    items = ocp.load_checkpointables(folder)
    items["weights"] = jax.tree.map(lambda x: x * np.float32(1.001), items["weights"])
    shutil.rmtree(folder)
    ocp.save_checkpointables(folder, items)


def one_line(capsys):
    (line,) = capsys.readouterr().err.splitlines()
    return line


@pytest.fixture
def best_then_latest(config_file, tmp_path, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr(Validation, "__call__", lambda _, __, at: {"val_top1": 1 / at.step})
        api.train(config_file, tmp_path / "run")
    capsys.readouterr()
    return tmp_path / "run"


def test_changed_weights_are_refused_and_overwrite_nothing(best_then_latest, capsys):
    change_weights(best_then_latest / "checkpoints" / "20")
    before = snapshot(best_then_latest)
    assert jslr("evaluate", best_then_latest) == 1
    assert "20 is damaged: the checksum" in one_line(capsys)
    assert snapshot(best_then_latest) == before


def test_a_damaged_latest_checkpoint_gives_way_to_the_best(best_then_latest, config_file, capsys):
    for path in (best_then_latest / "checkpoints" / "40").rglob("*"):
        if path.is_file():
            path.write_bytes(path.read_bytes()[:20])
    assert api.evaluate(best_then_latest)["step"] == 20
    assert "Using the checkpoint of step 20" in one_line(capsys)
    losses = metrics(best_then_latest)
    api.train(config_file, best_then_latest)
    assert "Resuming from step 20" in capsys.readouterr().err
    assert [step for step, _ in metrics(best_then_latest)] == [step for step, _ in losses]


def test_a_bad_line_or_a_missing_key_names_its_file(run, tmp_path, capsys):
    (run / "metrics.jsonl").write_text('{"step": 1}\n{"st\n')
    assert jslr("compare", run, "--out", tmp_path / "a.png") == 1
    assert "metrics.jsonl, line 2" in one_line(capsys)
    whole = (run / "run.json").read_text()
    for section, key in ((None, "labels"), ("config", "similarity"), ("config", "pose")):
        stored = json.loads(whole)
        del (stored[section] if section else stored)[key]
        (run / "run.json").write_text(json.dumps(stored))
        assert jslr("evaluate", run) == 1
        assert "run.json is damaged" in one_line(capsys)


def test_fine_tuning_never_ends_below_its_start_and_keeps_its_parts(
    config_file, dataset, clips, tmp_path, capsys
):
    hands = [
        (info, dataclasses.replace(x, scores=x.scores * (np.arange(133) > 90))) for info, x in clips
    ]
    synthetic.write_synthetic(tmp_path / "hands", hands)
    start = api.train(config_file, tmp_path / "start", {"data.dir": tmp_path / "hands"})
    harmful = {"init_from": start.workdir, "optimizer.learning_rate": 3.0, "steps": 4}
    tuned = api.train(config_file, tmp_path / "tuned", harmful)
    assert "data.parts=body,face,hands" in capsys.readouterr().err
    assert tuned.best_step == 0 and api.load(tuned).model.description.parts == ("hands",)
    before = api.evaluate(start, dataset, split="val", support=dataset)
    assert api.evaluate(tuned, split="val")["top1"] == before["top1"]
    asked = api.train(config_file, tmp_path / "asked", harmful | {"data.parts": "body,hands"})
    assert api.load(asked).model.description.parts == ("body", "hands")
