"""How much arithmetic an encoder needs, and how much the device can do."""

import functools
import math
from typing import Any

import jax
from flax import linen as nn

from jslr.benchmark.timing import rate
from jslr.data.batch import ClipBatch
from jslr.footprint import equations
from jslr.target import Target


def multiply_adds(equation: Any) -> int:
    """Of a matrix product or convolution; 0 for anything else."""
    if equation.primitive.name == "dot_general":
        (contracted, _), _ = equation.params["dimension_numbers"]
        depth = math.prod(equation.invars[0].aval.shape[axis] for axis in contracted)
    elif equation.primitive.name == "conv_general_dilated":
        kernel = equation.invars[1].aval
        depth = kernel.size // kernel.shape[equation.params["dimension_numbers"].rhs_spec[0]]
    else:
        return 0
    return equation.outvars[0].aval.size * depth


def forward_flops_per_frame(encoder: nn.Module, clips: ClipBatch) -> float:
    """In training, by the textbook count, whatever form of convolution is in use."""
    plain = encoder.clone(compute=type(encoder.compute)(conv_form="native"))
    variables = jax.eval_shape(plain.init, jax.random.key(0), clips)
    training = functools.partial(plain.apply, train=True, mutable="moments")
    jaxpr = jax.make_jaxpr(training)(variables, clips).jaxpr
    return 2 * sum(map(multiply_adds, equations(jaxpr))) / clips.ids.size


def matmul_flops(dtype: Any, target: Target) -> float:
    """One device's best rate on a large square product."""
    size = 2048 if target.is_cpu else 8192
    matrix = jax.random.normal(jax.random.key(0), (size, size), dtype)
    # A CPU multiplies in bfloat16 only towards a float32 result.
    result = "float32" if target.is_cpu else None
    product = target.jit(functools.partial(jax.lax.dot, preferred_element_type=result), dtype)

    def multiply() -> None:
        product(matrix, matrix).block_until_ready()

    multiply()
    return 2 * size**3 * rate(multiply, lambda: None, 1.0)["max"]
