import os
import shutil

import hypothesis
import pytest

if os.environ.get("JSLR_TEST_GPU") == "1":
    os.environ["JAX_PLATFORMS"] = "cuda,cpu"
    os.environ["JAX_DEFAULT_MATMUL_PRECISION"] = "highest"
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # the workers share the card
else:
    os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"  # tiny models spend their time compiling
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["PJRT_NPROC"] = "8"  # with fewer threads, Pallas's interpreter deadlocks

from jslr.data import synthetic
from jslr.models import precision
from tests.helpers import TINY_CONFIG, jslr

ON_GPU = os.environ["JAX_PLATFORMS"] != "cpu"
hypothesis.settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True)
hypothesis.settings.load_profile("quick")


def pytest_runtest_setup(item):
    if ON_GPU and item.get_closest_marker("cpu_only"):
        pytest.skip("it checks what holds only on a CPU")


@pytest.fixture(scope="session", autouse=True)
def float32_by_default():
    """The tolerances are float32's, so a GPU uses bfloat16 only where a test asks for it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(
            precision.AUTO_DTYPES, "gpu", precision.DTYPES["float32" if ON_GPU else "bfloat16"]
        )
        yield


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(tmp_path_factory):
    """Shared by the tests and their subprocesses, and apart from the user's."""
    import jax

    from jslr import runtime

    folder = str(tmp_path_factory.mktemp("xla"))
    os.environ["JAX_COMPILATION_CACHE_DIR"] = folder
    jax.config.update("jax_compilation_cache_dir", folder)
    runtime.enable_compilation_cache()


@pytest.fixture(scope="session")
def clips():
    """Eight signs by six signers: four signers in train, one in val and one in test."""
    import dataclasses

    splits = ["train"] * 4 + ["val", "test"]
    return [
        (dataclasses.replace(info, split=splits[int(info.signer[-1])]), clip)
        for info, clip in synthetic.demo_clips({"s": (8, 6)})
    ]


@pytest.fixture(scope="session")
def dataset(clips, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "tiny"
    synthetic.write_synthetic(folder, iter(clips))
    return folder


@pytest.fixture(scope="session")
def config_file(dataset, tmp_path_factory):
    path = tmp_path_factory.mktemp("config") / "tiny.py"
    path.write_text(TINY_CONFIG.format(data=str(dataset)))
    return path


@pytest.fixture(scope="session")
def finished_run(config_file, tmp_path_factory):
    """Read only; `run` is a copy that a test may change."""
    workdir = tmp_path_factory.mktemp("runs") / "tiny"
    assert jslr("train", "--config", config_file, "--workdir", workdir) == 0
    return workdir


@pytest.fixture
def run(finished_run, tmp_path):
    return shutil.copytree(finished_run, tmp_path / "run")
