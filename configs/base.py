"""Every key, with the values of the pose paper. The other configs change a few of them."""

from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = ConfigDict()
    config.seed = 0
    config.steps = 50_000  # one episode each
    config.epochs = 0  # above 0, this many passes over the training clips replace `steps`
    config.init_from = ""  # a run or model file whose encoder weights this one starts from
    config.log_every = 50
    config.eval_every = 1000  # 0: never
    config.checkpoint_every = 500  # 0: only the best and the last step

    config.data = {
        "dir": "data/wlasl2000",
        "generate": False,  # with this and no `dir`, the run trains on generated signs
        "more": (),  # further datasets: paths, or dicts of dir, weight, parts and share_labels
        "weight": 1.0,  # the first dataset's share of the episodes, relative to the others
        "parts": (),  # the parts of the skeleton that training sees in it; empty for all
    }

    config.episode = {
        "way": 200,
        "shot": 3,
        "query": 2,
        "group_size": 25,  # the most clips over which batch norm takes its statistics
        "shrink": False,  # with too few classes, take them all rather than refuse
    }

    config.frames = {
        "count": 64,  # the most frames of a clip, sampled evenly
        "fixed": False,  # True gives every clip exactly `count` frames
        "speeds": (0.8, 1.0, 1.25),
        "crop": 0.0,  # training drops up to this share at each end
        "warp": 0.0,  # and moves the middle frame by up to this share
    }
    config.pose = {
        "joints": "paper",  # or "expressive", with neck, eyes and eyebrows
        "threshold": 0.3,  # joints at or under this confidence are unseen
        "trim_idle": False,  # drop frames without hands, and still ones at the ends
        "parts": ("body", "hands", "face"),
    }
    config.augment = {
        "rotate": 0.0,  # the limits of a random affine map for each clip
        "stretch": 0.0,
        "shear": 0.0,
        "shift": 0.0,
        "parts": 0.0,  # a further map for each part alone, as a share of those limits
        "jitter": 0.0,  # of each joint
        "mirror": 0.0,  # the chance of swapping left and right
        "hide": 0.0,  # the chance that a part is unseen in a frame
    }

    config.model = {
        "name": "stgcn",  # or "fast", or a class of your own as "module:Class"
        "widths": (64, 128, 256),
        "temporal_blocks": 3,
        "embedding": 768,
        "local_gain": 1.0,  # a factor on the coordinates of hands and face
    }
    config.similarity = {"distance": "euclidean", "scale": 1.0}  # or "squared", "cosine"
    config.objective = {
        "name": "prototypes",  # or "module:Class"; "classifier" takes way x (shot + query) clips
        "merge_twins": False,  # classes that share a recording count as one in the loss
        "smoothing": 0.0,  # of the labels
        "proxies": 0.0,  # the weight of a second loss, against a learnt vector for every class
        "leave_one_out": False,  # every clip is a query, against the others of its class
    }
    config.optimizer = {
        "name": "adam",  # or "muon"
        "learning_rate": 1e-3,
        "warmup": 0.02,
        "weight_decay": 0.0,
        "clip_norm": 0.0,
    }

    # These suit a run to a machine, and change its results only by rounding.
    config.compute = {
        "dtype": "auto",  # "bfloat16" on a GPU, "float32" on a CPU
        "conv_form": "auto",  # "native" on a GPU, "winograd" on a CPU; or "shifted"
        "kernels": "auto",  # ST-GCN's on an H100 or H200, if they win a trial; "fused", "plain"
        "chunk_groups": 0,  # groups that a device takes at once; 0: all, if they fit
    }
    return config.lock()
