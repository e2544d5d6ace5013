import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jslr as api
from tests.helpers import jslr, save_pose, snapshot

COMMANDS = {
    "predictions.json": "predict {}/run {}/signs/a/1.npz --json",
    "scores.json": "evaluate {}/run --json",
    "vectors.npz": "evaluate {}/run --embeddings",
    "rows.json": "compare {}/run --out {}/curves.png --json",
    "curves.png": "compare {}/run --out",
    "report.html": "report {}/run --out",
    "samples.png": "inspect {}/data --out",
    "mine.npz": "enroll {}/run {}/signs --out",
    "model.jslr": "export {}/run --dictionary {}/mine.npz --out",
    "graph.stablehlo": "export {}/run --out",
}
USERS_FILES = (
    *("signs/a/1.npz", "run/run.json", "run/metrics.jsonl", "run/prototypes/40.npz"),
    *("data/jslr.json", "notes.json", "photo.png", "page.html", "x.jslr", "x.stablehlo", "signs"),
)


def command(root, name, out):
    return jslr(*(word.format(root) for word in COMMANDS[name].split()), root / out)


@pytest.fixture(scope="module")
def root(finished_run, dataset, clips, tmp_path_factory):
    root = tmp_path_factory.mktemp("outputs")
    shutil.copytree(finished_run, root / "run")
    shutil.copytree(dataset, root / "data")
    save_pose(root / "signs" / "a" / "1.npz", clips[0][1])
    for name in USERS_FILES[5:-1]:
        (root / name).write_text('{"mine": 1}')
    for name in COMMANDS:
        assert command(root, name, name) == 0
    return root


@settings(max_examples=100)
@given(name=st.sampled_from(list(COMMANDS)), out=st.sampled_from([*COMMANDS, *USERS_FILES]))
def test_no_command_changes_a_file_that_was_not_its_output(root, name, out):
    if name != out and {name, out} != {"curves.png", "samples.png"}:
        before = snapshot(root)
        assert command(root, name, out) == 1
        assert snapshot(root) == before


@pytest.mark.parametrize("name", [name for name in COMMANDS if name != "report.html"])
def test_an_earlier_output_is_replaced_and_keeps_its_permissions(root, name):
    (root / name).chmod(0o640)
    assert command(root, name, name) == 0
    assert (root / name).stat().st_mode & 0o777 == 0o640


def test_the_api_follows_the_same_rule(root):
    recognizer, before = api.load(root / "model.jslr"), snapshot(root)
    for write in (
        lambda: recognizer.export(root / "model.jslr"),
        lambda: recognizer.dictionary().save(root / "signs/a/1.npz"),
        lambda: api.evaluate(root / "run", embeddings=root / "mine.npz"),
    ):
        with pytest.raises(api.UserError, match="not replaced"):
            write()
    assert snapshot(root) == before
