"""Files that releases wrote, from generated clips.

0.1.0 wrote a dataset, a fast run and a dictionary; 0.2.0 a run of each other kind of encoder.
"""

import json
import tarfile

import numpy as np
import pytest

import jslr as api
from jslr.evaluation.validation import Validation
from tests.helpers import ROOT, assert_close, jslr, metrics
from tests.training.test_damage import change_weights


@pytest.fixture
def stored(tmp_path, monkeypatch):
    for path in (ROOT / "tests" / "stored").glob("*.tar.gz"):
        with tarfile.open(path) as archive:
            archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_a_stored_run_embeds_as_it_did_and_its_dictionary_predicts(stored):
    recognizer = api.load("run")
    assert_close(recognizer.embed(["clip.npz"]), np.load("embedding.npy"), 1e-5)
    dictionary = recognizer.dictionary("dictionary.npz")
    assert len(dictionary.signs) == 4
    assert recognizer.predict(["clip.npz"], dictionary)[0].signs[0].label == "new"


def test_a_stored_run_resumes_and_fine_tunes_from_its_own_config(stored, capsys):
    assert jslr("train", "--config=fast_200way", "--workdir=run") == 1
    assert "--config run" in capsys.readouterr().err
    assert jslr("train", "--config=run", "--config.steps=8") == 0
    lines = (stored / "run" / "metrics.jsonl").read_text().splitlines()
    assert [json.loads(line)["step"] for line in lines] == [6, 8]
    assert jslr("train", "--config=run", "--config.init_from=run", "--workdir=tuned") == 0
    assert jslr("evaluate", "tuned") == 0


@pytest.mark.parametrize(
    ("run", "clip"), [("stgcn", "clip.npz"), ("ensemble", "clip.npz"), ("video", "clip.mp4")]
)
def test_each_kind_of_stored_encoder_embeds_as_it_did_and_trains_on(stored, run, clip):
    assert_close(api.load(run).embed([clip]), np.load(f"{run}.npy"), 1e-5)
    assert jslr("train", "--config", run, "--config.steps=5", "--config.compute.kernels=plain") == 0
    assert metrics(stored / run)[-1][0] == 5


def test_a_stored_dictionary_keeps_its_weights_alive(stored, monkeypatch, capsys):
    def predicted():
        recognizer = api.load("run")
        return recognizer.predict(["clip.npz"], recognizer.dictionary("dictionary.npz"))

    before, weights = predicted(), api.load("run").model.weights_id
    monkeypatch.setattr(Validation, "__call__", lambda *_: {"val_top1": 1.0})
    api.train("run", overrides={"steps": 8})
    assert api.load("run").model.weights_id != weights
    assert predicted() == before and "weights of step 6" in capsys.readouterr().err
    assert jslr("enroll", "run", "clip.npz", "--label=x", "--out=dictionary.npz") == 0
    assert "x" in {sign.label for sign in predicted()[0].signs}


def test_a_stored_runs_changed_weights_are_refused(stored):
    change_weights(stored / "run" / "checkpoints" / "6")
    with pytest.raises(api.UserError, match="damaged"):
        api.load("run")
