import shutil
import tracemalloc

import numpy as np
import pytest

from jslr.data.dataset import Dataset, shard_name
from jslr.data.pose_reading import read_bank
from jslr.data.records import ClipInfo
from jslr.data.synthetic import write_synthetic
from jslr.errors import UserError
from jslr.pose.normalise import PoseSettings, normalise
from tests.pose.test_normalise import random_clip, without

HANDS = PoseSettings(parts=("hands",), trim_idle=True)


def split_of(folder, clips):
    write_synthetic(
        folder, ((ClipInfo(f"clip{at}", "sign"), clip) for at, clip in enumerate(clips))
    )
    return Dataset(folder).split("train")


def handless(frames):
    return without(random_clip(frames=frames), slice(91, None))


@pytest.mark.parametrize("settings", [PoseSettings(), HANDS])
def test_the_bank_holds_each_clip_under_its_number(tmp_path, settings):
    lengths = [3, 700, 1, 2100, 40, 1100, 700, 1100, 1100, 5]
    clips = [random_clip(seed, frames) for seed, frames in enumerate(lengths)]
    clips[1].scores[100:, 91:] = 0
    bank = read_bank((split_of(tmp_path / "data", clips), settings))
    for number, (clip, length) in enumerate(zip(clips, bank.lengths, strict=True)):
        held = bank.gather(np.full(length, number), np.arange(length))
        np.testing.assert_array_equal(held, normalise(clip, settings), strict=True)
    assert len(bank.frames) == 1 + bank.lengths.sum() and not bank.frames[0].any()


def test_short_clips_are_not_padded_to_a_long_one(tmp_path):
    def peak_bytes(name, lengths):
        split = split_of(tmp_path / name, [random_clip(frames=frames) for frames in lengths])
        tracemalloc.start()
        try:
            read_bank((split, HANDS))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak_bytes("mixed", [2] * 10 + [5000] + [2] * 10) < 1.2 * peak_bytes("alone", [5000])


def test_blank_clips_are_counted_and_the_first_is_named(tmp_path, capsys):
    split = split_of(tmp_path / "data", [random_clip(), handless(3), handless(9)])
    bank = read_bank((split, HANDS))
    assert "2 clips show no joint that the model reads, such as clip1." in capsys.readouterr().err
    assert bank.lengths.tolist() == [6, 1, 1]
    assert not bank.gather(np.array([1, 2]), np.array([0, 0])).any()


def test_a_split_of_blank_clips_is_refused(tmp_path):
    with pytest.raises(UserError, match="No train clip shows a joint"):
        read_bank((split_of(tmp_path / "data", [handless(3), handless(4)]), HANDS))


@pytest.mark.parametrize("fault", ["cut off", "overwritten", "from another dataset"])
def test_a_damaged_shard_is_refused_by_name(tmp_path, fault):
    split = split_of(tmp_path / "data", [random_clip(seed, 30) for seed in range(8)])
    shard = tmp_path / "data" / shard_name("train")
    whole = shard.read_bytes()
    if fault == "cut off":
        shard.write_bytes(whole[:200_000])
    elif fault == "overwritten":
        shard.write_bytes(whole[:200_000] + bytes(100) + whole[200_100:])
    else:
        split_of(tmp_path / "other", [random_clip(seed, 31) for seed in range(8)])
        shutil.copy(tmp_path / "other" / shard.name, shard)
    with pytest.raises(UserError, match=f"{shard.name} is damaged"):
        read_bank((split, HANDS))
