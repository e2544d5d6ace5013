import json
import re
import sys

import jax
import numpy as np
import pytest

import jslr as api
from jslr.config import load_config, replace_sections
from jslr.recognition.graphs import applying, serialized
from tests.helpers import ROOT, assert_close, finish, jslr, last_weights, packed, save_pose, start

MODULE, SCRIPT = re.findall(r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.S)
ODD = """
from flax import linen as nn
calls = []
def function(**fields): calls.append(fields)
class Plain:
    def __init__(self, **fields): calls.append(fields)
class Unpooled(nn.Module):
    @nn.compact
    def __call__(self, clips, train): return nn.Dense(4)(clips.padded()[0])
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "my_signs.py").write_text(MODULE)
    (tmp_path / "odd.py").write_text(ODD)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    yield tmp_path
    for name in ("my_signs", "odd"):
        sys.modules.pop(name, None)


def own_config(config_file, model):
    config = load_config(config_file, {"steps": 3, "eval_every": 0})
    replace_sections(config, model=model)
    return config


def test_the_example_in_the_docs_trains_and_its_file_needs_no_module(project, clips):
    names = {}
    exec(SCRIPT.replace('"steps": 200', '"steps": 60'), names)
    run = names["run"]
    assert run.steps == 60 and run.metrics[-1]["loss"] < 0.8 * run.metrics[0]["loss"]
    stored = json.loads((run.workdir / "run.json").read_text())["config"]
    assert stored["objective"] == {"name": "my_signs:Contrastive", "temperature": 0.1}
    assert jslr("evaluate", run.workdir, "--json", "scores.json") == 0
    assert json.loads((project / "scores.json").read_text()) == api.evaluate(run)
    assert api.evaluate(run)["top1"] > 0.4  # chance is 0.1
    assert jslr("export", run.workdir, "--out", "own.jslr") == 0
    assert jslr("export", "own.jslr", "--out", "own.stablehlo") == 0
    assert str(project).encode() not in (project / "own.jslr").read_bytes()

    paths = [save_pose(project / f"{at}.npz", clip) for at, (_, clip) in enumerate(clips[:3])]
    assert_close(api.load("own.jslr").embed(paths), api.load(run).embed(paths), 1e-4)
    (project / "my_signs.py").write_text("raise SystemExit('imported')")
    assert "train-sign" in finish(start("-m", "jslr", "predict", "own.jslr", "0.npz", cwd=project))


def test_dropout_and_batch_norm_do_not_depend_on_chunks(project, config_file):
    config = own_config(config_file, {"name": "my_signs:Transformer", "width": 8, "layers": 1})
    config.steps, config.optimizer.learning_rate = 1, 1e-9
    whole, chunked = (
        api.train(config, f"run{size}", {"compute.chunk_groups": size}) for size in (0, 2)
    )
    for key in ("loss", "grad_norm"):
        assert whole.metrics[0][key] == pytest.approx(chunked.metrics[0][key], rel=1e-4)
    statistics = [last_weights(run.workdir)["batch_stats"] for run in (whole, chunked)]
    assert_close(*statistics, 1e-5)
    assert statistics[0]["BatchNorm_0"]["var"].max() < 0.5  # nothing is left of the initial 1


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"name": "odd:function"}, "not a subclass of flax"),
        ({"name": "odd:Plain"}, "not a subclass of flax"),
        ({"name": "odd:Absent"}, "odd has no Absent"),
        ({"name": "absent:Encoder"}, "PYTHONPATH"),
        ({"name": "./odd.py:Plain"}, "no path"),
        ({"name": "odd:Unpooled"}, r"returns \(clips, width\)"),
        ({"name": "odd:Unpooled", "depth": 2}, "no field depth"),
    ],
)
def test_a_wrong_class_is_refused_by_name(project, config_file, model, message):
    with pytest.raises(api.UserError, match=message):
        api.train(own_config(config_file, model), "run")
    assert not getattr(sys.modules.get("odd"), "calls", [])


def test_a_wrong_loss_is_refused_before_it_is_called(project, config_file):
    with pytest.raises(api.UserError, match="not a dataclass"):
        api.train(config_file, "run", {"objective.name": "odd:Plain"})
    assert not sys.modules["odd"].calls


def test_no_code_comes_from_a_run_folder(run, clips, monkeypatch):
    (run / "planted.py").write_text("raise SystemExit('imported')")
    text = (run / "run.json").read_text()
    (run / "run.json").write_text(text.replace('"stgcn"', '"planted:Encoder"'))
    monkeypatch.syspath_prepend(run)
    with pytest.raises(api.UserError, match="lies in the run folder"):
        api.load(run).embed([vars(clips[0][1])])


def test_a_stored_graph_may_call_no_native_code():
    with pytest.raises(api.UserError, match="native code"):
        applying(serialized(jax.numpy.linalg.eigvalsh, np.eye(3, dtype=np.float32)))


@pytest.mark.parametrize("to_array", [np.asarray, jax.numpy.asarray])
def test_padded_gives_each_packed_clip_back(to_array):
    rng = np.random.default_rng(0)
    features = [rng.random((length, 4, 3), np.float32) for length in (5, 2, 3)]
    batch = jax.tree.map(to_array, packed(features, [[0, 1], [2]], 16))
    poses, mask = batch._replace(longest=6).padded()
    assert poses.shape == (4, 6, 4, 3) and not poses[~mask].any()
    for row, real, clip in zip(poses, mask, [*features, features[2]], strict=True):
        np.testing.assert_array_equal(row[real], clip)
