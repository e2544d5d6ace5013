"""An encoder of the user's own, made to behave as the step and the embedder expect."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from flax.traverse_util import flatten_dict, unflatten_dict

from jslr.data.batch import ClipBatch
from jslr.errors import require
from jslr.models.layers import Compute

_COLLECTIONS = "params", "batch_stats"


@dataclasses.dataclass(frozen=True)
class OwnEncoder:
    """Calls the module on one group at a time, so that its dropout and its batch statistics do
    not depend on how devices and chunks divide an episode."""

    module: nn.Module
    longest: int  # frames of a clip
    compute: Compute

    def clone(self, compute: Compute) -> "OwnEncoder":
        fields: Any = {"compute": compute} if hasattr(self.module, "compute") else {}
        return OwnEncoder(self.module.clone(**fields), self.longest, compute)

    def init(self, key: jax.Array, clips: ClipBatch) -> Any:
        return self.init_with_output(key, clips)[1]

    def init_with_output(self, key: jax.Array, clips: ClipBatch) -> Any:
        variables = self.module.init(key, clips._replace(longest=self.longest), False)
        others = sorted(variables.keys() - {*_COLLECTIONS, "moments"})
        require(
            "params" in variables and not others,
            f"{self._name} has variables in {', '.join(variables) or 'no collection'}. "
            "An encoder needs params, and may have batch_stats besides.",
        )
        return self.apply(variables, clips), variables

    def apply(
        self, variables: Any, clips: ClipBatch, train: bool = False, mutable: Any = False
    ) -> Any:
        embeddings, moments = jax.vmap(lambda group: self._group(variables, group, train))(clips)
        moments = jax.tree.map(lambda by_group: by_group.sum(0), moments)
        return (embeddings, {"moments": moments}) if mutable else embeddings

    @property
    def _name(self) -> str:
        return type(self.module).__name__

    def _group(self, variables: Any, group: ClipBatch, train: bool) -> Any:
        clips = jax.tree.map(lambda x: x[None], group)._replace(longest=self.longest)
        # Flax draws from "params" for any stream that it lacks, "dropout" among them.
        rngs = None if group.keys is None else {"params": group.keys}
        with nn.intercept_methods(_without_momentum):
            y, updated = self.module.apply(
                variables, clips, train, rngs=rngs, mutable=["batch_stats", "moments"]
            )
        slots, shape = len(group.filled), getattr(y, "shape", type(y).__name__)
        require(
            shape[:-1] in ((slots,), (1, slots)),
            f"{self._name} returned {shape} for 1 group of {slots} clips. "
            "An encoder returns (clips, width) or (groups, clips, width).",
        )
        # nn.BatchNorm writes to batch_stats, and GroupBatchNorm to moments.
        moments = flatten_dict(updated.get("batch_stats", {}))
        moments |= flatten_dict(updated.get("moments", {}))
        moments = jax.tree.map(lambda x: jnp.where(group.filled.any(), x, 0), moments)
        embeddings = jnp.where(group.filled[:, None], jnp.reshape(jnp.asarray(y), (slots, -1)), 0)
        return embeddings.astype(jnp.float32), unflatten_dict(moments)


def _without_momentum(method: Any, args: Any, kwargs: Any, context: Any) -> Any:
    """The step keeps the running mean itself, so nn.BatchNorm must report this group alone."""
    if isinstance(context.module, nn.BatchNorm):
        object.__setattr__(context.module, "momentum", 0.0)
    return method(*args, **kwargs)
