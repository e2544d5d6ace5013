import dataclasses
import json
import re
import socket
import tracemalloc

import numpy as np
import pytest

from jslr import footprint
from jslr.benchmark import flops
from jslr.config import load_config
from jslr.data.dataset import Dataset
from jslr.evaluation.protocols import Scorer
from jslr.models.build import build_encoder
from jslr.models.similarity import Similarity
from jslr.target import Target, abstract
from jslr.training.feed import Feed
from jslr.training.plan import Plan
from jslr.training.recipe import Recipe
from jslr.training.step import parallel_step
from tests.helpers import (
    ROOT,
    assert_close,
    cpu_devices,
    embeddings,
    finish,
    jslr,
    metrics,
    packed,
    start,
)


def test_two_processes_match_two_devices_and_resume_on_one(config_file, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    flags = "--config", config_file, "--config.steps=12", "--config.eval_every=8", "--workdir"
    cluster = "--coordinator", address, "--num-processes", 2, "--process-id"
    hosts = [start("-m", "jslr.main", *flags, tmp_path / "hosts", *cluster, at) for at in (0, 1)]
    try:
        for host in hosts:
            finish(host)
    finally:
        for host in hosts:
            host.kill()
    finish(start("-m", "jslr.main", *flags, tmp_path / "devices", env=cpu_devices(2)))
    assert_close(metrics(tmp_path / "hosts"), metrics(tmp_path / "devices"), 1e-6)

    assert jslr("train", *flags, tmp_path / "hosts", "--config.steps=16") == 0
    assert [step for step, _ in metrics(tmp_path / "hosts")] == [4, 8, 12, 16]


@pytest.mark.parametrize("plan", [Plan(3, 1), Plan(1, 3, rematerialise=True)], ids=str)
@pytest.mark.cpu_only
def test_the_cuda_step_multiplies_in_bfloat16_without_host_callbacks(dataset, plan):
    config = load_config("stgcn_200way", {"episode.way": 8, "episode.group_size": 12})
    target = dataclasses.replace(Target.present(), platform="gpu")
    recipe = Recipe(config, [Dataset(dataset).split("train")], target)
    loader = recipe.open_loader()
    feed = Feed(recipe, loader, loader.source, plan)
    state = abstract(recipe.abstract_state(loader), target.replicated)
    step = parallel_step(recipe.learner.computing(rematerialise=plan.rematerialise), target)
    traced = step.trace(state, feed.abstract_bank(), feed.abstract_batch())
    module = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert not re.search(r"custom_call @\w*callback|stablehlo\.(infeed|outfeed|send|recv)", module)
    convolutions = re.findall(r"stablehlo\.convolution.*", module)
    assert convolutions and not any("xf32>" in line for line in convolutions)

    equations = footprint.equations(traced.jaxpr)
    products = [(flops.multiply_adds(each), each) for each in equations]
    in_float32 = sum(
        size
        for size, each in products
        if size and any(x.aval.dtype != "bfloat16" for x in each.invars)
    )
    assert in_float32 < 1e-3 * sum(size for size, _ in products)


def test_the_flop_count_is_the_papers():
    batch = packed([np.zeros((8, 69, 3), np.float32)], [[0]], 8)
    counted = flops.forward_flops_per_frame(build_encoder(load_config("stgcn_200way")), batch) / 2
    msta = 768 * 256 * (3 + 5 + 7 + 1)
    # A little less, since the adjacency is applied before a block widens.
    assert 0.995 < counted / (107_935_296 + msta) <= 1


def test_scoring_builds_no_array_of_queries_by_classes_by_width():
    rng = np.random.default_rng(0)
    support = embeddings(rng.normal(size=(2000, 256)), range(2000))
    tracemalloc.start()
    result = Scorer(Similarity()).global_(support[np.arange(500)], support)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result["top1"] == 1 and peak < 500 * 2000 * 256 / 5


def test_training_can_write_a_trace(config_file, tmp_path):
    assert jslr("train", "--config", config_file, "--workdir", tmp_path, "--profile") == 0
    assert list((tmp_path / "profile").rglob("*.xplane.pb"))


def test_the_benchmark_writes_json_and_markdown(config_file, tmp_path):
    pytest.importorskip("torch")
    flags = (
        "--config",
        config_file,
        "--seconds=0.2",
        "--baselines",
        "eager",
        "--out",
        tmp_path / "b",
    )
    finish(start(ROOT / "tools" / "benchmark.py", *flags))
    case = json.loads((tmp_path / "b.json").read_text())["5-way"]
    assert case["jslr"]["frames_per_episode"] == pytest.approx(20 * 8, rel=0.02)
    assert case["pytorch"]["eager"]["end_to_end"]["min"] > 0
    assert "jslr / PyTorch eager" in (tmp_path / "b.md").read_text()
