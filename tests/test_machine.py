"""What a process finds out about its machine, from made-up environments and files."""

import os
from unittest import mock

import jax
import pytest

from jslr import cluster, host_memory, runtime

FOUR = "0,1,2,3"


@pytest.mark.parametrize(
    ("tasks", "variables", "gpus"),
    [
        ("4", {"CUDA_VISIBLE_DEVICES": FOUR, "SLURM_LOCALID": "2"}, [2]),
        ("4", {"CUDA_VISIBLE_DEVICES": "0", "SLURM_LOCALID": "2"}, [0]),
        ("1(x2)", {"CUDA_VISIBLE_DEVICES": FOUR}, [0, 1, 2, 3]),
        ("2", {"CUDA_VISIBLE_DEVICES": "GPU-a,GPU-b,GPU-c,GPU-d", "SLURM_LOCALID": "1"}, [2, 3]),
        ("2", {"CUDA_VISIBLE_DEVICES": "2,3", "SLURM_GPUS_PER_TASK": "h100:2"}, [0, 1]),
        ("2", {"CUDA_VISIBLE_DEVICES": "2,3", "SLURM_GPUS_ON_NODE": "4"}, [0, 1]),
        ("4", {"CUDA_VISIBLE_DEVICES": FOUR, "SLURM_GPUS_PER_TASK": "1"}, [0]),
        ("4(x2),1", {"CUDA_VISIBLE_DEVICES": "0,1", "SLURM_NODEID": "2"}, [0, 1]),
        ("1(x2)", {}, []),
        ("4", {}, None),
        ("4", {"CUDA_VISIBLE_DEVICES": FOUR, "JAX_LOCAL_DEVICE_IDS": "3"}, None),
    ],
)
def test_a_slurm_task_takes_its_share_of_the_gpus_that_it_sees(tasks, variables, gpus):
    step = {"SLURM_STEP_NUM_TASKS": "2", "SLURM_STEP_TASKS_PER_NODE": tasks, "SLURM_LOCALID": "0"}
    with (
        mock.patch.dict(os.environ, step | variables, clear=True),
        mock.patch.object(jax.distributed, "initialize", autospec=True) as initialize,
    ):
        cluster.join_hosts(None, None, None)
    initialize.assert_called_once_with(None, None, None, local_device_ids=gpus)


def test_a_single_task_joins_nobody():
    with (
        mock.patch.dict(os.environ, {"SLURM_STEP_NUM_TASKS": "1"}, clear=True),
        mock.patch.object(jax.distributed, "initialize") as initialize,
    ):
        cluster.join_hosts(None, None, None)
    initialize.assert_not_called()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"XLA_CLIENT_MEM_FRACTION": "0.9"}),
        ({"XLA_CLIENT_MEM_FRACTION": "0.5"}, {}),
        ({"XLA_PYTHON_CLIENT_MEM_FRACTION": "0.5"}, {}),  # JAX refuses both together
    ],
)
def test_the_gpu_pool_grows_unless_the_user_has_sized_it(before, after):
    with mock.patch.dict(os.environ, before, clear=True):
        runtime.enlarge_gpu_pool()
        assert dict(os.environ) == before | after


NESTED_V2 = {
    "proc/self/cgroup": "0::/slurm/job_7/step_0/task_0",
    "sys/fs/cgroup/slurm/memory.max": "9000",
    "sys/fs/cgroup/slurm/memory.stat": "anon 1000\nfile 0",
    "sys/fs/cgroup/slurm/job_7/memory.max": "5000",
    "sys/fs/cgroup/slurm/job_7/memory.stat": "anon 1000\nfile 3000",
    "sys/fs/cgroup/slurm/job_7/step_0/task_0/memory.max": "max",
}
NESTED_V1 = {
    "proc/self/cgroup": "5:cpu,cpuacct:/other\n4:memory:/slurm/job_7/step_0\n0::/",
    "sys/fs/cgroup/memory/other/memory.limit_in_bytes": "1",
    "sys/fs/cgroup/memory/slurm/job_7/memory.limit_in_bytes": "5000",
    "sys/fs/cgroup/memory/slurm/job_7/memory.stat": "rss 0\ntotal_rss 1000",
    "sys/fs/cgroup/memory/slurm/job_7/step_0/memory.limit_in_bytes": "9223372036854771712",
}
CONTAINER = {  # its own cgroup is mounted as the root
    "proc/self/cgroup": "0::/docker/1234",
    "sys/fs/cgroup/memory.max": "5000",
    "sys/fs/cgroup/memory.stat": "anon 1000",
}


@pytest.mark.parametrize(
    ("files", "free"), [(NESTED_V2, 4000), (NESTED_V1, 4000), (CONTAINER, 4000), ({}, 10**6)]
)
def test_free_memory_is_within_every_enclosing_cgroup(files, free, tmp_path, monkeypatch):
    monkeypatch.setattr(host_memory.psutil, "virtual_memory", lambda: mock.Mock(available=10**6))
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert host_memory.free_bytes(tmp_path) == free
