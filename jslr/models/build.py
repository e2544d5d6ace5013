"""The encoder that a config describes."""

import dataclasses

import jax
import jax.numpy as jnp
from flax import linen as nn
from ml_collections import ConfigDict

from jslr.errors import choose, require
from jslr.models import conv
from jslr.models.fast.encoder import FastEncoder
from jslr.models.layers import Compute
from jslr.models.stgcn import STGCN
from jslr.models.video.inception import I3D, S3D
from jslr.models.video.resnet import R2Plus1D, R3Plus2Plus1D
from jslr.models.video.slowfast import SlowFast
from jslr.pose.normalise import PoseSettings

POSE_ENCODERS: dict[str, type[nn.Module]] = {"stgcn": STGCN, "fast": FastEncoder}
VIDEO_ENCODERS: dict[str, type[nn.Module]] = {
    "slowfast": SlowFast,
    "s3d": S3D,
    "i3d": I3D,
    "r2plus1d": R2Plus1D,
    "r3plus2plus1d": R3Plus2Plus1D,
}
DTYPES = {"float32": jnp.float32, "bfloat16": jnp.bfloat16}


def compute_for(settings: ConfigDict, platform: str | None = None) -> Compute:
    """Resolves "auto" for `platform`, by default this machine's."""
    platform = platform or jax.default_backend()
    dtypes = {"auto": jnp.float32 if platform == "cpu" else jnp.bfloat16, **DTYPES}
    forms = {"auto": conv.default_form(platform), **{name: name for name in conv.FORMS}}
    return Compute(
        choose(dtypes, settings.dtype, "compute.dtype"),
        choose(forms, settings.conv_form, "compute.conv_form"),
        rematerialise=platform != "cpu",  # it saves no memory on a CPU
    )


def member_count(config: ConfigDict) -> int:
    """Above 1, every parameter has a leading axis of members."""
    return config.model.get("members", 1)


def build_encoder(config: ConfigDict, platform: str | None = None) -> nn.Module:
    fields, video = config.model.to_dict(), "video" in config
    encoder = choose(VIDEO_ENCODERS if video else POSE_ENCODERS, fields.pop("name"), "model.name")
    unknown = fields.keys() - {field.name for field in dataclasses.fields(encoder)}
    require(not unknown, f"The {config.model.name} model has no field {', '.join(unknown)}.")
    if not video:
        fields["layout"] = PoseSettings(**config.pose).joint_set
    return encoder(compute=compute_for(config.compute, platform), **fields)
