import csv
import unicodedata

import numpy as np
import pytest

from jslr.data import shards
from jslr.data.dataset import Dataset
from jslr.data.records import decode_pose
from jslr.errors import UserError
from jslr.ingest.manifest import read_manifest
from tests.helpers import finish, jslr, save_pose, snapshot, start

CLEAN = (
    "path,label,split,signer,width,fps\n"
    "clips/a.npz,007,train,1,1280,29.97\n"
    "clips/b.npz,NA,val,2,,\n"
    "clips/c.npz,café,test,null,640,25\n"
)


@pytest.fixture
def signs(clips, tmp_path):
    for at, (_, clip) in enumerate(clips[:4]):
        save_pose(tmp_path / "signs" / ["thank you", "café"][at % 2] / f"{at}.npz", clip)
    return tmp_path / "signs"


def listed(tmp_path, text, encoding="utf-8"):
    (tmp_path / "list.csv").write_bytes(text.encode(encoding))
    return read_manifest(tmp_path / "list.csv").entries


def test_a_manifest_keeps_raw_keypoints_and_all_it_says(clips, tmp_path):
    for name, (_, clip) in zip("abc", clips, strict=False):
        save_pose(tmp_path / "clips" / f"{name}.npz", clip)
    (tmp_path / "list.csv").write_text(CLEAN)
    assert jslr("prepare", tmp_path / "list.csv", "--out", tmp_path / "out") == 0

    dataset = Dataset(tmp_path / "out")
    assert dataset.labels == ["007", "café", "NA"]
    assert [split.signers[0] for split in dataset.splits.values()] == ["1", "2", "null"]
    stored = decode_pose(dataset.split("train").record(0))
    np.testing.assert_array_equal(stored.keypoints, clips[0][1].keypoints.astype(np.float32))
    assert (stored.width, stored.height, stored.fps) == pytest.approx((1280, 480, 29.97))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace("29.97", "29,97").replace("1280", "1.280"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , ").replace("1280", "1280.0"),
        CLEAN.replace("path,label", "Path,LABEL").replace("val", "Validation"),
        "My signs,,\n\n" + CLEAN.replace("\n", "\n,,,\n\n"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("29.97", "2.997E+01").replace(",1,", ",1.0,"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("\n", ",,\n").replace("1280", '"1,280"'),
        unicodedata.normalize("NFD", CLEAN),
    ],
)
def test_spreadsheet_forms_read_as_the_clean_file(tmp_path, text):
    assert listed(tmp_path, text) == listed(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("label", "meaning"), "'path' and 'label'"),
        (CLEAN.replace("signer", "label"), "more than once"),
        (CLEAN.replace("NA", ""), "line 3 has no label"),
        (CLEAN.replace("val", "tset"), "line 3: the split is 'tset'"),
        (CLEAN.replace("640", "wide"), "line 4: the width 'wide'"),
        (CLEAN.replace("29.97", "29,97"), "line 2 has more cells"),
        (CLEAN.replace("NA", '"NA'), "quote"),
        (CLEAN.splitlines()[0], "no clips"),
    ],
)
def test_a_faulty_manifest_names_the_cause(tmp_path, text, cause):
    with pytest.raises(UserError, match=cause):
        listed(tmp_path, text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named(tmp_path, encoding):
    with pytest.raises(UserError, match="UTF-8"):
        listed(tmp_path, CLEAN, encoding)


def test_a_folder_per_sign_ignores_junk_and_is_all_train(signs, tmp_path):
    for junk in (".DS_Store", "café/._1.npz", "café/Thumbs.db", "__MACOSX/café/1.npz"):
        (signs / junk).parent.mkdir(parents=True, exist_ok=True)
        (signs / junk).write_bytes(b"junk")
    (signs / "café" / "1.npz").rename(signs / "café" / "one more.NPZ")
    assert jslr("prepare", signs, "--out", tmp_path / "out") == 0
    dataset = Dataset(tmp_path / "out")
    assert dataset.labels == ["café", "thank you"]
    assert {name: len(split) for name, split in dataset.splits.items()} == {"train": 4}
    assert not (tmp_path / "out" / "skipped.csv").exists()


def test_bad_clips_and_twins_are_listed(signs, clips, tmp_path, capsys):
    clip, bad = clips[0][1], signs / "=1+1"
    save_pose(bad / "twin.npz", clip)
    save_pose(bad / "nobody.npz", clip, scores=clip.scores * 0)
    save_pose(bad / "layout.npz", clip, keypoints=clip.keypoints[:, :17], scores=None)
    save_pose(bad / "objects.npz", clip, keypoints=np.array([{}]))
    (bad / "empty.npz").touch()
    (bad / "cut.npz").write_bytes((bad / "twin.npz").read_bytes()[:900])
    assert jslr("prepare", signs, "--out", tmp_path / "out") == 0
    assert "5 clips of 3 signs" in capsys.readouterr().out

    rows = list(csv.DictReader((tmp_path / "out" / "skipped.csv").read_text().splitlines()))
    assert {row["label"] for row in rows} == {"'=1+1"}
    causes = ["cannot be read", "empty", "17 joints", "nobody", "cannot be read"]
    assert all(cause in row["reason"] for cause, row in zip(causes, rows, strict=True))
    assert len((tmp_path / "out" / "twins.csv").read_text().splitlines()) == 3


def test_no_usable_clip_fails_and_leaves_nothing(tmp_path, capsys):
    (tmp_path / "list.csv").write_text(CLEAN)
    assert jslr("prepare", tmp_path / "list.csv", "--out", tmp_path / "out") == 1
    assert "absent" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_only_a_dataset_is_replaced_and_only_on_request(signs, tmp_path):
    out = tmp_path / "out"
    assert jslr("prepare", signs, "--out", out) == 0
    assert jslr("prepare", signs, "--out", out) == 1
    assert jslr("prepare", signs, "--out", out, "--overwrite") == 0
    for name in ("notes.txt", "skipped.csv.reviewed.xlsx", "jslr-run"):
        (out / name).write_text("mine")
        before = snapshot(signs) | snapshot(out)
        assert jslr("prepare", signs, "--out", out, "--overwrite") == 1
        assert jslr("prepare", signs, "--out", signs, "--overwrite") == 1
        assert snapshot(signs) | snapshot(out) == before
        (out / name).unlink()


def test_a_killed_prepare_leaves_no_dataset_and_can_be_repeated(signs, tmp_path):
    script = (
        "import os, sys; from jslr import cli; from jslr.data import shards\n"
        "shards._write_index = lambda *_: os.kill(os.getpid(), 9)\n"
        "cli.main(sys.argv[1:])"
    )
    finish(start("-c", script, "prepare", signs, "--out", tmp_path / "out"), code=-9)
    assert not (tmp_path / "out").exists()
    assert jslr("prepare", signs, "--out", tmp_path / "out") == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "signs"]


def test_two_writers_of_one_dataset_are_refused(signs, tmp_path, capsys):
    with shards.staging(tmp_path / "out"):
        assert jslr("prepare", signs, "--out", tmp_path / "out") == 1
    assert "Another process" in capsys.readouterr().err


def test_tfds_opens_the_shards_without_tensorflow(dataset, clips):
    script = (
        "import sys, tensorflow_datasets as tfds\n"
        "source = tfds.builder_from_directory(sys.argv[1]).as_data_source(split='train')\n"
        "print(len(source), source[0]['keypoints'].shape, source[0]['label'].decode())\n"
        "assert 'tensorflow' not in sys.modules"
    )
    info, clip = clips[0]
    assert f"32 {clip.keypoints.shape} {info.label}" in finish(start("-c", script, dataset))
