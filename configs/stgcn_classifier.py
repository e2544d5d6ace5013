"""The pose paper's baseline: the same encoder under a linear layer, for 50 epochs.

jslr train --config stgcn_classifier --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from jslr.config import preset


def get_config() -> ConfigDict:
    config = preset("base")
    config.objective.name = "classifier"
    config.epochs = 50
    config.episode.way = 10  # a batch has way x (shot + query) clips
    return config
