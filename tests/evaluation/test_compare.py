import json

import pytest
from PIL import Image

import jslr as api
from tests.helpers import jslr, save_pose


def test_seeds_share_a_row_and_differing_keys_are_columns(config_file, tmp_path, capsys):
    changes = {"a": {}, "b": {"seed": 1}, "c": {"optimizer.learning_rate": 0.002}}
    runs = [
        api.train(config_file, tmp_path / name, change | {"steps": 8}).workdir
        for name, change in changes.items()
    ]
    capsys.readouterr()
    out = "--out", tmp_path / "c.png", "--json", tmp_path / "c.json"
    assert jslr("compare", *runs, runs[0], *out) == 0
    header, _, first, second = capsys.readouterr().out.splitlines()[:4]
    assert header.replace(" ", "").startswith("|run|seeds|optimizer.learning_rate|scored")
    assert "±" in first and "0.002" in second
    rows = json.loads((tmp_path / "c.json").read_text())
    assert [each["top1"] for row in rows for each in row["results"]] == [
        api.evaluate(run)["top1"] for run in runs
    ]
    assert Image.open(tmp_path / "c.png").width > 1000


def test_evaluate_takes_a_folder_of_clips(finished_run, clips, tmp_path):
    for info, clip in clips:
        if info.split == "test":
            save_pose(tmp_path / info.label / "1.npz", clip)
    assert api.evaluate(finished_run, tmp_path)["top1"] == api.evaluate(finished_run)["top1"]


def test_a_grid_skips_a_cell_that_is_too_large(finished_run):
    result = api.evaluate(finished_run, split="train", way=[5, 50], shot=1, episodes=10)
    assert [cell["way"] for cell in result["grid"] + result["skipped"]] == [5, 50]
    with pytest.raises(api.UserError, match="50 classes"):
        api.evaluate(finished_run, split="train", way=50, shot=1)
