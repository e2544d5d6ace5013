"""Fitting the step and the embedder into memory. A CPU stands in for the GPU."""

import dataclasses
import threading

import jax
import numpy as np
import pytest

from jslr import console, footprint, host_memory
from jslr.config import load_config
from jslr.data.batch import ClipBatch
from jslr.data.frames import FrameSource
from jslr.data.packing import FrameSampling
from jslr.data.poses import PoseBank
from jslr.errors import UserError
from jslr.models.build import build_encoder
from jslr.recognition.embedder import Embedder
from jslr.target import Target
from jslr.training import checkpoints
from jslr.training import trainer as trainer_module
from jslr.training.plan import GroupCost, Plan, fixed_gpu_plans, gpu_plans
from jslr.training.run import Run
from jslr.training.trainer import Trainer
from tests.helpers import (
    assert_close,
    jslr,
    metrics,
    random_poses,
    random_variables,
    trainer_for,
)

pytestmark = pytest.mark.cpu_only
OUT_OF_MEMORY = jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory allocating 9 bytes")


def cost_of(rematerialise):
    return GroupCost(0.3e9 if rematerialise else 1.3e9, 30_000_000)


@pytest.mark.parametrize(
    ("groups", "room", "plan"),
    [(37, 18, Plan(3, 13)), (40, 7, Plan(8, 5)), (5, 2, Plan(5, 1)), (3, 9, Plan(1, 3))],
)
def test_chunks_are_large_and_leave_few_groups_empty(groups, room, plan):
    assert Plan.within(groups, room) == plan


def test_a_gpu_tries_whole_then_rematerialised_then_chunks():
    assert list(gpu_plans(40, 68e9, cost_of)) == [
        *(Plan(1, 40), Plan(1, 40, True)),
        *(Plan(2, 20), Plan(4, 10), Plan(8, 5), Plan(20, 2)),
        *(Plan(40, 1), Plan(40, 1, True)),
    ]
    assert next(gpu_plans(40, 30e9, cost_of)) == Plan(1, 40, True)
    assert next(gpu_plans(40, 11e9, cost_of)) == Plan(8, 5)
    assert list(gpu_plans(40, 1e3, cost_of)) == [Plan(40, 1, True)]
    assert list(fixed_gpu_plans(Plan(2, 20), 12e9, cost_of)) == [Plan(2, 20, True)]


def test_no_gpu_plan_has_a_product_of_2_to_the_31_values_or_rematerialises_in_vain():
    plans = list(gpu_plans(8, float("inf"), lambda _: GroupCost(1, 2**28)))
    assert plans == [Plan(2, 4), Plan(4, 2), Plan(8, 1)]


@pytest.mark.parametrize(
    ("platform", "smaller"), [("cpu", Plan(3, 1)), ("gpu", Plan(1, 3, rematerialise=True))]
)
def test_the_compiled_step_decides_what_fits(config_file, platform, smaller, monkeypatch):
    def planned(memory):
        return trainer_for(config_file, platform=platform, memory=memory).plan

    # The estimates stay hopeful, so that only the compiled program can refuse a plan.
    sizes = iter([9e9, 9e9, 1e9])
    monkeypatch.setattr(footprint, "program_bytes", lambda _: next(sizes))
    assert planned(1.1 * 9e9 / footprint.USABLE_SHARE) == Plan(1, 3)
    assert planned(0.9 * 9e9 / footprint.USABLE_SHARE) == smaller


def test_a_program_holds_its_arguments_and_outputs_but_a_donated_one_once():
    x = np.zeros(1000, np.float32)
    kept, donated = (
        jax.jit(lambda x: x + 1, donate_argnums=at).lower(x).compile() for at in ((), 0)
    )
    assert (footprint.program_bytes(kept), footprint.program_bytes(donated)) == (8000, 4000)


def test_a_group_that_does_not_fit_is_refused(config_file, monkeypatch):
    monkeypatch.setattr(host_memory, "swap_bytes", lambda: 0)
    with pytest.raises(UserError, match=r"A step needs .* Lower episode\.group_size"):
        trainer_for(config_file, memory=1000)


def test_a_resumed_run_keeps_its_chunks(config_file):
    assert trainer_for(config_file, chunk_limit=1).plan == Plan(3, 1)


@pytest.mark.parametrize("when", ["compiling", "stepping"])
def test_after_running_out_of_memory_a_run_goes_on_in_chunks(
    config_file, finished_run, when, tmp_path, monkeypatch, capsys
):
    def lower(self, plan, original=Trainer.lower):
        if plan.chunks == 1:
            raise OUT_OF_MEMORY
        return original(self, plan)

    def call(self, state, *inputs, original=jax.stages.Compiled.__call__):
        monkeypatch.setattr(jax.stages.Compiled, "__call__", original)
        original(self, state, *inputs)  # which uses up the donated state
        raise OUT_OF_MEMORY

    if when == "compiling":
        monkeypatch.setattr(Trainer, "lower", lower)
    else:
        monkeypatch.setattr(jax.stages.Compiled, "__call__", call)
    flags = "train", "--config", config_file, "--workdir", tmp_path
    assert jslr(*flags) == 0
    told = "Memory ran out with the episode whole; trying it in 3 chunks of 1 group.\n"
    assert capsys.readouterr().err.count(told) == 1
    assert_close(metrics(tmp_path)[0][1], metrics(finished_run)[0][1], 1e-4)
    assert checkpoints.load_for_resuming(Run.open(tmp_path)).chunk_limit == 1


def test_several_hosts_stop_with_advice_when_memory_runs_out(config_file, monkeypatch):
    trainer = trainer_for(config_file)
    monkeypatch.setattr(trainer_module.jax, "process_count", lambda: 2)
    with pytest.raises(UserError, match=r"Set compute\.chunk_groups below 3"):
        trainer.shrink()


def test_embedding_takes_fewer_clips_at_once_in_less_memory(config_file):
    encoder = build_encoder(load_config(config_file))
    variables = random_variables(encoder, random_poses(1, 1, 8))
    bank = PoseBank(random_poses(1, 40, 8).frames[0])

    def embedder(memory):
        target = dataclasses.replace(Target.present(), platform="gpu", memory=memory)
        return Embedder(encoder.apply, encoder.compute.dtype, FrameSampling(8), 4, target)

    roomy = embedder(1e9)
    assert roomy.program(variables, bank).groups == 8
    room = 0.9 * footprint.program_bytes(roomy.program(variables, bank).apply)
    tight = embedder(room / footprint.USABLE_SHARE)
    assert footprint.program_bytes(tight.program(variables, bank).apply) <= room
    assert_close(tight(variables, bank), roomy(variables, bank), 1e-5)


def test_embedding_video_forms_no_product_of_2_to_the_31_values():
    target = dataclasses.replace(Target.present(), platform="gpu", memory=76e9)
    encoder = build_encoder(load_config("r2plus1d_lsa64", {"model.depths": (1,)}), target)
    frames = np.zeros((1, 1, 32, 224, 224, 3), np.uint8)
    clip = ClipBatch(frames, np.zeros((1, 1, 32), np.int32), np.ones((1, 1), bool))
    variables = jax.eval_shape(encoder.init, jax.random.key(0), clip)
    embedder = Embedder(
        encoder.apply, encoder.compute.dtype, FrameSampling(32, fixed=True), 5, target
    )
    shape, groups, _ = embedder.program(variables, FrameSource(None, np.full(99, 32), 224))
    widest = shape.slots * 32 * 112 * 112 * 144
    assert groups * widest < 2**31 <= (groups + 1) * widest


def test_only_a_long_compilation_is_announced(monkeypatch):
    notes, noted = [], threading.Event()
    monkeypatch.setattr(console, "note", lambda text: (notes.append(text), noted.set()))
    monkeypatch.setattr(console, "_PATIENCE_SECONDS", 3600)
    with console.compiling("a short step"):
        pass
    monkeypatch.setattr(console, "_PATIENCE_SECONDS", 0)
    with console.compiling("a long step"):
        noted.wait(60)
    assert [note[:11] for note in notes] == ["Compiling a", "Compiled in"] and "long" in notes[0]
