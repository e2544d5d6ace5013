"""The RGB paper's (3+2+1)D ResNet at 3 ways, 2 shots and 1 query. It needs a GPU.

jslr train --config r3plus2plus1d_lsa64 --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from jslr.config import preset, replace_sections


def get_config() -> ConfigDict:
    config = preset("slowfast_lsa64")
    config.episode.update(way=3, shot=2, query=1)
    replace_sections(
        config,
        model={
            "name": "r3plus2plus1d",
            "width": 64,
            "depths": (2, 2, 2, 2),
            "embedding": 128,
            "centre": False,
            "full_stages": 2,
        },
    )
    return config
