"""The memory that a program takes: estimated from its trace, or read from its compiled form."""

from collections.abc import Iterator
from typing import Any

import jax
from jax.extend import core

USABLE_SHARE = 0.9  # of a target's memory; the rest is for queued input and fragmentation
MOST_VALUES = 2**31 - 1  # in one array, for GPU libraries that index with 32 bits
_PRODUCTS = "dot_general", "conv_general_dilated"


def equations(jaxpr: Any) -> Iterator[Any]:
    for equation in jaxpr.eqns:
        yield equation
        for inner in core.jaxprs_in_params(equation.params):
            yield from equations(inner)


def largest_operand(jaxpr: Any) -> int:
    """The most values in an array that enters or leaves a matrix product or convolution."""
    products = (each for each in equations(jaxpr) if each.primitive.name in _PRODUCTS)
    return max((x.aval.size for each in products for x in (*each.invars, *each.outvars)), default=1)


def array_bytes(tree: Any) -> int:
    return sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(tree))


def program_bytes(compiled: Any) -> int:
    """What one device holds while the program runs. A donated argument shares its output's."""
    sizes = compiled.memory_analysis()
    if sizes is None:  # the back end does not say, so only running out will tell
        return 0
    held = sizes.argument_size_in_bytes + sizes.output_size_in_bytes - sizes.alias_size_in_bytes
    return held + sizes.temp_size_in_bytes


def is_out_of_memory(error: Exception) -> bool:
    """JAX raises it under several types, and XLA's autotuner quotes it inside other errors."""
    text = str(error).lower()
    # A kernel that wants too much of the chip's shared memory would want it under any plan.
    return "out of memory" in text or ("resource_exhausted" in text and "shared memory" not in text)
