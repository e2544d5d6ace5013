"""An encoder of the user's own as a graph of array operations (StableHLO).

A model file holds that graph, so opening one imports nothing, and works where the class is absent.
"""

import functools
import re
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from jslr.data.batch import GAP, ClipBatch
from jslr.errors import require
from jslr.models.layers import Compute
from jslr.recognition.embedder import Embedder
from jslr.recognition.model import Description, Encoding, Model
from jslr.target import Target

PORTABLE = Compute(conv_form="native")
PLATFORMS = "cpu", "cuda"
# A custom call runs a library's native code. These only stand for arithmetic, or for nothing.
_HARMLESS_CALLS = {"mhlo.erf", "mhlo.tan", "mhlo.topk", "Sharding"}


class StoredEncoder:
    """It embeds one clip at a time, in float32."""

    compute = PORTABLE

    def __init__(self, serialized: bytes) -> None:
        self.serialized = serialized
        self._graph = jax.export.deserialize(bytearray(serialized))
        text = self._graph.mlir_module()
        calls = re.findall(r"custom_call(?: @([\w.]+)\()?", text)
        foreign = sorted({call or "a custom call" for call in calls} - _HARMLESS_CALLS)
        require(
            not foreign,
            f"The encoder calls native code ({', '.join(foreign)}). A model file may hold only "
            "plain array operations, so use this encoder through its run folder.",
        )

    def clone(self, compute: Compute) -> "StoredEncoder":
        return self

    def apply(self, variables: Any, clips: ClipBatch) -> jax.Array:
        weights = flatten_dict(variables, sep="/")
        return self._graph.call(weights, clips.frames, clips.ids, clips.filled)


class StoredEncoding(Encoding):
    def __init__(self, description: Description, target: Target, serialized: bytes) -> None:
        super().__init__(description, target)
        self.encoder = StoredEncoder(serialized)

    @functools.cached_property
    def embedder(self) -> Embedder:
        return Embedder(self.encoder, self.input.sampling, 1, self.target)


def stored_encoder(model: Model) -> bytes:
    if isinstance(model.encoding.encoder, StoredEncoder):
        return model.encoding.encoder.serialized
    encoder, clip_input = model.encoding.encoder.clone(PORTABLE), model.encoding.input
    weights = flatten_dict(model.variables, sep="/")

    def embed(weights: Any, *clips: Any) -> jax.Array:
        with jax.default_matmul_precision("highest"):
            return encoder.apply(unflatten_dict(weights, "/"), ClipBatch(*clips))

    row = 1, 1, clip_input.sampling.count + GAP * (not clip_input.sampling.fixed)
    blank = clip_input.blank_frame
    clips = (
        np.zeros((*row, *blank.shape), blank.dtype),
        np.zeros(row, np.int32),
        np.ones((1, 1), bool),
    )
    return StoredEncoder(serialized(embed, weights, *clips)).serialized


def serialized(function: Any, *inputs: Any) -> bytes:
    """Without the traceback of each operation, which would name this machine's paths."""
    limit = jax.config.values["jax_traceback_in_locations_limit"]
    jax.config.update("jax_traceback_in_locations_limit", 0)
    try:
        return bytes(jax.export.export(jax.jit(function), platforms=PLATFORMS)(*inputs).serialize())
    finally:
        jax.config.update("jax_traceback_in_locations_limit", limit)
