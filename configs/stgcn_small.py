"""The paper's architecture, narrowed to train in 15 minutes on two cores.

jslr train --config stgcn_small --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from jslr.config import preset


def get_config() -> ConfigDict:
    config = preset("base")
    config.update({"steps": 5000, "eval_every": 500, "checkpoint_every": 500})
    config.episode.update(way=20, shot=2, query=2, group_size=80)
    config.frames.update(count=12, fixed=True, crop=0.15)
    config.pose.trim_idle = True
    config.augment.update(rotate=0.2, stretch=0.2, shear=0.15, shift=0.1, mirror=0.3)
    config.model.update(widths=(32, 32), temporal_blocks=1, embedding=192, local_gain=10.0)
    config.similarity.update(distance="cosine", scale=16.0)
    config.optimizer.update(learning_rate=3e-3, warmup=0.05, weight_decay=0.05)
    return config
