"""The parts of `make gpu-check` that a CPU can run."""

from tests.helpers import ROOT, finish, start
from tools import gpu_check


def test_encoders_are_compared_and_timed_and_a_failure_is_reported(config_file, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    sound = [f"--config={config_file}", "--seconds=0.1"]
    table, right = gpu_check.encoders([sound, [*sound, "--config.episode.shot=0"]], at_once=2)
    good, bad = table.splitlines()[-2:]
    assert "whole" in good and "**" not in good
    assert "failed" in bad and not right


def test_without_a_gpu_the_check_says_so():
    assert "JAX finds no GPU" in finish(start(ROOT / "tools" / "gpu_check.py"), code=1)
