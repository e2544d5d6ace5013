import dataclasses

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jslr.errors import ClipError
from jslr.pose.augment import PoseAugmentation
from jslr.pose.clip import PoseClip
from jslr.pose.normalise import (
    PoseSettings,
    normalise,
    normalise_arrays,
    normalise_batch,
    seen_parts,
)
from jslr.pose.skeleton import JOINT_SETS

PAPER = PoseSettings()
BODY = [0, 3, 4, 5, 6, 7, 8, 9, 10]
FACE = [*range(23, 40, 2), *range(83, 91), 53]


def random_clip(seed=0, frames=6):
    rng = np.random.default_rng(seed)
    keypoints = rng.uniform(100, 500, (frames, 133, 2))
    for root in (91, 112):
        keypoints[:, root : root + 21] = keypoints[:, [root]] + rng.normal(0, 15, (frames, 21, 2))
    scores = rng.uniform(0, 1, (frames, 133))
    scores[:, [5, 9, 10, 53, 91, 112]] = 0.9
    return PoseClip(keypoints, scores, 640, 480)


def without(clip, joints):
    scores = clip.scores.copy()
    scores[:, joints] = 0
    return dataclasses.replace(clip, scores=scores)


def reference(keypoints, scores):
    confident = [p[j] for p, s in zip(keypoints, scores, strict=True) for j in BODY if s[j] > 0.3]
    low, high = np.min(confident, 0), np.max(confident, 0)
    side = max(high - low)
    frames = []
    for points, score in zip(keypoints, scores, strict=True):
        moved = [(2 * (points[j] - (low + high) / 2) / side, score[j]) for j in BODY]
        for root, joints in ((91, range(91, 112)), (112, range(112, 133)), (53, FACE)):
            moved += [((points[j] - points[root]) / side, score[j]) for j in joints]
        frames.append([[*np.clip(p, -1, 1), s] if s > 0.3 else [0, 0, 0] for p, s in moved])
    return np.array(frames)


@given(st.integers(0, 1000))
def test_matches_a_plain_reference(seed):
    clip = random_clip(seed)
    np.testing.assert_allclose(
        normalise(clip, PAPER), reference(clip.keypoints, clip.scores), atol=1e-5
    )


@given(st.floats(0.2, 6), st.floats(-50, 900))
def test_resolution_and_position_do_not_matter(zoom, shift):
    clip = random_clip()
    moved = PoseClip(clip.keypoints * zoom + shift, clip.scores)
    np.testing.assert_allclose(normalise(moved, PAPER), normalise(clip, PAPER), atol=1e-4)


@pytest.mark.parametrize("hidden", [[], range(91)], ids=["whole body", "hands only"])
def test_frame_fractions_equal_pixels(hidden):
    clip = without(random_clip(), list(hidden))
    fractions = dataclasses.replace(clip, keypoints=clip.keypoints / [640, 480])
    np.testing.assert_allclose(normalise(fractions, PAPER), normalise(clip, PAPER), atol=1e-5)


def test_scores_above_one_are_gated_on_their_own_scale():
    clip = random_clip()
    clip.scores[:] = np.where(clip.scores > 0.3, 1.0, 0.2)
    loud = dataclasses.replace(clip, scores=clip.scores * 5)
    np.testing.assert_allclose(normalise(loud, PAPER), normalise(clip, PAPER), atol=1e-6)


def test_nan_means_unseen():
    clip = random_clip()
    expected = normalise(without(clip, [3, 100]), PAPER)
    clip.keypoints[:, 3], clip.scores[:, 100] = np.nan, np.nan
    np.testing.assert_array_equal(normalise(clip, PAPER), expected)


def test_hands_only_clips_keep_their_trajectory():
    clip = without(random_clip(), list(range(91)))
    wrist = normalise(clip, PAPER)[:, BODY.index(10)]
    assert wrist[:, 2].all()
    inside = np.abs(wrist[:, 0]) < 1
    assert inside.sum() >= 3
    assert np.corrcoef(wrist[inside, 0], clip.keypoints[inside, 112, 0])[0, 1] > 0.9999


def test_a_hand_without_its_root_is_centred_on_the_wrist():
    clip = random_clip()
    clip.keypoints[:, 9] = clip.keypoints[:, 91]
    expected = normalise(clip, PAPER)[:, 10:30]
    clip.keypoints[:, 91] = 0
    np.testing.assert_allclose(normalise(without(clip, [91]), PAPER)[:, 10:30], expected)


def test_parts_left_out_change_nothing():
    hands = PoseSettings(parts=("hands",), revision=1)  # the next places hands by the shoulders
    clip = random_clip()
    bare = without(clip, list(range(91)))
    assert seen_parts(bare) == {"hands"} and seen_parts(clip) == {"body", "hands", "face"}
    np.testing.assert_array_equal(normalise(clip, hands), normalise(bare, hands))


@given(
    st.sets(st.sampled_from([range(5), range(5, 7), range(7, 11), range(23, 91), range(91, 112)])),
    st.integers(1, 3),
    st.booleans(),
    st.sampled_from(list(JOINT_SETS)),
)
def test_degenerate_clips_stay_finite_and_in_range(hidden, frames, collapsed, joints):
    clip = without(random_clip(frames=frames), [joint for part in hidden for joint in part])
    if collapsed:
        clip.keypoints[:] = 200
    features = normalise(clip, PoseSettings(joints=joints, trim_idle=True))
    assert len(features) and np.abs(features).max() <= (
        4 if collapsed or range(5, 7) in hidden else 1
    )


def test_nobody_is_refused():
    with pytest.raises(ClipError, match="nobody"):
        normalise(without(random_clip(), slice(None)), PAPER)


@pytest.mark.parametrize("hands_in_view", [False, True])
def test_idle_ends_are_trimmed(hands_in_view):
    clip, settings = random_clip(), PoseSettings(trim_idle=True)
    frames = [0] * 5 + list(range(6)) + [5] * 5
    longer = PoseClip(clip.keypoints[frames], clip.scores[frames], 640, 480)
    longer.keypoints[:4, 91:] += np.random.default_rng(0).normal(0, 1, (4, 42, 2))
    if not hands_in_view:
        longer.scores[:5, 91:] = longer.scores[-5:, 91:] = 0
    np.testing.assert_array_equal(normalise(longer, settings), normalise(clip, settings))


@st.composite
def awkward_clips(draw):
    """Of any length, unit and score scale, with hidden parts, NaNs and idle ends."""
    clip = random_clip(draw(st.integers(0, 1000)), draw(st.integers(1, 9)))
    spans = [range(5, 7), range(9, 11), range(91), [53], [91, 112], range(91, 133), range(133)]
    clip = without(
        clip, [j for span in draw(st.lists(st.sampled_from(spans), max_size=2)) for j in span]
    )
    frames = np.pad(np.arange(len(clip.scores)), draw(st.sampled_from([0, 3])), "edge")
    keypoints = clip.keypoints[frames] / draw(st.sampled_from([1, 640]))
    scores = clip.scores[frames] * draw(st.sampled_from([1, 5]))
    keypoints[:, draw(st.integers(0, 132))] = np.nan
    scores[1 : draw(st.integers(0, 3)), 91:] = 0
    return PoseClip(keypoints, scores, *draw(st.sampled_from([(0, 0), (640, 480), (300, 500)])))


@given(
    st.lists(awkward_clips(), min_size=2, max_size=6),
    st.builds(
        PoseSettings,
        joints=st.sampled_from(list(JOINT_SETS)),
        trim_idle=st.booleans(),
        parts=st.sampled_from([PAPER.parts, ("hands",), ("body", "face")]),
    ),
)
def test_a_clip_normalises_the_same_alone_and_in_any_batch(clips, settings):
    for clip, batched in zip(clips, normalise_batch(clips, settings), strict=True):
        if batched is None or not batched[:, settings.needed, 2].any():
            with pytest.raises(ClipError, match="is seen"):
                normalise(clip, settings)
        else:
            np.testing.assert_array_equal(batched, normalise(clip, settings), strict=True)


def test_jax_normalises_as_numpy_does_whatever_the_frame_count():
    settings = PoseSettings(joints="expressive", trim_idle=True)
    (frames,) = jax.export.symbolic_shape("frames")
    shapes = (frames, 133, 2), (frames, 133), (2,)
    exported = jax.export.export(jax.jit(lambda *arrays: normalise_arrays(*arrays, settings)))(
        *(jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes)
    )
    clip, held = without(random_clip(), [9, 112]), [0, 0, 0, 1, 2, 3, 4, 5]
    loud_fractions = PoseClip(clip.keypoints[held] / 640, clip.scores[held] * 5, 640, 480)
    for each in (loud_fractions, random_clip(frames=1)):
        arrays = each.keypoints, each.scores, [each.width, each.height]
        features, active = exported.call(*(np.asarray(array, np.float32) for array in arrays))
        np.testing.assert_allclose(features[active], normalise(each, settings), atol=1e-5)


def test_joint_sets():
    paper, expressive = JOINT_SETS["paper"], JOINT_SETS["expressive"]
    assert [len(part.joints) for part in paper.parts] == [9, 21, 21, 18]
    assert [len(part.edges) for part in paper.parts] == [8, 20, 20, 8 + 8 + 17]
    assert set(expressive.joints) - set(paper.joints) == {133, *range(40, 50), *range(59, 71)}
    for part in (*paper.parts, *expressive.parts):
        np.testing.assert_allclose(part.adjacency().sum((0, 2)), 1, atol=1e-6)

    clip = random_clip()
    clip.scores[:] = 1
    features = normalise(clip, PoseSettings(joints="expressive"))
    np.testing.assert_allclose(features[:, 9], features[:, 3:5].mean(1), atol=1e-6)


def test_augmentation_moves_a_clip_as_one_and_leaves_unseen_joints():
    frame = normalise(random_clip(), PAPER)[0]
    augment = PoseAugmentation(PAPER.joint_set, rotate=0.3, stretch=0.2, shear=0.2, shift=0.2)
    moved = augment(jax.random.key(0), np.tile(frame, (1, 3, 1, 1)), np.array([[0, 0, 1]]), 2)[0]
    np.testing.assert_array_equal(moved[0], moved[1])
    assert np.abs(moved[0] - moved[2]).max() > 0.01
    assert not moved[:, frame[:, 2] == 0].any()
