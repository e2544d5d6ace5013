"""The encoder that a config describes."""

import dataclasses
from typing import Any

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
from jslr.target import Target

POSE_ENCODERS: dict[str, type[nn.Module]] = {"stgcn": STGCN, "fast": FastEncoder}
VIDEO_ENCODERS: dict[str, type[nn.Module]] = {
    "slowfast": SlowFast,
    "s3d": S3D,
    "i3d": I3D,
    "r2plus1d": R2Plus1D,
    "r3plus2plus1d": R3Plus2Plus1D,
}
DTYPES = {"float32": jnp.float32, "bfloat16": jnp.bfloat16}
AUTO_DTYPES = {"cpu": jnp.float32, "gpu": jnp.bfloat16}


def dtype_for(settings: ConfigDict, platform: str) -> Any:
    dtypes = {"auto": AUTO_DTYPES.get(platform, jnp.bfloat16), **DTYPES}
    return choose(dtypes, settings.dtype, "compute.dtype")


def compute_for(settings: ConfigDict, target: Target) -> Compute:
    """Resolves "auto" for the target. Whether to rematerialise is left to the step's plan."""
    forms = {"auto": conv.default_form(target.platform), **{name: name for name in conv.FORMS}}
    return Compute(
        dtype_for(settings, target.platform),
        choose(forms, settings.conv_form, "compute.conv_form"),
    )


def member_count(config: ConfigDict) -> int:
    """Above 1, every parameter has a leading axis of members."""
    return config.model.get("members", 1)


def build_encoder(config: ConfigDict, target: Target | None = None) -> nn.Module:
    """For `target`, by default this machine."""
    fields, video = config.model.to_dict(), "video" in config
    encoder = choose(VIDEO_ENCODERS if video else POSE_ENCODERS, fields.pop("name"), "model.name")
    unknown = fields.keys() - {field.name for field in dataclasses.fields(encoder)}
    require(not unknown, f"The {config.model.name} model has no field {', '.join(unknown)}.")
    if not video:
        fields["layout"] = PoseSettings(**config.pose).joint_set
    return encoder(compute=compute_for(config.compute, target or Target.present()), **fields)
