import dataclasses
import json

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, top_k_accuracy_score
from sklearn.neighbors import NearestCentroid

from jslr.data import synthetic
from jslr.data.episodes import EpisodeSize
from jslr.evaluation import protocols, scoring
from jslr.models.similarity import Similarity
from tests.helpers import embeddings, jslr

EUCLIDEAN = Similarity()


def clusters(classes, each, noise, seed=0):
    labels = np.repeat(np.arange(classes), each)
    centres = np.random.default_rng(99).normal(size=(classes, 8))
    vectors = centres[labels] + np.random.default_rng(seed).normal(0, noise, (len(labels), 8))
    names = [f"{label:02}" for label in labels]
    return embeddings(vectors, names, [f"{seed}-{at}" for at in range(len(names))])


def test_global_matches_scikit_learn(monkeypatch):
    monkeypatch.setattr(scoring, "_BLOCK_VALUES", 500)
    support, queries = clusters(20, 4, 1.5), clusters(20, 6, 1.5, seed=1)[np.arange(3, 120)]
    result = protocols.score_global(queries, support, EUCLIDEAN)
    reference = NearestCentroid().fit(support.vectors, support.labels)
    closeness = -np.linalg.norm(queries.vectors[:, None] - reference.centroids_, axis=-1)
    for top in (1, 5, 10):
        assert result[f"top{top}"] == top_k_accuracy_score(queries.labels, closeness, k=top)
    balanced = balanced_accuracy_score(queries.labels, reference.predict(queries.vectors))
    assert result["top1_per_class"] == pytest.approx(balanced)


def test_global_by_hand():
    support = embeddings([0, 2, 10], ["Book", "book ", "cat"], "xyz")
    queries = embeddings([1, 9, 9, 10], [" BOOK", "book", "dog", "cat"], "abcz")
    result = protocols.score_global(queries, support, EUCLIDEAN)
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
    assert protocols.score_global(same, same, EUCLIDEAN)["top1"] == 0.25


def test_episodic_is_perfect_on_clusters_and_at_chance_on_noise():
    size = EpisodeSize(5, 2, 15)
    assert protocols.score_episodic(clusters(9, 6, 0.01), EUCLIDEAN, size, 50)["top1"] == 1
    result = protocols.score_episodic(clusters(40, 20, 1000), EUCLIDEAN, size, 300)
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
