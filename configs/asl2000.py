"""The shipped model's recipe. `make asl2000 WLASL=SOURCE` rebuilds the model."""

from ml_collections import ConfigDict

from jslr.config import preset


def get_config() -> ConfigDict:
    config = preset("fast_200way")
    config.data.update(dir="data/asl2000", parts=("hands",))
    config.update(steps=700, checkpoint_every=175)
    config.eval_every = 0  # too few val clips are left to choose a checkpoint by
    config.objective.leave_one_out = True
    config.optimizer.learning_rate = 0.03
    return config
