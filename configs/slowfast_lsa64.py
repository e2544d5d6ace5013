"""The RGB paper's SlowFast at 5 ways, 3 shots and 2 queries. It needs a GPU.

The held-out classes are the test, so nothing is validated and the last checkpoint counts.

jslr train --config slowfast_lsa64 --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from jslr.config import preset, replace_sections


def get_config() -> ConfigDict:
    config = preset("base")
    config.update(seed=123, steps=6400, log_every=20, eval_every=0, checkpoint_every=100)
    config.data.dir = "data/lsa64"
    config.episode.update(way=5, shot=3, query=2, group_size=5)
    config.frames.update(count=32, fixed=True, speeds=(1.0,))
    config.optimizer.learning_rate = 3e-4
    replace_sections(
        config,
        pose=None,
        video={"size": 224},
        augment={"zoom": 0.1, "shift": 0.05, "colour": 0.1, "mirror": 0.0},
        model={
            "name": "slowfast",
            "width": 64,
            "depths": (3, 4, 6, 3),
            "embedding": 128,
            "centre": False,
            "alpha": 8,
            "beta": 0.125,
        },
    )
    return config
