"""Which kernels `auto` takes, with a made-up card and a script in the trial's place."""

import dataclasses
import json
import sys
import types

import pytest

from jslr.config import load_config
from jslr.errors import UserError
from jslr.models.build import build_encoder
from jslr.models.gpu import choice, trial
from jslr.target import Target
from jslr.training import hosts, trainer
from tests.helpers import jslr, trainer_for

pytestmark = pytest.mark.cpu_only
BOTH = {"graph", "temporal"}


def card(capability="9.0", kind="H100"):
    client = types.SimpleNamespace(platform_version="cuda")
    device = types.SimpleNamespace(
        compute_capability=capability, process_index=0, local_hardware_id=3, client=client
    )
    return Target("gpu", kind, (device,), 80e9)


def chosen(target=None, preset="stgcn_200way", **overrides):
    target, config = target or card(), load_config(preset, overrides)
    return choice.choose(config.compute.kernels, build_encoder(config, target), target)


@pytest.fixture(autouse=True)
def script(tmp_path, monkeypatch):
    """Sets what the trial does. `tmp_path / "starts"` gets the card of each trial."""
    monkeypatch.setattr(choice.platformdirs, "user_cache_path", lambda _: tmp_path)
    monkeypatch.setattr(choice, "_FIRST_JAX", (0, 10))
    count = f"open({str(tmp_path / 'starts')!r}, 'a').write(sys.argv[2])"

    def use(code):
        monkeypatch.setattr(
            choice, "_TRIAL", [sys.executable, "-c", f"import sys; {count}; {code}"]
        )

    use("raise SystemExit('no trial was expected')")
    return use


def printing(errors, seconds):
    forms = [{"error": e, "seconds": s} for e, s in zip(errors, seconds, strict=True)]
    return f"print({json.dumps({'forms': forms})!r})"


@pytest.mark.parametrize(
    ("errors", "seconds", "kernels", "said"),
    [
        ((0, 0.002, 0.002), (4, 3, 2), BOTH, "2.00x"),
        ((0, 0.002, 0.002), (4, 2, 3), {"graph"}, "2.00x"),
        ((0, 0.002, 0.002), (1, 2, 3), set(), "0.50x"),
        ((0, 0.002, 0.2), (3, 2, 1), {"graph"}, "1.50x"),
        ((0, 0.2, 0.002), (3, 2, 1), set(), "off by 20%"),
        ((0, float("nan"), 0.002), (3, 2, 1), set(), "off by"),
    ],
)
def test_the_fastest_right_form_wins(script, errors, seconds, kernels, said):
    script(printing(errors, seconds))
    result = chosen()
    assert result.kernels == kernels and said in str(result)


def test_a_result_is_remembered_for_its_card_and_widths(script, tmp_path):
    script(printing((0, 0, 0), (3, 2, 1)))
    assert chosen() == chosen() and (tmp_path / "starts").read_text() == "3"
    chosen(card(kind="H200")), chosen(**{"model.widths": (64, 128)})
    assert (tmp_path / "starts").read_text() == "333"
    for path in (tmp_path / "kernels").iterdir():
        path.write_text("{")
    assert chosen().kernels == BOTH


def test_a_hanging_trial_is_ended_and_not_repeated(script, tmp_path, monkeypatch):
    monkeypatch.setattr(choice, "TRIAL_SECONDS", 2)
    script("import time; time.sleep(100)")
    for _ in range(2):
        assert not chosen().kernels and "did not end" in str(chosen())
    assert (tmp_path / "starts").read_text() == "3"


def test_a_failed_trial_names_its_cause_and_is_tried_again(script):
    script("raise MemoryError('the card is full')")
    assert not chosen().kernels and "the card is full" in str(chosen())
    script("print('no result')")
    assert not chosen().kernels
    script(printing((0, 0, 0), (3, 2, 1)))
    assert chosen().kernels == BOTH


@pytest.mark.parametrize(
    ("target", "overrides", "said"),
    [
        (card("8.0"), {}, "Hopper"),
        (card(), {"compute.dtype": "float32"}, "bfloat16"),
        (card(), {"model.widths": (32, 48)}, "widths"),
    ],
)
def test_where_kernels_cannot_run_auto_is_plain_and_fused_is_refused(target, overrides, said):
    result = chosen(target, **overrides)
    assert not result.kernels and said in str(result)
    encoder = build_encoder(load_config("stgcn_200way", overrides), target)
    with pytest.raises(UserError, match=said):
        choice.check_setting("fused", encoder, target)


def test_a_setting_or_an_absent_card_needs_no_trial(tmp_path):
    assert chosen(**{"compute.kernels": "fused"}).kernels == BOTH
    assert chosen(dataclasses.replace(card(), absent=True)).kernels == BOTH
    assert chosen(**{"compute.kernels": "fused", "model.widths": (64, 512)}).kernels == {"graph"}
    assert not chosen(**{"compute.kernels": "plain"}).kernels
    assert chosen(preset="fast_200way") == choice.Choice(0)
    assert not (tmp_path / "starts").exists()


def test_hosts_take_only_the_kernels_that_all_would(monkeypatch, capsys):
    target = card()
    learner = types.SimpleNamespace(encoder=build_encoder(load_config("stgcn_200way"), target))
    recipe = types.SimpleNamespace(kernels="fused", learner=learner, target=target)
    monkeypatch.setattr(hosts, "least", lambda value: min(value, 1))
    assert trainer._agreed_kernels(recipe) == {"graph"}
    assert "another host" in capsys.readouterr().err


def test_a_step_whose_kernels_do_not_compile_runs_without_them(config_file, monkeypatch, capsys):
    monkeypatch.setattr(choice, "choose", lambda *_: choice.Choice(2))
    overrides = {"model.widths": (64,), "compute.dtype": "bfloat16"}
    assert not trainer_for(config_file, overrides).kernels  # a CPU cannot compile them
    assert "did not compile" in capsys.readouterr().err


def test_a_wrong_setting_is_refused(config_file, tmp_path, capsys):
    flags = "--config", config_file, "--workdir", tmp_path / "run"
    assert jslr("train", *flags, "--config.compute.kernels=on") == 1
    assert "auto, fused, plain" in capsys.readouterr().err


def test_the_trial_notices_a_form_that_errs(monkeypatch):
    right = trial.with_gradients

    def faulty(block, kernels, variables, x, mask, grad):
        grad = grad.at[0, 0, 0].set(0) if "faulty" in kernels else grad
        return right(block, frozenset(), variables, x, mask, grad)

    monkeypatch.setattr(trial, "SHAPE", (1, 2, 8))
    monkeypatch.setattr(trial, "with_gradients", faulty)
    forms = trial.main(choice.Sample([(3, 8, 8, True)], [["sound"], ["faulty"]]))
    assert [form["error"] <= choice.TOLERANCE for form in forms] == [True, True, False]
    assert all(form["seconds"] > 0 for form in forms)
