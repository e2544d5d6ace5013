import json

import numpy as np
import pytest

from jslr.data.dataset import Dataset
from jslr.data.records import decode_pose
from jslr.errors import UserError
from jslr.ingest.entries import Span
from jslr.ingest.reading import Reading
from jslr.ingest.sources import list_clips
from tests.helpers import jslr, save_pose


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def found(source, **flags):
    entries = list_clips(source, Reading(**flags)).entries
    return [(entry.path.name, entry.info.label, entry.info.split) for entry in entries]


@pytest.mark.parametrize("other", ["test/.keep", "notes/plan.txt", "notes/odd.mp4"])
def test_splits_beside_other_folders_stay_splits(tmp_path, other):
    touch(tmp_path, "train/a/1.mp4", "train/test/2.mp4", "Val/a/3.mp4", other)
    assert sorted(found(tmp_path)) == [
        ("1.mp4", "a", "train"),
        ("2.mp4", "test", "train"),
        ("3.mp4", "a", "val"),
    ]
    assert [name for name, _ in list_clips(tmp_path).left_out] == [other] * ("notes" in other)


def test_splits_inside_signs_and_signs_named_like_splits(tmp_path):
    touch(tmp_path, "x/a/train/1.mp4", "x/a/test/2.mp4", "y/train/1.mp4", "y/bus/2.mp4")
    assert found(tmp_path / "x") == [("2.mp4", "a", "test"), ("1.mp4", "a", "train")]
    assert found(tmp_path / "y") == [("2.mp4", "bus", "train"), ("1.mp4", "train", "train")]
    with pytest.raises(UserError, match="nothing names their signs"):
        found(tmp_path / "x" / "a")


def test_nested_folders_need_their_level(tmp_path):
    touch(tmp_path, "Animals/1. dog/1.mp4", "Colours/2. red/2.mp4")
    with pytest.raises(UserError, match=r"--sign-level: 1 for Animals, Colours; 2 for 1\. dog"):
        found(tmp_path)
    assert [label for _, label, _ in found(tmp_path, sign_level=2)] == ["1. dog", "2. red"]


def test_every_file_is_read_or_listed(clips, tmp_path, capsys):
    signs = touch(tmp_path / "signs", "stray.npz", "a/2.ts", "a/photo.jpg")
    save_pose(signs / "a" / "1.npz", clips[0][1])
    save_pose(tmp_path / "elsewhere" / "1.npz", clips[1][1])
    (signs / "b").symlink_to(tmp_path / "elsewhere")
    (signs / "a" / "loop").symlink_to(signs)
    assert jslr("prepare", signs, "--out", tmp_path / "out") == 0
    assert Dataset(tmp_path / "out").labels == ["a", "b"]
    unused, said = (tmp_path / "out" / "unused.csv").read_text(), capsys.readouterr().out
    assert all(name in unused and name in said for name in ("stray.npz", "photo.jpg", "loop"))
    assert "a/2.ts" in (tmp_path / "out" / "skipped.csv").read_text()


@pytest.mark.parametrize("source", ["hello", "hello/002_001_001.mp4"])
def test_one_signs_clips_need_a_label(tmp_path, source):
    touch(tmp_path, "hello/002_001_001.mp4")
    with pytest.raises(UserError, match="--label"):
        found(tmp_path / source)
    assert found(tmp_path / source, label="hi") == [("002_001_001.mp4", "hi", "train")]


def test_slovo(tmp_path):
    touch(tmp_path, "train/ab.mp4", "test/cd.mp4")
    rows = (
        "attachment_id text user_id height width length train begin end",
        "ab ёж u1 1920 1080 76.0 True 21 76",
        "cd да u2 1920 1080 40.0 False 5 45",
    )
    (tmp_path / "annotations.csv").write_text("\n".join(rows).replace(" ", "\t"))
    assert found(tmp_path) == [("ab.mp4", "ёж", "train"), ("cd.mp4", "да", "test")]
    listing = list_clips(tmp_path)
    assert (listing.entries[0].span, listing.entries[0].info.signer) == (Span(21, 76, True), "u1")
    assert "not used: 'length'" in listing.notes[-1]


def test_asl_citizen_and_ms_asl(tmp_path):
    touch(tmp_path, "citizen/videos/1-A.mp4", "citizen/videos/2-A.mp4", "citizen/splits/.keep")
    for at, split in enumerate(("train", "val"), 1):
        text = f"Participant ID,Video file,Gloss,ASL-LEX Code\nP{at},{at}-A.mp4,APPLE,A_03\n"
        (tmp_path / "citizen" / "splits" / f"{split}.csv").write_text(text)
    assert found(tmp_path / "citizen") == [
        ("1-A.mp4", "APPLE", "train"),
        ("2-A.mp4", "APPLE", "val"),
    ]

    entry = {"file": "match", "label": 830, "clean_text": "match", "signer_id": 9.0}
    entry |= {"start": 0, "end": 83, "start_time": 0.0, "end_time": 2.767}
    (touch(tmp_path / "ms", "match.mp4") / "MSASL_test.json").write_text(json.dumps([entry]))
    (clip,) = list_clips(tmp_path / "ms").entries
    assert (clip.info.label, clip.info.split, clip.info.signer) == ("match", "test", "9")
    assert clip.span == Span(0, 2.767) and clip.path.exists()


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("a/1.mp4,hello,val", None),
        ("hello;val;a\\1.mp4", None),
        ("a/1.mp4 hello val", None),
        ("path,label,split\na/1,hello,val", None),
        ("Datei,Wort,Teil\na/1.mp4,hello,val", "path=Datei,label=wort,split=3"),
        ("7,a/1.mp4,hello,val", "label=3"),
    ],
)
def test_other_headers_or_none(tmp_path, text, columns):
    (touch(tmp_path, "a/1.mp4") / "list.csv").write_text(text)
    assert found(tmp_path / "list.csv", columns=columns) == [("1.mp4", "hello", "val")]
    if columns:
        with pytest.raises(UserError, match="--columns"):
            found(tmp_path / "list.csv")


@pytest.mark.parametrize(
    "columns",
    ["begin,end\n5,25", "start,end\n0.2,1", "start,end\n0:00.2,0:01", "start_ms,end_ms\n200,1000"],
)
def test_ranges_cut_poses(clips, tmp_path, columns):
    clip, (names, cells) = clips[0][1], columns.split()
    save_pose(tmp_path / "a.npz", clip)
    (tmp_path / "manifest.csv").write_text(f"path,label,{names}\na.npz,x,{cells}\n")
    assert jslr("prepare", tmp_path, "--out", tmp_path / "out") == 0
    stored = decode_pose(Dataset(tmp_path / "out").split("train").record(0))
    np.testing.assert_array_equal(stored.keypoints, np.float32(clip.keypoints[5:25]))


def test_a_range_of_unclear_unit_is_refused(tmp_path):
    (tmp_path / "manifest.csv").write_text("path,label,start,end\na.mp4,x,1000,3500\n")
    with pytest.raises(UserError, match="start_ms=start"):
        found(tmp_path)


@pytest.mark.parametrize("signers", [2, 3, 20])
def test_any_source_with_signers_splits_by_signer(tmp_path, signers):
    rows = [f"{at}.mp4,sign{at % 5},s{at % signers}" for at in range(120)]
    (tmp_path / "manifest.csv").write_text("\n".join(["path,label,signer", *rows]))
    infos = [entry.info for entry in list_clips(tmp_path, by_signer=True).entries]
    assert len({(info.signer, info.split) for info in infos}) == signers
    assert {info.split for info in infos} == {"train", "test", *["val"] * (signers > 2)}
    with pytest.raises(UserError, match="signer"):
        list_clips(touch(tmp_path / "signs", "a/1.mp4"), by_signer=True)


def test_wlasl_as_downloaded_and_with_a_bad_entry(tmp_path):
    entry = {"video_id": "00007", "split": "TRAIN", "signer_id": 9.0, "frame_start": 26}
    entry |= {"frame_end": 50, "url": "https://www.youtube.com/watch?v=abcdefghijk"}
    index = touch(tmp_path, "raw_videos/abcdefghijk.mkv") / "WLASL_v0.3.json"
    index.write_text(json.dumps([{"gloss": "book", "instances": [entry]}]))
    (clip,) = list_clips(tmp_path).entries
    assert (clip.path.name, clip.span, clip.info.signer) == ("abcdefghijk.mkv", Span(1, 2), "9")
    index.write_text(json.dumps([{"gloss": "book", "instances": [entry | {"split": "x"}]}]))
    with pytest.raises(UserError, match="00007 of 'book'"):
        list_clips(tmp_path)
