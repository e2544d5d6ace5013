import dataclasses
import json

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, top_k_accuracy_score
from sklearn.model_selection import LeaveOneGroupOut, LeaveOneOut, cross_val_predict
from sklearn.neighbors import NearestCentroid

from jslr.data import synthetic
from jslr.data.episodes import EpisodeSize
from jslr.evaluation.episodic import score_episodic
from jslr.evaluation.geometry import embedding_metrics
from jslr.evaluation.protocols import Scorer
from jslr.evaluation.synonyms import Synonyms
from jslr.models.similarity import Similarity
from jslr.recognition import scoring
from jslr.recognition.model import Model
from tests.helpers import embeddings, jslr

EUCLIDEAN = Similarity()
SCORER = Scorer(EUCLIDEAN)


def clusters(classes, each, noise, seed=0):
    labels = np.repeat(np.arange(classes), each)
    centres = np.random.default_rng(99).normal(size=(classes, 8))
    vectors = centres[labels] + np.random.default_rng(seed).normal(0, noise, (len(labels), 8))
    names = [f"{label:02}" for label in labels]
    return embeddings(vectors, names, [f"{seed}-{at}" for at in range(len(names))])


def test_global_matches_scikit_learn(monkeypatch):
    monkeypatch.setattr(scoring, "_BLOCK_VALUES", 500)
    support, queries = clusters(20, 4, 1.5), clusters(20, 6, 1.5, seed=1)[np.arange(3, 120)]
    result = SCORER.global_(queries, support)
    reference = NearestCentroid().fit(support.vectors, support.labels)
    closeness = -np.linalg.norm(queries.vectors[:, None] - reference.centroids_, axis=-1)
    for top in (1, 5, 10):
        assert result[f"top{top}"] == top_k_accuracy_score(queries.labels, closeness, k=top)
    balanced = balanced_accuracy_score(queries.labels, reference.predict(queries.vectors))
    assert result["top1_per_class"] == pytest.approx(balanced)


def test_global_by_hand():
    support = embeddings([0, 2, 10], ["Book", "book ", "cat"], "xyz")
    queries = embeddings([1, 9, 9, 10], [" BOOK", "book", "dog", "cat"], "abcz")
    result = SCORER.global_(queries, support)
    assert (result["queries"], result["classes"], result["top1"], result["top10"]) == (
        4,
        2,
        0.5,
        0.75,
    )
    assert (result["queries_without_support"], result["queries_with_twin"]) == (1, 1)
    assert result["top1_interval"] == pytest.approx([0.15, 0.85], abs=1e-3)


def test_collapsed_embeddings_score_at_chance():
    same = embeddings(np.ones(8), "aabbccdd")
    assert SCORER.global_(same, same)["top1"] == 0.25


def test_episodic_is_perfect_on_clusters_and_at_chance_on_noise():
    size = EpisodeSize(5, 2, 15)
    assert score_episodic(clusters(9, 6, 0.01), EUCLIDEAN, size, 50)["top1"] == 1
    result = score_episodic(clusters(40, 20, 1000), EUCLIDEAN, size, 300)
    assert result["top1"] == pytest.approx(0.2, abs=0.02) and result["queries"] == 300 * 75


def test_another_dataset_is_matched_by_name(run, clips, tmp_path):
    def result(*flags):
        assert jslr("evaluate", run, *flags, "--json", tmp_path / "out.json") == 0
        return json.loads((tmp_path / "out.json").read_text())

    tests = [pair for pair in clips if pair[0].split == "test"]
    renamed = [(dataclasses.replace(info, label=info.label.upper()), clip) for info, clip in tests]
    stranger = dataclasses.replace(tests[0][0], label="a new sign"), clips[0][1]
    synthetic.write_synthetic(tmp_path / "other", iter([stranger, *renamed[::-1]]))
    own, other = result(), result("--data", tmp_path / "other")
    assert own["top1"] >= 0.5 and own["classes"] == other["classes"] == 8
    assert other["top1"] * 9 == pytest.approx(own["top1"] * 8)
    assert other["queries_without_support"] == 1


def test_full_matches_scikit_learns_leave_one_out():
    clips = clusters(6, 5, 1.5)
    result = SCORER.full(clips)
    guesses = cross_val_predict(NearestCentroid(), clips.vectors, clips.labels, cv=LeaveOneOut())
    assert result["top1"] == (guesses == clips.labels).mean()
    own = NearestCentroid().fit(clips.vectors, clips.labels).score(clips.vectors, clips.labels)
    assert result["with_own_clip"]["top1"] == own > result["top1"]


def test_a_lone_clip_or_its_twin_cannot_support_itself():
    clips = embeddings([0, 1, 5, 9, 9], "aabcc", "vwxyy")
    for result in (SCORER.full(clips), SCORER.kfold(clips)):
        assert (result["top1"], result["queries_without_support"]) == (0.4, 3)


def test_kfold_by_hand():
    # Only the clip at 9 is nearer to the other class, whichever fold holds it.
    result = SCORER.kfold(embeddings([0, 0, 1, 1, 9, 10, 10, 11, 11, 12], "aaaaabbbbb"))
    assert sorted(result["folds"]) == [0.5, 1, 1, 1, 1]
    assert (result["fold_mean"], result["fold_std"]) == pytest.approx((0.9, 0.05**0.5))


def test_episodic_by_hand():
    # Of the four equally likely episodes, two get both queries right and two get one.
    result = score_episodic(
        embeddings([0, 6, 10, 11], "aabb"), EUCLIDEAN, EpisodeSize(2, 1, 1), 4000
    )
    low, high = result["top1_interval"]
    assert result["top1"] == pytest.approx((0.5 + 0.5 + 1 + 1) / 4, abs=0.02)
    assert high - low == pytest.approx(2 * 1.96 * 0.25 / 4000**0.5, rel=0.02)


def test_other_signers_matches_scikit_learns_groups():
    clips = dataclasses.replace(clusters(6, 6, 1.5), signers=np.array(list("xxyyzz" * 6)))
    folds = LeaveOneGroupOut().split(clips.vectors, groups=clips.signers)
    right = (
        cross_val_predict(NearestCentroid(), clips.vectors, clips.labels, cv=folds) == clips.labels
    )
    result = SCORER.global_(clips, clips, "signer")
    assert result["top1"] == right.mean()
    assert [row["top1"] for row in result["by_signer"]] == [
        right[clips.signers == s].mean() for s in "xyz"
    ]


def test_long_tail_confusions_and_synonyms_by_hand(tmp_path):
    support = embeddings([0, 0, 4, 20], ["mom", "mom", "mother", "cat"], "wxyz")
    queries = embeddings([3, 1, 1, 20, 0], ["mom", "mom", "mother", "cat", "mum"])
    result = SCORER.global_(queries, support)
    assert [(row["name"], row["top1"]) for row in result["by_shots"]] == [
        (0, 0),
        (1, 0.5),
        (2, 0.5),
    ]
    assert [(p["label"], p["guess"], p["count"]) for p in result["confused"]] == [
        ("mom", "mother", 2)
    ]
    (tmp_path / "same.csv").write_text("\ufeffMOM;Mother; mum\r\n;;\r\n")
    assert (
        Scorer(EUCLIDEAN, Synonyms.read(tmp_path / "same.csv")).global_(queries, support)["top1"]
        == 1
    )


def test_embedding_metrics_by_hand():
    # The prototypes are 4 and 10, and the clip at 8 is nearer to the wrong one.
    metrics = embedding_metrics(embeddings([0, 8, 9, 11], "aabb"), EUCLIDEAN)
    paper = {"pcdr": (4 / 10 + 4 / 2 + 1 / 5 + 1 / 7) / 4, "prc": 3.5 / 4}
    assert metrics.pop("paper_geometry") == pytest.approx(paper, rel=1e-5)
    left_out = {"pcdr": (8 / 10 + 8 / 2 + 2 / 5 + 2 / 7) / 4, "prc": 3.5 / 4}
    assert metrics == pytest.approx(left_out | {"icdr": 5 / 6, "geometry_clips": 4}, rel=1e-5)
    # A lone clip is its own prototype, which proves nothing.
    assert "prc" not in embedding_metrics(embeddings([0, 8, 9], "abc"), EUCLIDEAN)


def test_synonyms_with_a_title_and_full_width_letters(tmp_path):
    support, queries = embeddings([0, 4], ["mom", "mother"]), embeddings([4], ["mom"])
    (tmp_path / "same.csv").write_text("Signs, alike, or, not\n\uff2d\uff2f\uff2d;mother\na;b\n")
    scorer = Scorer(EUCLIDEAN, Synonyms.read(tmp_path / "same.csv"))
    assert scorer.global_(queries, support)["top1"] == 1


def test_disjoint_episodes_never_match_a_signer_with_themselves():
    # Each signer's signs lie where the other signer has the other sign.
    clips = embeddings([0, 0, 9, 9, 9, 9, 0, 0], "aabbaabb", signers="xxxxyyyy")
    size = EpisodeSize(2, 1, 2)
    assert score_episodic(clips, EUCLIDEAN, size, 50)["top1"] > 0.2
    assert score_episodic(clips, EUCLIDEAN, size, 50, disjoint="signer")["top1"] == 0


@pytest.mark.parametrize("distance", ["euclidean", "cosine"])
def test_random_embeddings_score_at_chance_except_with_their_own_clip(distance):
    rng, labels = np.random.default_rng(0), np.arange(1500) % 10
    clips, others = (
        embeddings(rng.normal(size=(1500, 64)), labels, signers="xyz" * 500) for _ in "ab"
    )
    scorer = Scorer(Similarity(distance))
    full = scorer.full(clips)
    for result in (
        full,
        scorer.kfold(clips),
        scorer.global_(others, clips),
        scorer.global_(clips, clips, "signer"),
    ):
        assert result["top1"] == pytest.approx(0.1, abs=0.03)
    assert full["with_own_clip"]["top1"] > 0.2


def test_every_protocol_is_scored_on_one_embedding(run, tmp_path, monkeypatch):
    def result(*flags):
        assert jslr("evaluate", run, "--split=train", *flags, "--json", tmp_path / "out.json") == 0
        return json.loads((tmp_path / "out.json").read_text())

    result("--embeddings", tmp_path / "all.npz")
    exported = np.load(tmp_path / "all.npz")
    assert exported["vectors"].shape == (32, 24) and len(set(exported["labels"])) == 8
    monkeypatch.delattr(Model, "embed")
    grid = result("--way", 2, 5, "--shot", 1, 3)["grid"]
    assert [(each["way"], each["shot"]) for each in grid] == [(2, 1), (2, 3), (5, 1), (5, 3)]
    assert result("--protocol=full")["queries"] == result("--protocol=kfold")["queries"] == 32
    assert result("--disjoint=signer")["queries_with_twin"] == 0
    assert jslr("evaluate", run, "--protocol=head") == 1
