import csv
import json
import socket

import av
import numpy as np
import pytest

from jslr.data.dataset import Dataset, Origin
from jslr.data.records import ClipInfo, decode_frames
from jslr.errors import ClipError
from jslr.ingest import video
from jslr.ingest.entries import Entry, Span
from jslr.ingest.readers import ClipReader
from jslr.ingest.reading import Reading
from jslr.video.clip import decode_frame
from tests.helpers import finish, jslr, start
from tests.videos import counting, write_video

FRAMES = "--modality", "frames", "--size", 32


def read(path, span=None, **origin):
    reader = ClipReader(Origin("frames", size=32, **origin), Reading())
    return reader(Entry(path, ClipInfo("clip", "sign"), span=span or Span()))


def numbers(clip):
    """Which of `counting`'s frames the clip holds."""
    return [round(decode_frame(jpeg, 32).mean() / 2) for jpeg in clip.jpegs]


def stored(folder):
    splits = Dataset(folder).splits.values()
    return {
        name: decode_frames(each.record(at)) for each in splits for at, name in enumerate(each.ids)
    }


def skipped(folder):
    rows = csv.DictReader((folder / "skipped.csv").read_text().splitlines())
    return {row["path"]: row["reason"] for row in rows}


def wlasl(folder, *instances):
    """Each instance is (frames in the file, fps, frame_start, frame_end), under its own gloss."""
    index = []
    for at, (frames, fps, first, last) in enumerate(instances):
        write_video(folder / "videos" / f"{at:05}.mp4", counting(frames), fps)
        instance = {"video_id": f"{at:05}", "split": "train", "signer_id": 7, "source": "site"}
        instance |= {"frame_start": first, "frame_end": last}
        index.append({"gloss": f"gloss{at}", "instances": [instance]})
    (folder / "WLASL_v0.3.json").write_text(json.dumps(index))
    return folder


@pytest.mark.parametrize(
    ("instance", "first", "count"),
    [
        ((100, 25, 51, 75), 50, 25),
        ((120, 30, 51, 75), 60, 30),
        ((100, 24000 / 1001, 51, 75), 48, 24),
        ((73, 25, 51, 75), 50, 23),  # a small overrun
        ((40, 25, 11, -1), 10, 30),
        ((25, 25, 51, 75), 0, 25),  # already cut
        ((30, 25, 6, 35), 0, 30),  # already cut, though the start lies within it
        ((52, 25, 3, 52), 2, 50),
    ],
)
def test_wlasl_ranges_go_through_time(tmp_path, instance, first, count):
    assert jslr("prepare", wlasl(tmp_path, instance), "--out", tmp_path / "out", *FRAMES) == 0
    held = numbers(stored(tmp_path / "out")["videos/00000.mp4"])
    np.testing.assert_allclose(held, range(first, first + count), atol=1)


def test_an_open_ended_clip_among_cut_ones_is_a_whole_copy(tmp_path):
    source = wlasl(tmp_path, *[(10, 25, 91, 100)] * 3, (20, 25, 11, -1))
    assert jslr("prepare", source, "--out", tmp_path / "out", *FRAMES) == 0
    assert len(stored(tmp_path / "out")["videos/00003.mp4"].jpegs) == 10


def test_wlasl_subsets_and_a_start_past_the_end(tmp_path):
    source = wlasl(tmp_path, (9, 25, 1, -1), (9, 25, 200, 260), (9, 25, 1, -1))
    assert jslr("prepare", source, "--out", tmp_path / "out", "--subset", 2, *FRAMES) == 0
    split = Dataset(tmp_path / "out").split("train")
    assert (split.dataset.labels, *split.signers, *split.sources) == (["gloss0"], "7", "site")
    assert "past the end" in skipped(tmp_path / "out")["videos/00001.mp4"]


@pytest.mark.parametrize(
    ("by", "test"), [("class", "003_001_001.mp4"), ("signer", "001_010_001.mp4")]
)
def test_lsa64_splits(tmp_path, by, test):
    for at, name in enumerate(("001_001_001", "001_010_001", "003_001_001")):
        write_video(tmp_path / "lsa64" / f"{name}.mp4", counting(3 + at))
    assert (
        jslr("prepare", tmp_path / "lsa64", "--out", tmp_path / "out", "--split-by", by, *FRAMES)
        == 0
    )
    assert list(Dataset(tmp_path / "out").split("test").ids) == [test]


def test_broken_files_are_listed_and_open_nothing_else(tmp_path, capsys):
    folder = tmp_path / "signs" / "très bien"
    noise = list(np.random.default_rng(0).integers(255, size=(50, 32, 48, 3), dtype=np.uint8))
    write_video(folder / "good.mp4", counting(5)).rename(folder / "good.MP4")
    for name, options in (
        ("cut.mp4", None),
        ("cut2.mp4", {"movflags": "faststart"}),
        ("cut.mkv", None),
    ):
        whole = write_video(folder / name, noise, options=options).read_bytes()
        (folder / name).write_bytes(whole[: len(whole) // 2])
    (folder / "empty.mp4").touch()
    (folder / "page.mp4").write_text("<!DOCTYPE html><html>Not found</html>")
    (folder / "concat.mp4").write_text("ffconcat version 1.0\nfile good.MP4\n")
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        (folder / "list.mp4").write_text(
            f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n#EXT-X-ENDLIST"
        )
        assert jslr("prepare", tmp_path / "signs", "--out", tmp_path / "out", *FRAMES) == 0
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()

    assert "1 clips of 1 signs" in capsys.readouterr().out
    reasons = {name.split("/")[1]: reason for name, reason in skipped(tmp_path / "out").items()}
    assert (
        len(reasons) == 7 and "web page" in reasons["page.mp4"] and "empty" in reasons["empty.mp4"]
    )
    assert all("cut off" in reasons[name] for name in ("cut.mp4", "cut2.mp4", "cut.mkv"))


def test_decoded_frames_and_their_times_decide(tmp_path):
    clip = read(write_video(tmp_path / "ntsc.mp4", counting(12), 30000 / 1001))
    assert len(clip.jpegs) == 12 and clip.fps == pytest.approx(29.97, abs=0.01)

    times = [0, 0.04, 0.08, 0.2, 0.24, 0.28]
    clip = read(write_video(tmp_path / "variable.mp4", counting(60)[::10], times=times))
    np.testing.assert_allclose(numbers(clip), [0, 10, 20, 20, 20, 30, 40, 50], atol=1)

    # An edit list hides the frames before time zero, and the header still counts them.
    path = write_video(
        tmp_path / "edited.mp4", counting(20), times=[(at - 5) / 25 for at in range(20)]
    )
    with video.open_video(path) as opened:
        assert opened.stated_frames == 20
    assert len(read(path).jpegs) == 15


def test_frames_that_all_have_one_time_follow_the_stated_rate(tmp_path):
    clip = read(write_video(tmp_path / "a.mkv", counting(12), times=[0] * 12))
    assert len(clip.jpegs) == 12 and clip.fps > 0


def test_metadata_need_not_be_utf8(tmp_path):
    path = write_video(tmp_path / "a.mp4", counting(4), title="XXXX")
    path.write_bytes(path.read_bytes().replace(b"XXXX", b"\xff\xfe\xe9\x80"))
    assert len(read(path).jpegs) == 4


@pytest.mark.parametrize("fit", ["stretch", "crop"])
@pytest.mark.parametrize("turns", [0, 1, 2, 3])
def test_phone_videos_come_out_upright_and_in_colour(tmp_path, turns, fit):
    upright = np.zeros((64, 48, 3), np.uint8)
    upright[:32, :24] = 200, 40, 90
    clip = read(
        write_video(tmp_path / "a.mp4", [np.rot90(upright, -turns)] * 2, rotation=90 * turns),
        fit=fit,
    )
    image = decode_frame(clip.jpegs[0], 32)
    assert (clip.width, clip.height) == (48, 64)
    np.testing.assert_allclose(image[6, 6], [200, 40, 90], atol=6)
    assert image[20:].max() < 30 and image[:, 20:].max() < 30


@pytest.mark.parametrize(
    ("matrix", "stored_as"),
    [
        ((-1, 0, 0, 1), np.fliplr),
        ((1, 0, 0, -1), np.flipud),
        ((0, 1, 1, 0), lambda image: image.swapaxes(0, 1)),
        ((0, -1, -1, 0), lambda image: image[::-1, ::-1].swapaxes(0, 1)),
    ],
)
def test_a_mirrored_video_comes_out_as_a_player_shows_it(tmp_path, matrix, stored_as):
    upright = np.zeros((64, 48, 3), np.uint8)
    upright[:32, :24] = 200
    clip = read(write_video(tmp_path / "a.mp4", [stored_as(upright)] * 2, matrix=matrix))
    image = decode_frame(clip.jpegs[0], 32)
    assert (clip.width, clip.height) == (48, 64) and image[:12, :12].min() > 180
    assert image[20:].max() < 30 and image[:, 20:].max() < 30


@pytest.mark.parametrize("name", ["a.avi", "a.ts", "a.mp4"])
def test_b_frames_keep_every_frame_and_ranges_count_them(tmp_path, name):
    codec = {"preset": "medium", "x264-params": "bframes=3:b-adapt=0:scenecut=0"}
    path = write_video(tmp_path / name, counting(90), codec=codec)
    np.testing.assert_allclose(numbers(read(path)), range(90), atol=1)
    np.testing.assert_allclose(numbers(read(path, Span(60, 80, True))), range(60, 80), atol=1)
    assert len(read(path, Span(60, 80, True)).jpegs) == 20


@pytest.mark.parametrize("transfer", ["arib-std-b67", "smpte2084"])
def test_hdr_is_tone_mapped(tmp_path, transfer):
    codec = {"x264-params": f"transfer={transfer}:colorprim=bt2020"}
    image = np.full((32, 48, 3), 148, np.uint8)
    image[16:] = 150, 110, 100
    shown = decode_frame(
        read(write_video(tmp_path / "a.mp4", [image] * 2, codec=codec)).jpegs[0], 32
    )
    # Grey stays grey, and a colour of the wider gamut is no longer dull.
    assert np.ptp(shown[4, 4]) < 4 and np.ptp(shown[28, 4]) > 53


def test_a_video_that_cannot_seek_is_decoded_from_its_start(tmp_path):
    with av.open(str(tmp_path / "a.swf"), "w") as container:
        stream = container.add_stream("flv", 25, width=48, height=32)
        for image in counting(75):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux(stream.encode())
    np.testing.assert_allclose(
        numbers(read(tmp_path / "a.swf", Span(2, 2.4))), range(50, 60), atol=1
    )


def test_long_and_huge_videos_are_refused_before_decoding(tmp_path, monkeypatch):
    hour = write_video(tmp_path / "hour.mp4", counting(1) * 60, fps=1 / 60)
    huge = write_video(tmp_path / "8k.mp4", [np.zeros((4320, 7680, 3), np.uint8)])
    monkeypatch.delattr(video.Video, "_timed_frames")
    for path, cause in ((hour, "longer than 120 seconds"), (huge, "larger than 4K")):
        with pytest.raises(ClipError, match=cause):
            read(path)


def test_extraction_carries_on_and_divides_among_jobs(tmp_path, monkeypatch):
    for at in range(6):
        write_video(tmp_path / "signs" / "a" / f"{at}.mp4", counting(2 + at))
    command = "prepare", tmp_path / "signs", "--out", tmp_path / "out", "--workers", 1, *FRAMES
    decoded, decode = [], ClipReader._frames

    def interrupted_once(self, entry):
        decoded.append(entry.path.stem)
        if decoded.count("3") == 1 and entry.path.stem == "3":
            raise KeyboardInterrupt
        return decode(self, entry)

    monkeypatch.setattr(ClipReader, "_frames", interrupted_once)
    assert jslr(*command, "--part", "0/2") == 0 and decoded == ["0", "2", "4"]
    assert jslr(*command) == 130 and not (tmp_path / "out").exists()
    assert jslr(*command) == 0 and sorted(decoded) == list("0123345")
    assert [len(clip.jpegs) for clip in stored(tmp_path / "out").values()] == [2, 3, 4, 5, 6, 7]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "signs"]

    script = (
        "import sys, tensorflow_datasets as tfds\n"
        "frames = tfds.builder_from_directory(sys.argv[1]).as_data_source('train')[1]['frames']\n"
        "assert len(frames) == 3 and frames[0][:2] == b'\\xff\\xd8'\n"
        "assert 'tensorflow' not in sys.modules"
    )
    finish(start("-c", script, tmp_path / "out"))
