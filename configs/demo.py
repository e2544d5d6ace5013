"""A tiny ST-GCN on generated signs, scored on signs that it never trained on. No download.

jslr train --config demo
"""

from ml_collections import ConfigDict

from jslr.config import preset


def get_config() -> ConfigDict:
    config = preset("stgcn_small")
    config.update({"steps": 300, "log_every": 10, "eval_every": 100, "checkpoint_every": 100})
    config.data.update(dir="", generate=True)
    config.episode.update(way=10, shot=2, query=2)
    config.frames.count = 8
    config.augment.mirror = 0.0
    config.model.update(widths=(16,), embedding=96)
    return config
