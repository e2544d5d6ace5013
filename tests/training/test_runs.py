import json
import shutil
import signal
import time

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from jslr.config import load_config, preset_names
from jslr.data import synthetic
from jslr.evaluation import validation
from jslr.training import checkpoints
from jslr.training.recipe import Recipe
from jslr.training.run import Run, exclusive
from tests.helpers import (
    cpu_devices,
    finish,
    jslr,
    last_weights,
    metrics,
    save_pose,
    snapshot,
    start,
)

LONG = ("--config.steps=200", "--config.checkpoint_every=7", "--config.eval_every=50")


@pytest.fixture(scope="module")
def unbroken(config_file, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("unbroken")
    assert jslr("train", "--config", config_file, "--workdir", workdir, *LONG) == 0
    return workdir


def signal_after(process, workdir, step, number):
    log, deadline = workdir / "metrics.jsonl", time.monotonic() + 200
    while not (log.exists() and f'"step": {step},' in log.read_text()):
        assert process.poll() is None and time.monotonic() < deadline, finish(process)
        time.sleep(0.002)
    process.send_signal(number)


def assert_same_run(workdir, other):
    np.testing.assert_equal(last_weights(workdir), last_weights(other))
    for key in ("loss", "val_top1"):
        assert metrics(workdir, key) == metrics(other, key)
    assert sorted(path.name for path in (workdir / "checkpoints").iterdir()) == sorted(
        path.name for path in (other / "checkpoints").iterdir()
    )


def test_training_learns_and_logs_each_step_once(finished_run):
    steps, losses = zip(*metrics(finished_run), strict=True)
    assert steps == tuple(range(4, 41, 4)) and losses[-1] < losses[0] / 2
    events = EventAccumulator(str(finished_run / "tensorboard")).Reload()
    assert tuple(event.step for event in events.Scalars("loss")) == steps


def test_the_latest_and_the_best_are_kept(config_file, tmp_path, monkeypatch):
    scores = iter([0.2, 0.9, 0.5, 0.4])
    monkeypatch.setattr(validation.Validation, "__call__", lambda *_: {"val_top1": next(scores)})
    flags = "--config.eval_every=10", "--config.checkpoint_every=0"
    assert jslr("train", "--config", config_file, "--workdir", tmp_path, *flags) == 0
    assert checkpoints.saved_steps(Run.open(tmp_path)) == [20, 40]
    assert jslr("evaluate", tmp_path, "--json", tmp_path / "result.json") == 0
    assert json.loads((tmp_path / "result.json").read_text())["step"] == 20


@pytest.mark.cpu_only
def test_sigkill_and_ctrl_c_resume_to_the_bit(config_file, unbroken, tmp_path):
    command = "-m", "jslr.main", "--config", config_file, "--workdir", "run", *LONG
    workdir = tmp_path / "run"
    # At step 28 a checkpoint is being written.
    for step, number, code in [(28, signal.SIGKILL, -9), (64, signal.SIGINT, 130), (108, 9, -9)]:
        process = start(*command, cwd=tmp_path)
        signal_after(process, workdir, step, number)
        assert "Traceback" not in finish(process, code)
    with (workdir / "metrics.jsonl").open("a") as log:
        log.write('{"step": 11')
    assert "Resuming" in finish(start(*command, cwd=tmp_path))
    assert_same_run(workdir, unbroken)


@pytest.mark.cpu_only
def test_a_full_disk_keeps_the_last_checkpoint(config_file, run, tmp_path):
    script = (
        "import resource, sys; from jslr import cli\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))\n"
        "sys.exit(cli.main(sys.argv[1:]))"
    )
    before, spare = last_weights(run), shutil.copytree(run, tmp_path / "spare")
    flags = "train", "--config", config_file, "--config.steps=60", "--workdir"
    said = finish(start("-c", script, *flags, run), code=1)
    assert "jslr: A checkpoint could not be saved" in said and "Traceback" not in said
    assert len(said.splitlines()) < 12, said[-3000:]
    np.testing.assert_equal(last_weights(run), before)
    assert jslr(*flags, run) == jslr(*flags, spare) == 0
    assert_same_run(run, spare)


def test_a_non_finite_loss_names_the_step_and_keeps_checkpoints(
    config_file, tmp_path, monkeypatch, capsys
):
    def poisoned(self, step, rates=Recipe.rates):
        made = rates(self, step)
        return made._replace(learning=np.float32(np.nan)) if step == 22 else made

    monkeypatch.setattr(Recipe, "rates", poisoned)
    assert jslr("train", "--config", config_file, "--workdir", tmp_path) == 1
    assert "not finite at step 23" in capsys.readouterr().err
    assert checkpoints.saved_steps(Run.open(tmp_path)) == [20]
    assert Run.open(tmp_path).dictionary_file(20).exists()
    assert jslr("evaluate", tmp_path) == 0


def test_a_finished_run_is_left_alone_and_more_steps_resume(config_file, run):
    before = snapshot(run)
    assert jslr("train", "--config", config_file, "--workdir", run) == 0
    assert snapshot(run) == before
    assert jslr("train", "--config", config_file, "--workdir", run, "--config.steps", 46) == 0
    assert [step for step, _ in metrics(run)] == [*range(4, 45, 4), 46]


def test_a_different_or_live_run_is_refused(config_file, run, clips, tmp_path, capsys):
    synthetic.write_synthetic(tmp_path / "other", iter(clips[1:]))
    before = snapshot(run)

    def refusal(*flags):
        assert jslr("train", "--config", config_file, "--workdir", run, *flags) == 1
        assert snapshot(run) == before
        return capsys.readouterr().err

    assert "episode.way is 5 there and 4 here" in refusal("--config.episode.way=4")
    assert "another dataset" in refusal(f"--config.data.dir={tmp_path / 'other'}")
    assert "already trained 40" in refusal("--config.steps=30")
    with exclusive(run):
        assert "live run" in refusal("--config.steps=50")


def test_a_run_from_four_devices_moves_and_predicts_without_its_dataset(
    config_file, clips, tmp_path
):
    synthetic.write_synthetic(
        tmp_path / "data", (pair for pair in clips if pair[0].split == "train")
    )
    flags = "--config", config_file, "--config.data.dir=data"
    output = finish(start("-m", "jslr.main", *flags, cwd=tmp_path, env=cpu_devices(4)))
    assert "no validation" in output
    shutil.rmtree(tmp_path / "data")
    moved = (tmp_path / "runs" / "tiny").rename(tmp_path / "moved")

    info, clip = clips[0]
    path, out = save_pose(tmp_path / "clip.npz", clip), tmp_path / "out.json"
    assert jslr("predict", moved, path, "--top", 8, "--json", out) == 0
    (result,) = json.loads(out.read_text())
    chances = [sign["probability"] for sign in result["signs"]]
    assert result["signs"][0]["label"] == info.label and result["clip"] == str(path)
    assert chances == sorted(chances, reverse=True) and sum(chances) == pytest.approx(1)


def test_a_short_trial_leaves_the_prototypes_to_their_first_use(config_file, tmp_path, monkeypatch):
    monkeypatch.setattr(validation, "_QUICK_SECONDS", 0)
    flags = "--config.steps=1", "--config.episode.way=2"
    assert jslr("train", "--config", config_file, "--workdir", tmp_path, *flags) == 0
    stored = Run.open(tmp_path).dictionary_file(1)
    assert not stored.exists()
    assert jslr("evaluate", tmp_path) == 0
    written = stored.stat().st_mtime_ns
    assert jslr("evaluate", tmp_path) == 0
    assert stored.stat().st_mtime_ns == written


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (["--config", "demo", "--config.episode.wya=5"], "Did you mean episode.way?"),
        (["--config", "demo", "--config.steps=many"], "steps takes a value like"),
        (["--config", "demo", "--config.steps=0"], "at least 1"),
        (["--config", "demo", "--config.data.dir=typo"], "no dataset at 'typo'"),
        (["--config", "nowhere.py"], "Presets: "),
        (["--config", "stgcn_200way"], "jslr prepare SOURCE --out data/wlasl2000"),
        (["--config", "stgcn_200way", "--config.data.dir="], "--config demo"),
    ],
)
def test_mistakes_get_short_advice(flags, advice, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert jslr("train", *flags) == 1
    message = capsys.readouterr().err
    assert advice in message and len(message.splitlines()) <= 2
    assert not any(tmp_path.iterdir())


def test_the_demo_scores_synthetic_signs_it_never_trained_on(tmp_path):
    assert jslr("train", "--config", "demo", "--workdir", tmp_path / "a", "--config.steps=60") == 0
    moved = (tmp_path / "a").rename(tmp_path / "b")
    assert jslr("evaluate", moved, "--json", tmp_path / "result.json") == 0
    result = json.loads((tmp_path / "result.json").read_text())
    assert result["synthetic"] and result["protocol"] == "episodic"
    assert result["classes"] == 10 and result["top1"] > 0.6


@pytest.mark.parametrize("name", preset_names())
def test_presets_load_and_are_locked(name):
    assert load_config(name).is_locked
