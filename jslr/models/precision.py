"""The number type that a config computes in. Importing this does not import Flax."""

from typing import Any

import jax.numpy as jnp
from ml_collections import ConfigDict

from jslr.errors import choose

DTYPES = {"float32": jnp.float32, "bfloat16": jnp.bfloat16}
AUTO_DTYPES = {"cpu": jnp.float32, "gpu": jnp.bfloat16}


def dtype_for(settings: ConfigDict, platform: str) -> Any:
    dtypes = {"auto": AUTO_DTYPES.get(platform, jnp.bfloat16), **DTYPES}
    return choose(dtypes, settings.dtype, "compute.dtype")
