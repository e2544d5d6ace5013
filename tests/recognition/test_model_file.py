import ast
import json
import shutil

import numpy as np
import pytest

import jslr as api
from tests.helpers import ROOT, assert_close, finish, jslr, last_weights, save_pose, start


@pytest.fixture(scope="module")
def model_file(finished_run, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "tiny.jslr"
    assert jslr("export", finished_run, "--out", path) == 0
    return path


def test_a_file_predicts_as_its_run_and_takes_its_dictionaries(finished_run, model_file, clips):
    run, file = api.load(finished_run), api.load(model_file)
    queries = [vars(clip) for _, clip in clips[:9]]
    assert file.predict(queries) == run.predict(queries)
    dictionary = run.enroll({"a": queries[:2], "b": queries[7:]})
    assert file.predict(queries, dictionary) == run.predict(queries, dictionary)


def test_a_file_names_no_clip_signer_or_path(model_file, dataset, clips):
    content, info = model_file.read_bytes(), clips[0][0]
    for encoding in ("utf-8", "utf-32-le"):
        for secret in (info.id, str(dataset.parent)):
            assert secret.encode(encoding) not in content
    examples = api.load(model_file).dictionary().examples
    assert (
        set(examples.signers) == set(examples.ids) == {""} and examples.counts.tolist() == [4] * 8
    )


def test_every_command_reads_a_file(finished_run, model_file, dataset, clips, tmp_path, capsys):
    for key in ("top1", "top5", "by_class"):
        assert api.evaluate(model_file, dataset)[key] == api.evaluate(finished_run)[key]
    assert jslr("evaluate", model_file) == 1 and "--data" in capsys.readouterr().err
    assert jslr("report", model_file, "--data", dataset, "--out", tmp_path / "r.html") == 0
    clip = save_pose(tmp_path / "new" / "wave" / "1.npz", clips[0][1])
    signs, bundle = tmp_path / "d.npz", tmp_path / "bundle.jslr"
    assert jslr("enroll", model_file, tmp_path / "new", "--out", signs) == 0
    assert jslr("export", model_file, "--dictionary", signs, "--out", bundle) == 0
    assert api.load(bundle).predict([clip])[0].signs[0].label == "wave"
    settings = {"data.dir": dataset, "init_from": model_file, "optimizer.learning_rate": 1e-9}
    tuned = api.train(model_file, tmp_path / "tuned", settings | {"steps": 1})
    wanted = api.load(finished_run).model.weights["params"]
    assert_close(last_weights(tuned.workdir)["params"], wanted, 1e-6)


def test_an_unknown_suffix_is_refused(finished_run, tmp_path, capsys):
    assert jslr("export", finished_run, "--out", tmp_path / "model.onnx") == 1
    assert ".jslr" in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_any_changed_or_missing_bytes_are_refused(model_file, tmp_path):
    content, copy = model_file.read_bytes(), tmp_path / "damaged.jslr"
    for place in np.random.default_rng(0).integers(len(content), size=25).tolist():
        flipped = content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]
        for damaged in (flipped, content[:place]):
            copy.write_bytes(damaged)
            with pytest.raises(api.UserError, match="damaged"):
                api.load(copy)


def test_predicting_imports_no_training_library_and_changes_no_setting(model_file, clips, tmp_path):
    script = (
        "import sys, jax, jslr\n"
        "before = dict(jax.config.values)\n"
        "assert jslr.load(sys.argv[1]).predict(sys.argv[2:])\n"
        "assert before == jax.config.values\n"
        "heavy = 'orbax', 'grain', 'optax', 'tensorflow_datasets', 'jslr.training'\n"
        "assert not [name for name in sys.modules if name.startswith(heavy)]\n"
    )
    finish(start("-c", script, model_file, save_pose(tmp_path / "clip.npz", clips[0][1])))


@pytest.mark.parametrize(
    ("package", "forbidden"),
    [
        ("recognition", ("training", "evaluation", "opening", "experiment", "cli")),
        *(
            (name, ("recognition", "training", "evaluation"))
            for name in ("models", "data", "ingest")
        ),
        ("pose", ("recognition", "training", "evaluation", "models", "runtime")),
        ("training", ("evaluation", "cli")),
    ],
)
def test_imports_run_one_way(package, forbidden):
    for path in (ROOT / "jslr" / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [f"{getattr(node, 'module', '')}.{a.name}".strip(".") for a in node.names]
                assert not any(n.startswith(f"jslr.{f}") for n in names for f in forbidden), path


def test_a_newer_format_asks_for_an_upgrade(finished_run, tmp_path):
    run = shutil.copytree(finished_run, tmp_path / "run")
    stored = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(stored | {"format_version": 99}))
    with pytest.raises(api.UserError, match="Upgrade jslr"):
        api.load(run)


def test_the_remembered_program_gives_the_same_answer_without_flax(model_file, clips, tmp_path):
    script = "import sys, jslr.cli\njslr.cli.main(sys.argv[1:])\nprint('flax' in sys.modules)"
    command = "-c", script, "predict", model_file, save_pose(tmp_path / "clip.npz", clips[0][1])
    cache, outputs = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "cache")}, []
    for damaged in (False, True, False):
        for path in (tmp_path / "cache").glob("jslr-*") if damaged else ():
            path.write_bytes(path.read_bytes()[:-9])
        outputs.append(finish(start(*command, env=cache)).split())
    assert [output.pop() for output in outputs] == ["True", "True", "False"]
    assert outputs[0] == outputs[1] == outputs[2]
