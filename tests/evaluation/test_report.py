import base64
import dataclasses
import io
import json
import re
import shutil
from xml.etree import ElementTree

import pytest
from PIL import Image

from jslr.data import synthetic
from tests.helpers import ROOT, finish, jslr, metrics, start

ODD = ["<b>x</b>", "=1+1", "../x", "$a_$", "手話"]


def test_the_report_is_self_contained_and_keeps_labels_as_text(finished_run, clips, tmp_path):
    # Labels that cut across the signs make errors certain.
    odd = [
        (dataclasses.replace(info, label=ODD[at % 5], split="test"), clip)
        for at, (info, clip) in enumerate(clips)
    ]
    synthetic.write_synthetic(tmp_path / "odd", odd)
    run = shutil.copytree(finished_run, tmp_path / "run")
    assert jslr("report", run, "--data", tmp_path / "odd", "--out", tmp_path / "r.html") == 0
    page = (tmp_path / "r.html").read_text()
    assert "&lt;b&gt;x&lt;/b&gt;" in page and "<b>x</b>" not in page and "Synthetic" in page
    assert not re.search(r"https?:|href=|src=\"(?!data:)", page)

    def images(kind):
        return [
            base64.b64decode(data) for data in re.findall(rf"data:image/{kind}\S*?,([^\"]+)", page)
        ]

    texts = {
        text.strip() for svg in images("svg") for text in ElementTree.fromstring(svg).itertext()
    }
    assert texts >= {*ODD, "PCA", "Loss"}
    animations = images("webp")
    assert len(animations) >= 2 and Image.open(io.BytesIO(animations[0])).n_frames > 10


def test_the_report_maps_the_chosen_signs(run, clips, tmp_path, capsys):
    assert jslr("report", run, "--out", tmp_path / "r.html", "--signs", clips[0][0].label) == 0
    assert "By support clips" in (tmp_path / "r.html").read_text()
    assert jslr("report", run, "--out", tmp_path / "r.html", "--signs", "typo") == 1
    assert "no clips of typo" in capsys.readouterr().err


@pytest.fixture(scope="module")
def classifier(config_file, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("runs") / "linear"
    flags = "--config.objective.name=classifier", "--config.epochs=50"
    assert jslr("train", "--config", config_file, "--workdir", workdir, *flags) == 0
    return workdir


def test_the_classifier_trains_by_epochs_and_is_scored_both_ways(classifier, tmp_path):
    assert metrics(classifier)[-1][0] == 50 * 32 // 20
    assert jslr("evaluate", classifier, "--split=train", "--json", tmp_path / "out.json") == 0
    result = json.loads((tmp_path / "out.json").read_text())
    assert result["top1"] > 0.7 and result["head"]["top1"] > 0.7


def test_the_papers_tables(run, classifier, config_file, dataset, tmp_path):
    assert (
        jslr("train", "--config", config_file, "--workdir", tmp_path / "b", "--config.seed=1") == 0
    )
    tables = finish(
        start(ROOT / "tools/pose_paper.py", run, tmp_path / "b", classifier, "--cross", dataset)
    )
    assert re.search(
        r"run \(2 seeds\) +\| 5-way prototypes +\| 8 +\| [\d.]+ ± .*other data", tables
    )
    assert "classifier, head" in tables and "another dataset" in tables and "43.75" not in tables
    tables = finish(start(ROOT / "tools/rgb_paper.py", run, "--split=train"))
    assert all(text in tables for text in ("5-way 10-shot", "too few clips", "PCDR", "5-fold"))
