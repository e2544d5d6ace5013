"""Encoders as serialized graphs of array operations (StableHLO), which import nothing."""

import re
from collections.abc import Callable
from typing import Any

import jax

from jslr.data.batch import ClipBatch
from jslr.errors import require

Apply = Callable[[Any, ClipBatch], jax.Array]  # variables and clips to embeddings
PLATFORMS = "cpu", "cuda"
# A custom call runs a library's native code. These only stand for arithmetic, or for nothing.
_HARMLESS_CALLS = {"mhlo.erf", "mhlo.tan", "mhlo.topk", "Sharding"}


def serialized(function: Any, *inputs: Any) -> bytes:
    """Without the traceback of each operation, which would name this machine's paths."""
    limit = jax.config.values["jax_traceback_in_locations_limit"]
    jax.config.update("jax_traceback_in_locations_limit", 0)
    try:
        return bytes(jax.export.export(jax.jit(function), platforms=PLATFORMS)(*inputs).serialize())
    finally:
        jax.config.update("jax_traceback_in_locations_limit", limit)


def graph_of(apply: Apply, variables: Any, clips: ClipBatch) -> bytes:
    """For inputs of these shapes. The weights stay arguments."""
    leaves, tree = jax.tree.flatten((variables, clips))
    shapes = [jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves]
    return serialized(lambda given: apply(*jax.tree.unflatten(tree, given)), shapes)


def applying(graph: bytes) -> Apply:
    exported = jax.export.deserialize(bytearray(graph))
    calls = re.findall(r"custom_call(?: @([\w.]+)\()?", exported.mlir_module())
    foreign = sorted({call or "a custom call" for call in calls} - _HARMLESS_CALLS)
    require(
        not foreign,
        f"The encoder calls native code ({', '.join(foreign)}). A model file may hold only "
        "plain array operations, so use this encoder through its run folder.",
    )
    return lambda variables, clips: exported.call(jax.tree.leaves((variables, clips)))
