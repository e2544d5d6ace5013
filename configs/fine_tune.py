"""Trains the shipped model on your own signs. With a val split, it never ends below its start.

jslr train --config fine_tune --config.data.dir=DATASET --workdir runs/mine
"""

from ml_collections import ConfigDict

from jslr.config import preset


def get_config() -> ConfigDict:
    config = preset("fast_200way")
    config.update(init_from="asl2000", steps=200, eval_every=25, checkpoint_every=25)
    config.objective.leave_one_out = True
    config.objective.proxies = 0.0  # they would start from noise, and pull the encoder with them
    config.optimizer.update(learning_rate=0.003, warmup=0.1)
    return config
