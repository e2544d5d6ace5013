"""A narrow SlowFast on small frames, for two cores.

jslr train --config slowfast_small --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from jslr.config import preset


def get_config() -> ConfigDict:
    config = preset("slowfast_lsa64")
    config.update(steps=600, eval_every=200, checkpoint_every=200)
    config.episode.update(way=5, shot=2, query=2, group_size=20)
    config.frames.update(count=8, crop=0.1)
    config.video.size = 56
    config.augment.update(zoom=0.15, shift=0.08)
    config.model.update(width=16, depths=(1, 1, 1), alpha=4, beta=0.5, centre=True)
    config.similarity.update(distance="cosine", scale=10.0)
    config.optimizer.update(learning_rate=2e-3, warmup=0.05, weight_decay=0.05)
    return config
