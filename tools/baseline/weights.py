"""Flax variables, or their gradients, as a PyTorch state dict."""

import operator
import re
from typing import Any

import jax
import numpy as np
import torch
from flax.traverse_util import flatten_dict

_RENAMED = {
    "kernel": "weight",
    "scale": "weight",
    "mean": "running_mean",
    "variance": "running_var",
}


def state_dict(variables: dict[str, Any], module: torch.nn.Module) -> dict[str, torch.Tensor]:
    shapes = {name: tensor.shape for name, tensor in module.state_dict().items()}
    tensors = {}
    if hasattr(module, "member"):  # stacked in Flax, a list in PyTorch
        for at, member in enumerate(module.member):
            own = state_dict(jax.tree.map(operator.itemgetter(at), variables), member)
            tensors |= {f"member.{at}.{name}": tensor for name, tensor in own.items()}
        return tensors
    for (_, *scopes, leaf), value in flatten_dict(variables).items():
        array = np.asarray(value)
        if scopes[-1:] == ["unit"] and leaf != "adjacency":  # two maps, side by side in PyTorch
            scopes.append("linear")
            array = np.concatenate(array, axis=-1)
        if leaf == "kernel":
            array = np.moveaxis(array, (-1, -2), (0, 1))
        # Flax numbers its layers by name (spatial0), PyTorch by position (spatial.0).
        name = ".".join([*(re.sub(r"(\d+)$", r".\1", s) for s in scopes), _RENAMED.get(leaf, leaf)])
        tensors[name] = torch.tensor(array.copy()).reshape(shapes[name])
    return tensors
