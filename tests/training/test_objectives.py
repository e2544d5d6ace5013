import jax
import numpy as np
import pytest

from jslr.data.batch import Targets
from jslr.models.similarity import DISTANCES, Similarity
from jslr.training.objectives import PrototypeLoss
from tests.helpers import assert_close


@pytest.mark.parametrize("distance", DISTANCES)
@pytest.mark.parametrize("places", [(0, 1, 2), (1, 2, 5)])
def test_ways_without_support_change_nothing(distance, places):
    vectors = np.random.default_rng(0).normal(size=(10, 6)).astype(np.float32)
    way, roles = np.array([0, 1, 2, 0, 0, 1, 2, 2, 0, 1]), np.array(list("sssqsqqs-q"))
    label = np.array([0, 3, 3])[way]  # two are twins

    def results(ways, way):
        objective = PrototypeLoss(ways, Similarity(distance, 2.0), 4, 0.1, 2.0, members=2)
        head = objective.init(jax.random.key(0), 6)
        targets = Targets(way, label, roles == "s", roles == "q")
        return jax.jit(jax.value_and_grad(objective, (0, 1), has_aux=True))(head, vectors, targets)

    for got, want in zip(results(6, np.array(places)[way]), results(3, way), strict=True):
        assert np.isfinite(np.hstack([np.ravel(x) for x in jax.tree.leaves(got)])).all()
        assert_close(got, want, 1e-5)


def test_leaving_one_out_makes_every_clip_a_query_of_the_others():
    vectors = np.random.default_rng(0).normal(size=(7, 4)).astype(np.float32)
    way, roles = np.array([0, 0, 0, 1, 1, 2, 1]), np.array(list("ssqsqs-"))
    objective = PrototypeLoss(3, Similarity("cosine", 2.0), leave_one_out=True)
    loss, _ = objective({}, vectors, Targets(way, way, roles == "s", roles == "q"))

    def alone(clip):
        is_query = np.arange(7) == clip
        targets = Targets(way, way, (roles != "-") & ~is_query, is_query)
        return PrototypeLoss(3, objective.similarity)({}, vectors, targets)[0]

    assert loss == pytest.approx(np.mean([alone(clip) for clip in range(5)]), rel=1e-5)
