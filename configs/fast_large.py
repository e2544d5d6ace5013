"""The fast encoder, with more and larger members, for a GPU. Its accuracy has not been measured.

jslr train --config fast_large --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from jslr.config import preset


def get_config() -> ConfigDict:
    config = preset("fast_200way")
    config.update(steps=5000, log_every=100, eval_every=500, checkpoint_every=500)
    config.episode.update(way=400, shot=3, query=2)
    config.frames.count = 16
    config.model.update(
        members=12, hand_width=192, width=192, blocks=3, dropout=0.1, drop_path=0.15
    )
    config.optimizer.learning_rate = 0.015
    return config
