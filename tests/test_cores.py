import os

import pytest

from jslr.cores import usable_cores
from tests.helpers import finish, start

PINNED = """
import os, sys
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
from jslr.cores import usable_cores
print(usable_cores(), "jax" in sys.modules)
"""


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this system has no affinity")
def test_a_process_pinned_to_one_core_counts_one_without_starting_jax():
    assert finish(start("-c", PINNED)).split() == ["1", "False"]


@pytest.mark.parametrize(("reported", "usable"), [(12, 12), (None, 1)])
def test_without_affinity_every_core_counts(monkeypatch, reported, usable):
    monkeypatch.delattr(os, "sched_getaffinity", raising=False)
    monkeypatch.setattr(os, "cpu_count", lambda: reported)
    assert usable_cores() == usable
