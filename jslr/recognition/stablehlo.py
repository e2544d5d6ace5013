"""A model and a dictionary as one function of a raw clip, serialized by `jax.export`."""

import json
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jslr.data.batch import GAP, PADDING, ClipBatch
from jslr.data.packing import FrameSampling
from jslr.pose.idle import is_still
from jslr.pose.normalise import normalise_arrays
from jslr.pose.skeleton import WHOLEBODY_JOINTS
from jslr.recognition.graphs import serialized
from jslr.recognition.matching import Matcher
from jslr.recognition.model import Model


def stablehlo(model: Model, matcher: Matcher) -> bytes:
    """For poses it takes keypoints, scores and the frame's size; for frames, uint8 RGB."""
    clip_input = model.encoding.input
    labels = np.frombuffer(json.dumps(matcher.labels).encode(), np.uint8)

    def recognise(
        frames: jax.Array, active: jax.Array, shown: jax.Array, still: Any
    ) -> dict[str, Any]:
        with jax.default_matmul_precision("highest"):
            embedding = model.encoding.portable(
                model.variables, _batch(frames, active, clip_input.sampling)
            )
            match = matcher(jnp.asarray(embedding)[0], jnp.reshape(still, 1))
        return {
            "embedding": jnp.ravel(jnp.asarray(embedding)),
            "probabilities": match.probabilities[0],
            "known": match.known[0] & shown,
            "labels": labels,
        }

    def from_pose(keypoints: jax.Array, scores: jax.Array, size: jax.Array) -> dict[str, Any]:
        frames, active = normalise_arrays(keypoints, scores, size, clip_input.settings)
        frames *= active[:, None, None]
        still = is_still(frames, clip_input.settings.joint_set)
        return recognise(frames, active, frames[:, clip_input.settings.needed].any(), still)

    def from_frames(frames: jax.Array) -> dict[str, Any]:
        return recognise(frames, jnp.ones(frames.shape[0], bool), frames.any(), True)

    (length,) = jax.export.symbolic_shape("frames")
    if clip_input.modality == "frames":
        frames = jax.ShapeDtypeStruct((length, *clip_input.blank_frame.shape), np.uint8)
        return serialized(from_frames, frames)
    shapes = (length, WHOLEBODY_JOINTS, 2), (length, WHOLEBODY_JOINTS), (2,)
    return serialized(from_pose, *(jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes))


def _batch(frames: jax.Array, active: Any, sampling: FrameSampling) -> ClipBatch:
    """The frames that evaluation takes, among the active ones."""
    length, places = active.sum()[None], np.arange(sampling.count + GAP * (not sampling.fixed))
    window = sampling.windows(np.arange(1), length)
    # Times lie on a grid of 1 / (2 x count), so half of that covers float32's rounding.
    wanted = window.times(places, 0.25 / sampling.count).astype(int)
    taken = (jnp.cumsum(active) <= jnp.minimum(wanted, length - 1)[:, None]).sum(1)
    ids = jnp.where(places < window.count, 0, PADDING)
    shown = jnp.where(jnp.expand_dims(ids, range(1, frames.ndim)) == 0, frames[taken], 0)
    return ClipBatch(shown[None, None], ids[None, None], np.ones((1, 1), bool))
