import json

import jax
import numpy as np
import pytest

from jslr.config import load_config
from jslr.data import frames as frame_data
from jslr.data.batch import ClipBatch
from jslr.data.dataset import Dataset
from jslr.models.build import VIDEO_ENCODERS, build_encoder
from jslr.target import Target
from jslr.training.recipe import Recipe
from jslr.video.augment import FrameAugmentation
from tests.helpers import finish, jslr, start
from tests.videos import write_video

SMALL = {
    "video.size": 24,
    "frames.count": 8,
    "model.width": 8,
    "model.depths": (1,),
    "model.embedding": 16,
}
EPISODE = {"episode.way": 2, "episode.shot": 2, "episode.query": 2, "episode.group_size": 8}


@pytest.fixture(scope="module")
def motion(tmp_path_factory):
    """A texture that slides one way or the other, from a random start: no frame tells which."""
    root, rng = tmp_path_factory.mktemp("motion"), np.random.default_rng(0)
    stripes = np.broadcast_to((np.arange(32) % 16 < 8)[:, None] * 200, (32, 32, 3)).astype(np.uint8)
    for split, count in (("train", 12), ("test", 10)):
        for label, speed in (("left", -2), ("right", 2)):
            for at in range(count):
                shifts = rng.integers(16) + speed * np.arange(rng.integers(8, 11))
                images = [
                    np.roll(stripes, shift, 1) + rng.integers(40, size=(32, 32, 3), dtype=np.uint8)
                    for shift in shifts
                ]
                write_video(root / "videos" / split / label / f"{at}.mp4", images)
    assert (
        jslr("prepare", root / "videos", "--out", root / "data", "--modality=frames", "--size=32")
        == 0
    )
    return root


# Published totals, less their 400-way heads. S3D's is that of torchvision's port.
@pytest.mark.parametrize(
    ("name", "published"),
    [
        ("slowfast", 34.48e6 - 400 * 2305),
        ("r2plus1d", 33.3e6 - 400 * 513),
        ("r3plus2plus1d", 33.4e6 - 400 * 513),  # as R3D-18, which its blocks match
        ("i3d", 12.70e6 - 400 * 1025),
        ("s3d", 8.32e6 - 400 * 1025),
    ],
)
def test_parameter_counts(name, published):
    shapes = (1, 1, 32, 224, 224, 3), (1, 1, 32), (1, 1)
    batch = ClipBatch(*map(jax.ShapeDtypeStruct, shapes, (np.uint8, np.int32, bool)))
    encoder = build_encoder(load_config(f"{name}_lsa64", {"compute.conv_form": "native"}))
    embeddings, variables = jax.eval_shape(encoder.init_with_output, jax.random.key(0), batch)
    del variables["params"]["projection"]
    assert embeddings.shape == (1, 1, 128)
    assert sum(leaf.size for leaf in jax.tree.leaves(variables["params"])) == pytest.approx(
        published, rel=0.02
    )


@pytest.mark.parametrize("name", VIDEO_ENCODERS)
def test_each_backbone_learns_the_direction_of_motion(motion, tmp_path, name, capsys):
    settings = (
        SMALL
        | EPISODE
        | {"steps": 60, "optimizer.learning_rate": 0.01, "data.dir": motion / "data"}
    )
    flags = [f"--config.{key}={value}" for key, value in settings.items()]
    assert jslr("train", "--config", f"{name}_lsa64", "--workdir", tmp_path, *flags) == 0
    assert jslr("evaluate", tmp_path, "--json", tmp_path / "out.json") == 0
    assert json.loads((tmp_path / "out.json").read_text())["top1"] >= 0.9
    if name == "slowfast":
        clip = motion / "videos" / "test" / "right" / "0.mp4"
        assert jslr("predict", tmp_path, clip, "--json", tmp_path / "signs.json") == 0
        assert json.loads((tmp_path / "signs.json").read_text())[0]["signs"][0]["label"] == "right"
        cropped = "--out", tmp_path / "crop", "--modality=frames", "--size=28", "--fit=crop"
        assert jslr("prepare", motion / "videos", *cropped) == 0
        assert jslr("evaluate", tmp_path, "--data", tmp_path / "crop") == 0
        assert "training frames with --fit stretch" in capsys.readouterr().err


def test_only_sampled_frames_are_decoded_and_stay_bytes(motion, monkeypatch):
    decoded, decode = [], frame_data.decode_frame
    monkeypatch.setattr(
        frame_data, "decode_frame", lambda *args: decoded.append(1) or decode(*args)
    )
    config = load_config("slowfast_lsa64", SMALL | EPISODE | {"frames.count": 4})
    recipe = Recipe(config, [Dataset(motion / "data").split("train")], Target.present())
    clips = recipe.open_loader().episode(1).clips
    assert clips.frames.dtype == np.uint8 and len(decoded) == 8 * 4
    assert clips.frames.any((3, 4, 5)).all()  # no blank frame gives a clip's length away


def test_decoding_threads_import_nothing(motion):
    """Two that import TFDS at once can deadlock."""
    script = (
        "import sys, numpy as np; from jslr.config import load_config\n"
        "from jslr.data import dataset, inputs\n"
        "split = dataset.Dataset(sys.argv[1]).split('train')\n"
        "source = inputs.input_for(load_config('slowfast_small'), ()).open(split)\n"
        "before = {name for name in sys.modules if 'tensorflow_datasets' in name}\n"
        "source.gather(np.arange(4)[:, None], np.zeros((4, 1), int))\n"
        "assert before == {name for name in sys.modules if 'tensorflow_datasets' in name}"
    )
    finish(start("-c", script, motion / "data"))


def test_a_dataset_of_the_other_modality_is_refused(dataset, tmp_path, capsys):
    assert (
        jslr(
            "train",
            "--config",
            "slowfast_small",
            f"--config.data.dir={dataset}",
            "--workdir",
            tmp_path,
        )
        == 1
    )
    assert "--modality frames" in capsys.readouterr().err


def test_frame_augmentation():
    frames = np.random.default_rng(0).integers(255, size=(1, 1, 6, 8, 3), dtype=np.uint8)
    frames, key = np.tile(frames, (2, 2, 1, 1, 1)), jax.random.key(0)
    np.testing.assert_allclose(
        FrameAugmentation(mirror=1.0)(key, frames, None, 2), frames[..., ::-1, :]
    )
    moved = FrameAugmentation(zoom=0.2, shift=0.2, colour=0.2)(key, frames, None, 2)
    np.testing.assert_array_equal(moved[0, 0], moved[0, 1])
    assert np.abs(moved[0] - moved[1]).mean() > 5 and 0 <= moved.min() < moved.max() <= 255
