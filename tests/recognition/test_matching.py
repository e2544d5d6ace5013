import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jslr.data.episodes import EpisodeSize
from jslr.evaluation.episodic import score_episodic
from jslr.evaluation.protocols import Scorer
from jslr.models.similarity import Similarity
from jslr.recognition.calibration import Calibration, calibrate
from jslr.recognition.dictionary import Dictionary
from jslr.recognition.matching import Matcher
from jslr.recognition.scoring import Prototypes
from tests.helpers import embeddings

COSINE, USELESS = Similarity("cosine", 24.0), Calibration([1], [1e3], [1e3], 1e3)


def clips_of(signs, each, seed, noise=1.0, offset=0.0):
    """Sign n is always the same. Signers differ most along four directions."""
    rng, labels = np.random.default_rng(seed), np.repeat(signs, each)
    vectors = np.random.default_rng(99).normal(size=(500, 64))[labels] + offset
    vectors += noise * rng.normal(size=vectors.shape) * np.where(np.arange(64) < 4, 4, 1)
    return embeddings(vectors, labels, [f"{seed} {at}" for at in range(len(labels))])


def matcher(examples, **style):
    trained = Prototypes(clips_of(range(300, 500), 3, 5, **style), COSINE).anonymous()
    return Matcher(Dictionary(examples, "", USELESS), COSINE, trained)


def test_the_adapted_metric_ignores_how_signers_differ():
    support, queries = clips_of(range(30), 3, 0, 1.4), clips_of(range(30), 20, 1, 1.4)
    plain, adapted = (Scorer(COSINE, adapts=x).global_(queries, support) for x in (False, True))
    assert adapted["top1"] > plain["top1"] + 0.05
    size = EpisodeSize(20, 3, 5)
    plain, adapted = (score_episodic(queries, COSINE, size, 20, adapts=x) for x in (False, True))
    assert adapted["top1"] > plain["top1"] + 0.05


@pytest.mark.parametrize("style", [{}, {"offset": 2.0}, {"noise": 0.5}, {"noise": 1.2}])
def test_known_and_probabilities_follow_the_dictionary_at_hand(style):
    match = matcher(clips_of(range(20), 3, 0, **style), **style)
    own, others = clips_of(range(20), 30, 1, **style), clips_of(range(20, 200), 3, 2, **style)
    result = match(own.vectors, own.still)
    right = np.array(match.labels)[result.logits.argmax(1)] == own.labels
    assert result.probabilities.max(1).mean() == pytest.approx(right.mean(), abs=0.05)
    assert result.known.mean() > 0.8 and match(others.vectors, others.still).known.mean() < 0.2
    assert match(others.vectors, others.still, threshold=-99).known.all()


@given(st.lists(st.integers(1, 4), min_size=1, max_size=5), st.booleans())
def test_any_small_dictionary_knows_its_own_examples(counts, alike):
    examples = clips_of(range(len(counts)), counts, 0, noise=0.0 if alike else 0.5)
    result = matcher(examples)(examples.vectors, examples.still)
    assert result.known.all()
    np.testing.assert_allclose(result.probabilities.sum(1), 1, rtol=1e-5)


def test_stillness_matches_only_signs_enrolled_still():
    examples, still = clips_of(range(6), 3, 0, 0.3), np.ones(18, bool)
    assert not matcher(examples)(examples.vectors, still).known.any()
    some = dataclasses.replace(examples, still=examples.labels == "2")
    assert matcher(some)(examples.vectors, still).known.tolist() == some.still.tolist()


def test_an_example_under_the_wrong_sign_is_pointed_out():
    examples = clips_of(range(8), 4, 0, 0.5)
    assert matcher(examples).misfits() == []
    examples.labels[5] = "6"
    assert matcher(examples).misfits() == [(5, "1")]


def test_training_clips_alone_do_not_make_a_run_sure():
    trained, fresh = clips_of(range(20), 5, 0, noise=0.1), clips_of(range(20), 10, 1, noise=0.7)
    logits = next(Prototypes(trained, COSINE).logits(fresh.vectors))[1]
    assert (logits.max(1) >= calibrate(trained, None, COSINE).threshold(20)).mean() > 0.8
