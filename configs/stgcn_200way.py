"""The pose paper's ST-GCN with MSTA on 200-way episodes. It needs a GPU.

jslr train --config stgcn_200way --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from jslr.config import preset


def get_config() -> ConfigDict:
    config = preset("base")
    config.episode.way = 200
    return config
