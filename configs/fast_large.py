"""The fast encoder, wider and longer, for a GPU. Its accuracy has not been measured.

jslr train --config fast_large --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from jslr.config import preset


def get_config() -> ConfigDict:
    config = preset("fast_200way")
    config.update(steps=30_000, log_every=200, eval_every=2000, checkpoint_every=2000)
    config.episode.update(way=400, shot=3, query=2)
    config.frames.count = 16
    config.model.update(
        hand_width=256, width=384, blocks=6, embedding=512, dropout=0.25, drop_path=0.25
    )
    config.optimizer.learning_rate = 0.005
    return config
