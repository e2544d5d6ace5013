import dataclasses

import numpy as np
import pytest

import jslr as api
from jslr.config import load_config
from jslr.data import synthetic
from jslr.data.dataset import Dataset
from jslr.target import Target
from jslr.training.recipe import Recipe
from jslr.training.run import Run


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    """Three signs of another language, under the labels of the first dataset."""
    folder = tmp_path_factory.mktemp("other") / "data"
    clips = synthetic.demo_clips({"s": (3, 4)}, seed=9)
    synthetic.write_synthetic(
        folder, [(dataclasses.replace(i, split="train"), c) for i, c in clips]
    )
    return folder


def recipe_for(config_file, dataset, other, **settings):
    more = ({"dir": str(other), **settings},)
    config = load_config(config_file, {"data.more": more, "episode.shrink": True})
    return Recipe(
        config, [Dataset(path).split("train") for path in (dataset, other)], Target.present()
    )


def test_each_dataset_has_its_own_labels_weight_and_parts(config_file, dataset, other):
    recipe = recipe_for(config_file, dataset, other, weight=3, parts=["hands"])
    loader, from_other = recipe.open_loader(), []
    assert len(recipe.clips.names) == 11
    for number in range(300):
        clips, targets, _ = loader.episode(number)
        (foreign,) = set(targets.label[clips.filled] >= 8)
        assert clips.frames[..., -1, 2].any() != foreign  # the tip of the nose
        from_other.append(foreign)
    assert np.mean(from_other) == pytest.approx(0.75, abs=0.07)


def test_shared_labels_pool_their_clips(config_file, dataset, other):
    recipe = recipe_for(config_file, dataset, other, share_labels=True)
    assert np.bincount(recipe.clips.labels).tolist() == [8] * 3 + [4] * 5
    draw = recipe.sampler.episode(np.random.default_rng(0), 1)
    assert {clip >= 32 for clip in np.concatenate(draw, -1).ravel()} == {False, True}


def test_a_run_on_two_datasets_trains_scores_and_resumes(config_file, other, tmp_path):
    settings = {"data.more": str(other), "episode.shrink": True, "steps": 8, "eval_every": 8}
    run = api.train(config_file, tmp_path, settings)
    assert len(Run.open(tmp_path).labels) == 11 and np.isfinite(run.metrics[-1]["loss"])
    assert api.evaluate(run)["classes"] == len(api.load(run).dictionary().signs) == 8
    assert api.train(run, overrides={"steps": 9}).steps == 9
    with pytest.raises(api.UserError, match=r"weight is 1.0 there and 2.0 here"):
        api.train(run, overrides={"data.weight": 2.0})


@pytest.mark.parametrize("settings", [{"weigth": 1}, {"weight": 0}, {"parts": "hands"}])
def test_a_mistyped_entry_is_refused(config_file, dataset, other, settings):
    with pytest.raises(api.UserError, match=r"weight|parts"):
        recipe_for(config_file, dataset, other, **settings)
