"""The RGB paper's R(2+1)D at 5 ways, 2 shots and 1 query. It needs a GPU.

jslr train --config r2plus1d_lsa64 --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from jslr.config import preset, replace_sections


def get_config() -> ConfigDict:
    config = preset("slowfast_lsa64")
    config.episode.update(way=5, shot=2, query=1)
    replace_sections(
        config,
        model={
            "name": "r2plus1d",
            "width": 64,
            "depths": (2, 2, 2, 2),
            "embedding": 128,
            "centre": False,
        },
    )
    return config
