"""The shipped model's recipe. `make asl2000 WLASL=SOURCE` rebuilds the model."""

from ml_collections import ConfigDict

from jslr.config import preset


def get_config() -> ConfigDict:
    config = preset("fast_200way")
    config.data.update(dir="data/asl2000", parts=("hands",))
    config.eval_every = 0  # too few val clips are left to choose a checkpoint by
    return config
