import hashlib
import threading
import time

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jslr.data.batch import GAP, PADDING
from jslr.data.episodes import BatchSampler, ClassIndex, EpisodeSampler, EpisodeSize
from jslr.data.loader import EpisodeLoader, prefetched
from jslr.data.packing import FrameSampling
from jslr.data.poses import PoseBank
from jslr.errors import UserError

NAMES = [f"sign{number}" for number in range(100)]


def sampler_for(counts, size, recordings=None):
    labels = np.repeat(np.arange(len(counts)), counts)
    recordings = np.arange(len(labels)) if recordings is None else recordings
    return EpisodeSampler(ClassIndex(labels, recordings), size, NAMES), labels


def loader_for(sampling, seed=0, group_size=10, lengths=None):
    """Each frame holds its clip's number + 1 and its own number."""
    sampler, labels = sampler_for([2, 3, 4, 5, 9] * 4, EpisodeSize(8, 3, 2))
    lengths = lengths or np.random.default_rng(0).integers(1, 60, len(labels)).tolist()
    bank = PoseBank(
        np.column_stack([np.full(length, clip + 1), np.arange(length)])
        for clip, length in enumerate(lengths)
    )
    return EpisodeLoader(bank, labels, sampler, sampling, group_size, seed), labels


@given(
    st.lists(st.integers(1, 9), max_size=8), st.integers(1, 4), st.integers(1, 4), st.integers(0)
)
def test_rare_classes_take_part_with_the_clips_they_have(counts, shot, query, seed):
    counts = np.array([2, 3, 7, *counts])
    sampler, labels = sampler_for(counts, EpisodeSize(3, shot, query))
    for supports, queries in zip(*sampler.draw(np.random.default_rng(seed), 3), strict=True):
        assert len(set(labels[supports[:, 0]])) == 3
        for support, asked in zip(supports, queries, strict=True):
            support, asked = support[support != PADDING], asked[asked != PADDING]
            (label,) = set(labels[[*support, *asked]])
            assert 1 <= len(support) <= shot and 1 <= len(asked) <= query
            used = min(counts[label], shot + query)
            assert len({*support, *asked}) == len(support) + len(asked) == used


@given(st.integers(0, 1000))
def test_no_recording_is_both_support_and_query(seed):
    rng = np.random.default_rng(seed)
    recordings = np.concatenate([rng.permutation(12)[[0, 0, 1, 2, 3]] for _ in range(5)])
    draw = sampler_for([5] * 5, EpisodeSize(4, 2, 2), recordings)[0].draw(rng, 5)
    for support, query in zip(*draw, strict=True):
        assert not {*recordings[support[support >= 0]]} & {*recordings[query[query >= 0]]}


def test_every_clip_is_equally_likely_in_each_role():
    draw = sampler_for([7, 7], EpisodeSize(2, 2, 1))[0].draw(np.random.default_rng(0), 7000)
    np.testing.assert_allclose(np.bincount(draw.support.ravel()), 2000, rtol=0.08)
    np.testing.assert_allclose(np.bincount(draw.query.ravel()), 1000, rtol=0.12)


def test_an_episode_that_cannot_be_filled_names_the_small_classes():
    with pytest.raises(UserError, match=r"there are 2\. Too small: sign1 \(1\), sign3 \(1\)"):
        sampler_for([4, 1, 2, 1], EpisodeSize(3, 1, 1))


def test_an_episode_depends_on_seed_and_number_alone():
    sampling = FrameSampling(32, speeds=(0.8, 1.25))
    first, second, other = (loader_for(sampling, seed)[0] for seed in (1, 1, 2))
    with prefetched(first.episode, range(3, 9)) as episodes:
        streamed = list(episodes)[4]
    np.testing.assert_equal(tuple(streamed), tuple(second.episode(7)))
    for different in (first.episode(8), other.episode(7)):
        assert not np.array_equal(different.clips.frames, streamed.clips.frames)


def pinned_loader(kind):
    """With rare classes, shared recordings, and rows that some episodes overflow."""
    labels = np.repeat(np.arange(30), [2, 3, 4, 5, 9, 1] * 5)
    clips, size = np.arange(len(labels)), EpisodeSize(9, 3, 2)
    sampler = EpisodeSampler(ClassIndex(labels, clips % 47), size, NAMES)
    if kind == "classifier":
        sampler = BatchSampler(np.arange(len(labels)), size, seed=3)
    bank = PoseBank(
        1000 * clip + np.arange(1 + clip * 37 % 90, dtype=np.float32)[:, None]
        for clip in clips.tolist()
    )
    sampling = FrameSampling(32, kind == "fixed", (0.8, 1.0, 1.25), crop=0.15, warp=0.12)
    return EpisodeLoader(bank, labels, sampler, sampling, group_size=10, seed=3)


def digest(tree):
    described = (f"{x.dtype}{x.shape}".encode() + x.tobytes() for x in jax.tree.leaves(tree))
    return hashlib.sha256(b"".join(described)).hexdigest()[:16]


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("packed", "5bd56a4e216c6efc"),
        ("fixed", "3b10404e8185793a"),
        ("classifier", "58b92ae07f4604cc"),
    ],
)
def test_episodes_are_those_that_a_run_begun_in_0_2_0_resumes_with(kind, expected):
    loader, share = pinned_loader(kind), np.array([2, PADDING, 0])
    assert digest([*map(loader.episode, range(300)), loader.episode(7, share)]) == expected


def test_evaluation_draws_the_episodes_of_0_2_0():
    sampler = sampler_for([2, 3, 4, 5, 9] * 4, EpisodeSize(8, 3, 2), np.arange(92) % 47)[0]
    assert digest(sampler.draw(np.random.default_rng(0), 50)) == "3259f9da91187418"


@pytest.mark.parametrize("kind", ["packed", "fixed", "classifier"])
@pytest.mark.parametrize("groups", [None, np.array([2, PADDING])])
def test_an_indexed_episode_points_at_the_gathered_frames(kind, groups):
    loader = pinned_loader(kind)
    for number in range(20):
        indexed = loader.episode(number, groups, indexed=True)
        assert indexed.clips.frames.dtype == np.int32
        clips = indexed.clips._replace(frames=loader.source.frames[indexed.clips.frames])
        assert digest(indexed._replace(clips=clips)) == digest(loader.episode(number, groups))


@pytest.mark.parametrize("count", [0, 1, 2, 9, 100])
def test_prefetching_keeps_the_order_and_the_end(count):
    with prefetched(str, range(5, 5 + 2 * count, 2)) as items:
        assert list(items) == [str(5 + 2 * at) for at in range(count)]


@pytest.mark.parametrize("failing", [0, 50])
def test_an_error_in_prefetching_reaches_the_reader(failing):
    def make(number):
        return 1 / (number - failing)

    with pytest.raises(ZeroDivisionError), prefetched(make, range(100)) as items:
        list(items)


def test_slow_episodes_are_made_in_pairs_and_only_a_few_ahead():
    made, pair = [], threading.Barrier(2, timeout=60)

    def make(number):
        made.append(number)
        time.sleep(0.01)
        pair.wait()
        return number

    with prefetched(make, range(20)) as items:
        ahead = [max(made) - number for number in items]
    assert len(ahead) == 20 and max(ahead) <= 3


def test_a_host_loads_its_groups_of_the_same_episode():
    loader = loader_for(FrameSampling(32))[0]
    whole, share = loader.episode(5), loader.episode(5, np.array([2, PADDING]))
    np.testing.assert_array_equal(share.clips.frames[0], whole.clips.frames[2])
    np.testing.assert_array_equal(share.noise[0], whole.noise[2])
    assert not (
        share.clips.filled[1] | share.targets.is_query[1] | share.targets.is_support[1]
    ).any()


@pytest.mark.parametrize("fixed", [False, True])
def test_batches_have_one_shape_and_hold_each_clip_in_order(fixed):
    loader, labels = loader_for(FrameSampling(32, fixed, (0.8, 1.0, 1.25), crop=0.1))
    shape = loader.episode(0).clips.frames.shape
    for number in range(300):  # enough to include episodes that overflow their rows
        clips, targets, _ = loader.episode(number)
        assert clips.frames.shape == shape
        assert not clips.frames[clips.ids == PADDING].any()
        np.testing.assert_array_equal(clips.filled, targets.is_support ^ targets.is_query)
        for group, slot in np.argwhere(clips.filled):
            rows, places = np.nonzero(clips.ids[group] == slot)
            clip, frames = clips.frames[group, rows, places].T
            assert {labels[number - 1] for number in clip} == {targets.label[group, slot]}
            assert (np.diff(frames) >= 0).all() and (np.diff(places) == 1).all()
            assert (clips.ids[group, rows[0], places[-1] + 1 :][:GAP] == PADDING).all()
        assert all(
            len(set(way[used])) > 1 for way, used in zip(targets.way, clips.filled, strict=True)
        )


def test_speeds_change_the_frame_count_up_to_the_cap():
    loader = loader_for(FrameSampling(48, speeds=(0.8, 1.0, 1.25)), lengths=[40] * 92)[0]
    ids = loader.episode(0).clips.ids[0]
    assert set(np.bincount(ids[ids != PADDING])) == {32, 40, 48}


def test_the_classifier_sees_every_clip_once_an_epoch():
    sampler = BatchSampler(np.arange(25), EpisodeSize(2, 3, 2), seed=0)
    clips = np.concatenate([sampler.episode(None, step).query.ravel() for step in range(1, 6)])
    assert sorted(clips[:25]) == sorted(clips[25:]) == list(range(25))
    assert not np.array_equal(clips[:25], clips[25:])
