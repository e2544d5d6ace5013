import shutil

import numpy as np
import pytest

import jslr as api
from jslr.recognition.dictionary import Dictionary
from tests.helpers import assert_close, jslr, save_pose


@pytest.fixture
def enroll(run, clips, tmp_path):
    for at, name in enumerate(("a/1", "a/2", "b/3", "b/1")):
        save_pose(tmp_path / "signs" / f"{name}.npz", clips[7 * at][1])

    def enroll(*flags, code=0):
        assert jslr("enroll", run, *flags, "--out", tmp_path / "mine.npz") == code
        return Dictionary.load(tmp_path / "mine.npz")

    enroll(tmp_path / "signs")
    return enroll


def test_signs_outlive_their_weights_and_their_files(enroll, run, config_file, tmp_path, capsys):
    old = enroll("--with-trained")
    other = api.train(config_file, tmp_path / "other", {"seed": 1, "steps": 4})
    recognizer = api.load(other)
    wanted = recognizer.enroll(tmp_path / "signs", recognizer.dictionary())
    clip = shutil.copy(tmp_path / "signs/a/1.npz", tmp_path)
    shutil.rmtree(tmp_path / "signs")

    renewed = recognizer.dictionary(tmp_path / "mine.npz")
    assert "embedded again" in capsys.readouterr().err
    assert renewed.signs == wanted.signs == old.signs
    assert_close(*(recognizer.matcher(each).prototypes.vectors for each in (renewed, wanted)), 1e-5)
    assert recognizer.predict([clip], old) == recognizer.predict([clip], renewed)
    assert jslr("enroll", other.workdir, "--out", tmp_path / "mine.npz") == 0
    assert Dictionary.load(tmp_path / "mine.npz").weights_id == recognizer.model.weights_id


def test_examples_are_listed_moved_and_removed_and_signs_renamed(enroll, capsys):
    first = enroll("--list-examples").listed()[0]
    assert f"{first.id}  a  a/1.npz" in capsys.readouterr().out
    assert enroll("--move", "2.npz", "B").signs == {"a": 1, "B": 3}
    enroll("--remove-example", "1.npz", code=1)
    assert "several examples" in capsys.readouterr().err
    enroll("--rename", "a", "b", code=1)
    assert enroll("--rename", "b", "a longer name").signs == {"a": 1, "a longer name": 3}
    left = enroll("--remove-example", first.id)
    assert left.signs == {"a longer name": 3}
    assert first.recording not in left.clips and len(left.clips) == 3


def test_a_second_label_corrects_the_first_or_is_said_to_be_kept(enroll, tmp_path, capsys):
    assert enroll(tmp_path / "signs/a/2.npz", "--label", "c").signs == {"a": 1, "b": 2, "c": 1}
    assert "was an example of 'a', and is now one of 'c'" in capsys.readouterr().err
    shutil.copy(tmp_path / "signs/a/1.npz", tmp_path / "signs/b/copy.npz")
    assert enroll(tmp_path / "signs").signs == {"a": 2, "b": 3}
    assert "kept as an example of 'a' and 'b'" in capsys.readouterr().err


def test_a_model_file_holds_no_movements(enroll, run, tmp_path):
    api.load(run).export(tmp_path / "a.jslr", enroll("--list"))
    held = api.load(tmp_path / "a.jslr").dictionary()
    assert held.signs == {"a": 2, "b": 2} and not held.clips


def test_arrays_that_do_not_fit_are_refused(enroll, tmp_path):
    arrays = dict(np.load(tmp_path / "mine.npz"))
    for name, change in (("vectors", lambda x: x * np.nan), ("labels", lambda x: x[1:])):
        np.savez(tmp_path / "bad.npz", **arrays | {name: change(arrays[name])})
        with pytest.raises(api.UserError, match="damaged"):
            Dictionary.load(tmp_path / "bad.npz")
