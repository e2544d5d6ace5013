"""A studio in a process of its own, whose extractor plays generated signs whatever it is shown."""

import re

import pytest

from tests.helpers import start

SCRIPT = """
import sys
import numpy as np
from jslr import cli
from jslr.data import synthetic
from jslr.ingest.extractors import Person, choice

class Player:
    fps, longest_side = 15, 640
    clips = [clip for _, clip in synthetic.demo_clips({"new": (1, 1)}, seed=3)]

    def tracker(self, parts):
        def people(image, time):
            clip, at = self.clips[0], round(time * 25) % 60
            scores = clip.scores[min(at, 20)] * ((np.arange(133) < 91) | (at < len(clip.scores)))
            points = clip.keypoints[min(at, len(clip.scores) - 1)] + time % 1
            return [Person(np.array([200.0, 100, 400, 400]), points, scores)]
        return people

choice.ExtractorChoice.load = lambda _: Player()
sys.exit(cli.main(sys.argv[1:]))
"""


@pytest.fixture(scope="module")
def mine(tmp_path_factory):
    return tmp_path_factory.mktemp("studio") / "mine.npz"


@pytest.fixture(scope="module")
def studio(mine):
    """Its address, and its token."""
    pytest.importorskip("aiohttp")
    with start("-c", SCRIPT, "studio", "--dictionary", mine, "--port", 0) as process:
        said = []
        for line in process.stdout:
            said.append(line)
            if found := re.search(r"(http://\S+)/\?token=(\S+)", line):
                break
        assert found, "".join(said)
        yield found.groups()
        process.kill()
