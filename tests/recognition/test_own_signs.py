import dataclasses
import json
import sys

import numpy as np
import pytest
from PIL import Image

import jslr as api
from jslr.data import synthetic
from jslr.models.similarity import Similarity
from jslr.pose import skeleton
from jslr.recognition.calibration import calibrate
from jslr.recognition.dictionary import Dictionary
from jslr.recognition.scoring import Prototypes
from tests.helpers import assert_close, embeddings, finish, jslr, last_weights, save_pose, start
from tests.videos import scene, write_video

FAST = {"steps": 40, "episode.way": 8, "model.width": 32, "model.hand_width": 32, "model.blocks": 1}


def flags(settings):
    return [f"--config.{key}={value}" for key, value in settings.items()]


@pytest.fixture(scope="module")
def fast_run(clips, tmp_path_factory):
    """The fast encoder, trained on hands alone."""
    root = tmp_path_factory.mktemp("fast")
    synthetic.write_synthetic(root / "data", [(info, hands_only(clip)) for info, clip in clips])
    assert (
        jslr(
            "train",
            "--config=fast_200way",
            "--workdir",
            root / "run",
            *flags(FAST | {"data.dir": root / "data"}),
        )
        == 0
    )
    return root / "run"


def hands_only(clip):
    return dataclasses.replace(clip, scores=clip.scores * (np.arange(133) >= skeleton.LEFT_HAND))


@pytest.fixture
def new_signs(tmp_path):
    """Three new signs: three clips each in `examples`, and a fourth in `queries`."""
    for info, clip in synthetic.demo_clips({"new": (3, 4)}, seed=5):
        save_pose(
            tmp_path
            / ("queries" if info.signer == "new-3" else "examples")
            / info.label
            / f"{info.id}.npz",
            clip,
        )
    return tmp_path / "examples"


def test_enroll_predict_list_and_remove(finished_run, new_signs, tmp_path, capsys):
    out = tmp_path / "mine.npz"
    assert jslr("enroll", finished_run, new_signs, "--out", out) == 0
    first = out.read_bytes()
    assert jslr("enroll", finished_run, new_signs, "--out", out) == 0
    assert out.read_bytes() == first

    assert (
        jslr(
            "predict",
            finished_run,
            tmp_path / "queries",
            "--dictionary",
            out,
            "--json",
            tmp_path / "p.json",
        )
        == 0
    )
    predictions = json.loads((tmp_path / "p.json").read_text())
    recognizer, signs = api.load(finished_run), sorted(new_signs.iterdir())
    means = np.array([recognizer.embed(list(sign.iterdir())).mean(0) for sign in signs])
    queries = recognizer.embed([each["clip"] for each in predictions])
    order = np.linalg.norm(queries[:, None] - means, axis=-1).argsort()
    assert order.shape == (3, 3)
    for prediction, row in zip(predictions, order, strict=True):
        assert [sign["label"] for sign in prediction["signs"]] == [signs[at].name for at in row]

    assert jslr("enroll", finished_run, tmp_path / "queries", "--out", out) == 0
    capsys.readouterr()
    assert jslr("enroll", finished_run, "--out", out, "--remove", "NEW-sign-001", "--list") == 0
    assert capsys.readouterr().out.split("\n")[1:-1] == [
        "    4  new-sign-000",
        "    4  new-sign-002",
    ]
    assert jslr("enroll", finished_run, "--out", out, "--remove", "typo") == 1
    assert jslr("enroll", finished_run, "--out", out, "--with-trained") == 0
    assert len(Dictionary.load(out).signs) == 10


def test_a_sign_on_top_of_another_is_warned_of(finished_run, new_signs, tmp_path, capsys):
    assert jslr("enroll", finished_run, new_signs, "--out", tmp_path / "d") == 0
    for path in (new_signs / "new-sign-001").iterdir():
        clip = dict(np.load(path))
        (tmp_path / "more" / "=copy").mkdir(parents=True, exist_ok=True)
        np.savez(
            tmp_path / "more" / "=copy" / path.name, **clip | {"keypoints": clip["keypoints"] + 1}
        )
    capsys.readouterr()
    assert jslr("enroll", finished_run, tmp_path / "more", "--out", tmp_path / "d") == 0
    assert "'=copy' and 'new-sign-001' look alike" in capsys.readouterr().err


def test_a_dictionary_survives_a_failed_write(finished_run, new_signs, tmp_path, monkeypatch):
    out, notes = tmp_path / "d.npz", tmp_path / "notes.txt"
    notes.write_text("mine")
    assert jslr("enroll", finished_run, new_signs, "--out", out) == 0
    before = out.read_bytes()
    assert jslr("enroll", finished_run, new_signs, "--out", notes) == 1

    def disk_full(file, **_):
        file.write(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr(np, "savez", disk_full)
    assert jslr("enroll", finished_run, tmp_path / "queries", "--out", out) == 1
    assert out.read_bytes() == before and notes.read_text() == "mine"


def test_a_bad_clip_is_named_and_the_rest_predicted(finished_run, clips, tmp_path, capsys):
    clip = clips[0][1]
    save_pose(tmp_path / "good.npz", clip, scores=None, width=None, height=None, fps=None)
    save_pose(tmp_path / "nobody.npz", clip, scores=clip.scores * 0)
    assert jslr("predict", finished_run, tmp_path) == 1
    output = capsys.readouterr()
    assert "good.npz" in output.out and "nobody.npz: nobody is seen" in output.err


def test_the_api_takes_arrays_and_paths_alike(finished_run, clips, tmp_path):
    recognizer, clip = api.load(finished_run), clips[0][1]
    by_path, by_arrays = recognizer.embed([save_pose(tmp_path / "a.npz", clip), vars(clip)])
    np.testing.assert_array_equal(by_path, by_arrays)
    dictionary = recognizer.enroll(
        {"one": [vars(clip)], "two": [vars(each) for _, each in clips[6:9]]}
    )
    assert dictionary.signs == {"one": 1, "two": 3}
    (same,) = recognizer.predict([vars(clip)], dictionary)
    assert same.known and same.signs[0].label == "one"
    with pytest.raises(api.UserError, match="clip 0: its keypoints have the shape"):
        recognizer.embed([np.zeros((3, 4))])


def test_probabilities_are_calibrated_on_validation_clips():
    rng, similarity = np.random.default_rng(0), Similarity("squared", 30.0)
    centres, labels = rng.normal(size=(30, 8)), np.arange(1500) % 30
    support, val, test = (
        embeddings(
            centres[labels] + rng.normal(size=(1500, 8)), labels, np.arange(1500) + 1500 * at
        )
        for at in range(3)
    )
    calibration, prototypes = calibrate(support, val, similarity), Prototypes(support, similarity)
    logits = next(prototypes.logits(test.vectors))[1]
    right = np.array(prototypes.labels)[logits.argmax(1)] == test.labels
    assert calibration.probabilities(logits).max(1).mean() == pytest.approx(right.mean(), abs=0.04)
    assert (logits.max(1) >= calibration.threshold(30)).mean() == pytest.approx(0.9, abs=0.03)


def test_the_fast_encoder_ignores_handedness_idle_ends_and_unseen_parts(fast_run, clips, tmp_path):
    assert jslr("evaluate", fast_run, "--json", tmp_path / "out.json") == 0
    assert json.loads((tmp_path / "out.json").read_text())["top1"] >= 0.75
    clip = hands_only(clips[0][1])
    scores = clips[0][1].scores * ~np.isin(np.arange(133), [5, 6])  # shoulders would place it
    whole = dataclasses.replace(clip, scores=scores)
    swap = np.r_[:91, 112:133, 91:112]
    idle = np.r_[[0] * 25, : len(clip.scores), [-1] * 25]
    variants = [
        whole,
        dataclasses.replace(
            clip,
            keypoints=clip.keypoints[:, swap] * [-1, 1] + [640, 0],
            scores=clip.scores[:, swap],
        ),
        dataclasses.replace(clip, keypoints=clip.keypoints[idle], scores=clip.scores[idle]),
    ]
    plain, *others = api.load(fast_run).embed([vars(each) for each in (clip, *variants)])
    for other in others:
        assert_close(other, plain, 1e-4)


def test_init_from_starts_with_another_runs_encoder(finished_run, config_file, tmp_path, capsys):
    settings = {"init_from": finished_run, "steps": 1, "optimizer.learning_rate": 1e-9, "seed": 1}
    assert (
        jslr("train", "--config", config_file, "--workdir", tmp_path / "a", *flags(settings)) == 0
    )
    assert_close(
        last_weights(tmp_path / "a")["params"], api.load(finished_run).model.weights["params"], 1e-6
    )
    wider = settings | {"model.embedding": 30}
    assert jslr("train", "--config", config_file, "--workdir", tmp_path / "b", *flags(wider)) == 1
    assert "model.embedding is 24 there and 30 here" in capsys.readouterr().err
    assert not (tmp_path / "b" / "run.json").exists()


RUN_EXPORT = """
import json, sys
import jax, numpy as np
function = jax.export.deserialize(bytearray(open(sys.argv[1], "rb").read()))
for path in sys.argv[2:]:
    clip = np.load(path)
    inputs = clip["keypoints"], clip["scores"], [clip["width"], clip["height"]]
    out = function.call(*(np.float32(x) for x in inputs))
    best = json.loads(bytes(np.asarray(out["labels"])))[out["probabilities"].argmax()]
    chance = float(out["probabilities"].max())
    print("result", json.dumps([out["embedding"].tolist(), best, chance]))
assert "jslr" not in sys.modules
"""


@pytest.mark.parametrize("which", ["finished_run", "fast_run"])
def test_the_export_gives_the_librarys_results_without_jslr(which, request, clips, tmp_path):
    run, clip = request.getfixturevalue(which), clips[0][1]
    gappy = clip.keypoints.copy()
    gappy[:4] = gappy[9, 91:] = np.nan
    paths = [
        save_pose(
            tmp_path / "short.npz", clip, keypoints=clip.keypoints[8:13], scores=clip.scores[8:13]
        ),
        save_pose(
            tmp_path / "gappy.npz", clip, keypoints=gappy / [640, 480], scores=clip.scores * 4
        ),
    ]
    assert jslr("export", run, "--out", tmp_path / "signs.stablehlo") == 0
    output = finish(start("-c", RUN_EXPORT, tmp_path / "signs.stablehlo", *paths))
    results = [json.loads(line[7:]) for line in output.splitlines() if line.startswith("result")]
    recognizer = api.load(run)
    assert_close(np.array([result[0] for result in results]), recognizer.embed(paths), 1e-4)
    for (_, label, probability), prediction in zip(results, recognizer.predict(paths), strict=True):
        assert (label, probability) == pytest.approx(
            dataclasses.astuple(prediction.signs[0]), abs=1e-3
        )


def test_inspect_counts_and_draws(dataset, tmp_path, capsys):
    assert jslr("inspect", dataset, "--out", tmp_path / "look.png") == 0
    output = capsys.readouterr().out
    assert "train: 32 clips of 8 classes, 4 signers" in output and "both 0%" in output
    red, _, blue = np.asarray(Image.open(tmp_path / "look.png"), int).reshape(-1, 3).T
    assert (blue > red + 100).sum() > 500  # the right hand's colour


def test_a_missing_extra_names_the_install_command(tmp_path, monkeypatch, capsys):
    write_video(tmp_path / "signs" / "a" / "1.mp4", [scene()])
    monkeypatch.setitem(sys.modules, "rtmlib", None)
    assert jslr("prepare", tmp_path / "signs", "--out", tmp_path / "out") == 1
    assert "pip install '.[pose]'" in capsys.readouterr().err


def test_help_imports_nothing_heavy():
    script = (
        "import sys, jslr.cli\n"
        "assert not {'jax', 'numpy', 'av'} & set(sys.modules)\n"
        "jslr.cli.main(['--help'])"
    )
    assert "enroll" in finish(start("-c", script))
