"""The encoder that a config describes."""

import copy
import dataclasses
from typing import Any

from flax import linen as nn
from ml_collections import ConfigDict

from jslr import own_classes
from jslr.errors import choose
from jslr.models import conv
from jslr.models.fast import FastEncoder
from jslr.models.layers import Compute
from jslr.models.own import OwnEncoder
from jslr.models.precision import dtype_for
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


def compute_for(settings: ConfigDict, target: Target) -> Compute:
    """Resolves "auto" for the target. Whether to rematerialise is left to the step's plan."""
    forms = {"auto": conv.default_form(target.platform), **{name: name for name in conv.FORMS}}
    return Compute(
        dtype_for(settings, target.platform),
        choose(forms, settings.conv_form, "compute.conv_form"),
    )


def member_count(config: ConfigDict) -> int:
    """Above 1, every parameter has a leading axis of members."""
    return completed(config).model.members if config.model.name == "fast" else 1


def completed(config: ConfigDict) -> ConfigDict:
    """A copy that names each field of a built-in encoder, so a run never depends on a default."""
    config = copy.deepcopy(config)
    if not own_classes.is_own(config.model.name):
        with config.unlocked():
            for field in dataclasses.fields(_encoder_class(config)):
                if field.name not in (*config.model, "layout", "compute", "parent"):
                    config.model[field.name] = field.default
    return config


def build_encoder(config: ConfigDict, target: Target | None = None) -> Any:
    """For `target`, by default this machine."""
    fields, compute = (
        config.model.to_dict(),
        compute_for(config.compute, target or Target.present()),
    )
    name, offered = fields.pop("name"), dict[str, Any](compute=compute)
    if "video" not in config:
        offered["layout"] = PoseSettings(**config.pose).joint_set
    module = own_classes.instance(_encoder_class(config), "model", fields, offered)
    return OwnEncoder(module, config.frames.count, compute) if own_classes.is_own(name) else module


def _encoder_class(config: ConfigDict) -> type:
    name = config.model.name
    if own_classes.is_own(name):
        kind = "a subclass of flax.linen.Module"
        return own_classes.import_class(
            name, "model.name", kind, lambda c: issubclass(c, nn.Module)
        )
    return choose(VIDEO_ENCODERS if "video" in config else POSE_ENCODERS, name, "model.name")
