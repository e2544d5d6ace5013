"""A run and a dictionary as one function of a raw clip, serialized by `jax.export`."""

import json
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jslr.data.batch import PADDING, ClipBatch
from jslr.data.packing import FrameSampling
from jslr.evaluation.dictionary import Dictionary
from jslr.models.build import build_encoder
from jslr.models.layers import Compute
from jslr.pose.normalise import normalise_arrays
from jslr.pose.skeleton import WHOLEBODY_JOINTS
from jslr.recognizer import Recognizer


def export(recognizer: Recognizer, dictionary: Dictionary) -> bytes:
    """For poses it takes keypoints, scores and the frame's size; for frames, uint8 RGB."""
    model, clip_input = recognizer.model, recognizer.model.encoding.input
    encoder = build_encoder(model.run.config).clone(compute=Compute(conv_form="native"))
    prototypes, calibration = recognizer.prototypes(dictionary), dictionary.calibration
    labels = np.frombuffer(json.dumps(prototypes.labels).encode(), np.uint8)

    def recognise(frames: jax.Array, active: jax.Array) -> dict[str, Any]:
        with jax.default_matmul_precision("highest"):
            embedding = encoder.apply(model.variables, _batch(frames, active, clip_input.sampling))
            logits = model.similarity.logits(jnp.asarray(embedding)[0], prototypes.vectors)[0]
        return {
            "embedding": jnp.ravel(jnp.asarray(embedding)),
            "probabilities": calibration.probabilities(logits),
            "known": calibration.known(logits) & frames.any(),
            "labels": labels,
        }

    def from_pose(keypoints: jax.Array, scores: jax.Array, size: jax.Array) -> dict[str, Any]:
        return recognise(*normalise_arrays(keypoints, scores, size, clip_input.settings))

    def from_frames(frames: jax.Array) -> dict[str, Any]:
        return recognise(frames, jnp.ones(frames.shape[0], bool))

    (length,) = jax.export.symbolic_shape("frames")
    if clip_input.modality == "pose":
        shapes = (length, WHOLEBODY_JOINTS, 2), (length, WHOLEBODY_JOINTS), (2,)
        function, inputs = (
            jax.jit(from_pose),
            [jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes],
        )
    else:
        function = jax.jit(from_frames)
        inputs = [jax.ShapeDtypeStruct((length, clip_input.size, clip_input.size, 3), np.uint8)]
    return bytes(jax.export.export(function, platforms=("cpu", "cuda"))(*inputs).serialize())


def _batch(frames: jax.Array, active: jax.Array, sampling: FrameSampling) -> ClipBatch:
    """The frames that `sampling` takes in evaluation: the middle of each equal share."""
    length, places = active.sum(), jnp.arange(sampling.count)
    count = sampling.count if sampling.fixed else jnp.minimum(length, sampling.count)
    wanted = (2 * places + 1) * length // (2 * count)
    taken = (jnp.cumsum(active) <= jnp.minimum(wanted, length - 1)[:, None]).sum(1)
    ids = jnp.where(places < count, 0, PADDING)
    return ClipBatch(frames[taken][None, None], ids[None, None], np.ones((1, 1), bool))
