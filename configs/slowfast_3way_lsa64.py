"""The RGB paper's SlowFast at the 3 ways, 2 shots and 1 query of its other backbones.

jslr train --config slowfast_3way_lsa64 --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from jslr.config import preset


def get_config() -> ConfigDict:
    config = preset("slowfast_lsa64")
    config.episode.update(way=3, shot=2, query=1)
    return config
