"""The least time that an H100 needs for a module, whose kernels run one after the other.

A kernel takes as long as the slowest of its traffic, its products, its exchange with other cards
and its launch. Caches, overlap and poorly filled tiles are left out.
"""

import collections
import dataclasses
import math
import re
from collections.abc import Iterator

from . import h100
from .hlo import Module, Operation

_NO_KERNEL = {
    *("parameter", "constant", "bitcast", "tuple", "get-tuple-element"),
    *("after-all", "partition-id", "replica-id", "opt-barrier"),
}
_PARTIAL_READS = {"slice", "dynamic-slice", "gather"}
# How often a collective's whole array goes round the ring of cards.
_LAPS = {"all-reduce": 2, "all-gather": 1, "reduce-scatter": 1, "all-to-all": 1}


@dataclasses.dataclass(frozen=True)
class Cost:
    seconds: float = 0.0
    traffic: float = 0.0  # bytes to and from the card's memory
    flops: float = 0.0
    product_seconds: float = 0.0
    sent: float = 0.0  # bytes to other cards
    kernels: float = 0

    def __add__(self, other: "Cost") -> "Cost":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Cost(*(mine + theirs for mine, theirs in pairs))

    def __mul__(self, times: int) -> "Cost":
        return Cost(*(times * value for value in vars(self).values()))


def by_source(module: Module) -> dict[str, Cost]:
    """For one card, the dearest source first."""
    sums: dict[str, Cost] = collections.defaultdict(Cost)
    for source, cost in _walk(module, module.entry):
        sums[source] += cost
    return dict(sorted(sums.items(), key=lambda item: item[1].seconds, reverse=True))


def _walk(module: Module, operations: list[Operation]) -> Iterator[tuple[str, Cost]]:
    for operation in operations:
        if operation.opcode == "while":
            trips = int(operation.find(r'"known_trip_count":\{"n":"(\d+)"') or 1)
            for source, cost in _walk(module, module.called(operation, "body")):
                yield source, cost * trips
        elif operation.opcode == "conditional":
            branches = (list(_walk(module, branch)) for branch in module.branches(operation))
            yield from min(branches, key=lambda costs: sum(cost.seconds for _, cost in costs))
        elif operation.opcode in ("call", "async-start"):
            yield from _walk(module, module.called(operation, "(?:to_apply|calls)"))
        elif operation.opcode not in _NO_KERNEL and not operation.opcode.endswith("-done"):
            cost = _kernel(module, operation)
            kind = "exchange" if cost.sent else "product" if cost.flops else "pass"
            yield f"{kind:<8} {_source(operation)}", cost


def _source(operation: Operation) -> str:
    """The end of its JAX name, without the numbers that tell one layer from the next."""
    scopes = [scope for scope in _op_name(operation).split("/") if "flops=" not in scope]
    return re.sub("[0-9]+", "", "/".join(scopes[-2:])) or operation.opcode


def _op_name(operation: Operation) -> str:
    return operation.find(r'op_name="([^"]*)"')


def _kernel(module: Module, operation: Operation) -> Cost:
    if laps := _LAPS.get(operation.opcode.removesuffix("-start")):
        own = sum(operand.nbytes for operand in operation.operands)
        whole = own * module.devices if operation.opcode.startswith("all-gather") else own
        sent = laps * whole * (module.devices - 1) / module.devices
        cost = Cost(traffic=own + whole, sent=sent)
    elif operation.opcode == "fusion":
        fused = module.called(operation, "calls")
        cost = sum(map(_products, fused), Cost(traffic=_fused_traffic(operation, fused)))
    else:
        cost = _products(operation) + Cost(traffic=_traffic(operation))
    seconds = max(
        cost.traffic / h100.MEMORY_RATE,
        cost.product_seconds,
        cost.sent / h100.LINK_RATE,
        h100.LAUNCH_SECONDS,
    )
    return dataclasses.replace(cost, seconds=seconds, kernels=1)


def _traffic(operation: Operation) -> int:
    read = {operand: operand.nbytes for operand in operation.operands}
    if operation.opcode in _PARTIAL_READS:
        read[operation.operands[0]] = operation.nbytes
    return sum(read.values()) + operation.nbytes


def _fused_traffic(fusion: Operation, fused: list[Operation]) -> int:
    """An input that is only sliced is read in part, and one updated in place not at all."""
    read, written = {}, fusion.nbytes
    for parameter in (each for each in fused if each.opcode == "parameter"):
        operand = fusion.operands[int(parameter.find(r"^(\d+)"))]
        users = [each for each in fused if parameter in each.operands]
        uses = [user.opcode if user.operands[0] is parameter else "whole" for user in users]
        read[operand] = operand.nbytes
        if uses == ["dynamic-update-slice"]:
            read[operand] = 0
            written -= operand.nbytes - users[0].operands[1].nbytes
        elif uses and _PARTIAL_READS.issuperset(uses):
            read[operand] = min(operand.nbytes, sum(user.nbytes for user in users))
    return sum(read.values()) + max(written, 0)


def _products(operation: Operation) -> Cost:
    library = operation.find(r'custom_call_target="([^"]*)"')
    if operation.opcode == "convolution" or library.startswith("__cudnn$conv"):
        flops = _convolution_flops(operation, library)
    elif operation.opcode == "dot" or library.startswith("__cublas"):
        axes = operation.find(r'lhs_contracting_dim(?:s=\{|ensions":\[)([^\]}]*)')
        left = operation.operands[0].results[0].shape
        depth = math.prod(left[int(axis)] for axis in re.findall(r"\d+", axes))
        flops = 2 * depth * operation.results[0].values
    elif re.search("mosaic_gpu|triton", library):
        # A kernel is opaque. It declares its products with `jax.named_scope(f"flops={n}")`.
        declared = re.findall(r"flops=(\d+)", _op_name(operation))
        flops = int(declared[-1]) if declared else 0
    else:
        return Cost()
    return Cost(flops=flops, product_seconds=flops / _product_rate(operation))


def _convolution_flops(operation: Operation, library: str) -> int:
    """Each value of the kernel meets each position of the forward convolution's output."""
    first, second = (operand.results[0] for operand in operation.operands[:2])
    result = operation.results[0]
    if library.endswith("BackwardFilter"):
        kernel, output = result, second
    else:
        kernel, output = second, first if library.endswith("BackwardInput") else result
    channels = output.shape[operation.find(r"dim_labels=\w+->(\w+)").index("f")]
    return 2 * kernel.values * output.values // channels


def _product_rate(operation: Operation) -> float:
    dtypes = {array.dtype for operand in operation.operands for array in operand.results}
    if dtypes & {"bf16", "f16"}:
        return h100.HALF_RATE
    exact = "highest" in operation.text.lower()
    return h100.TF32_RATE if "f32" in dtypes and not exact else h100.PLAIN_RATE
