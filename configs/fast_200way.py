"""The fast pose encoder: trains on two cores in under half an hour. Start here.

jslr train --config fast_200way --config.data.dir=DATASET
"""

from ml_collections import ConfigDict

from jslr.config import preset, replace_sections


def get_config() -> ConfigDict:
    config = preset("base")
    config.update(steps=900, eval_every=150, checkpoint_every=150)
    config.episode.update(way=200, shot=2, query=2, group_size=50, shrink=True)
    config.frames.update(count=10, fixed=True, speeds=(1.0,), crop=0.15, warp=0.12)
    config.pose.trim_idle = True
    config.augment.update(
        rotate=0.2,
        stretch=0.2,
        shear=0.15,
        shift=0.25,
        parts=0.7,
        jitter=0.008,
        hide=0.04,
    )
    config.similarity.update(distance="cosine", scale=24.0)
    config.objective.update(smoothing=0.1, proxies=2.0, merge_twins=True)
    config.optimizer.update(name="muon", learning_rate=0.025, warmup=0.05, weight_decay=0.1)
    replace_sections(
        config,
        model={
            "name": "fast",
            "members": 6,
            "hand_width": 128,
            "width": 128,
            "blocks": 2,
            "expansion": 2,
            "embedding": 128,
            "dropout": 0.05,
            "drop_path": 0.1,
            "symmetric": True,
            "positions": True,
            "contacts": True,
            "lift": 4,
            "pooling": "max",
        },
    )
    return config
