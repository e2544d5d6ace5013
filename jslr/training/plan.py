"""The ways to divide an episode's groups among devices and chunks, from fastest to smallest."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from jslr.data.batch import PADDING
from jslr.footprint import MOST_VALUES
from jslr.target import Target

# A step's memory as a multiple of the activations that it saves. These only choose which plan to
# compile first. They are hopeful for a whole episode, which is worth a wasted compilation, and
# cautious for chunks, whose size matters little.
_WHOLE_ON_CPU, _WHOLE, _REMATERIALISED, _CHUNKED = 0.67, 0.8, 1.0, 1.5


@dataclasses.dataclass(frozen=True)
class Plan:
    chunks: int  # on each device, one after the other
    chunk_groups: int
    rematerialise: bool = False

    @classmethod
    def within(cls, device_groups: int, most_per_chunk: int) -> "Plan":
        if most_per_chunk >= device_groups:
            return cls(1, device_groups)
        # An empty group costs as much as a full one, and small chunks leave a GPU idle.
        sizes = range(most_per_chunk, (most_per_chunk - 1) // 2, -1)
        size = min(sizes, key=lambda size: -device_groups % size)
        return cls(-(-device_groups // size), size)

    def __str__(self) -> str:
        groups = f"{self.chunk_groups} group{'s' * (self.chunk_groups > 1)}"
        division = "whole" if self.chunks == 1 else f"in {self.chunks} chunks of {groups}"
        return division + ", with rematerialisation" * self.rematerialise

    def rematerialised(self) -> "Plan":
        return dataclasses.replace(self, rematerialise=True)

    def local_groups(self, groups: int, target: Target) -> np.ndarray:
        """The groups that this host loads, with PADDING where the division leaves a remainder."""
        numbers = np.arange(len(target.devices) * self.chunks * self.chunk_groups)
        numbers[groups:] = PADDING
        local = target.local_devices
        is_local = [device in local for device in target.devices]
        return numbers.reshape(len(is_local), -1)[is_local].ravel()


class GroupCost(NamedTuple):
    saved_bytes: int  # kept for the backward pass
    largest_operand: int  # in values


def cpu_plans(device_groups: int, room: float, cost: GroupCost) -> Iterator[Plan]:
    """On a CPU, rematerialising saves no memory, and larger chunks save no time."""
    if device_groups > 1 and _WHOLE_ON_CPU * device_groups * cost.saved_bytes <= room:
        yield Plan(1, device_groups)
    yield Plan(device_groups, 1)


def gpu_plans(
    device_groups: int, room: float, cost_of: Callable[[bool], GroupCost]
) -> Iterator[Plan]:
    """Those that may fit in `room` bytes, then the smallest. `cost_of` takes `rematerialise`."""
    cost = cost_of(False)
    indexable = MOST_VALUES // cost.largest_operand
    if 1 < device_groups <= indexable:
        yield from _likely_to_fit(Plan(1, device_groups), room, cost_of)
    # A chunk is computed twice anyway, so smaller chunks cost less than rematerialising them.
    most = int(min(room / (_CHUNKED * cost.saved_bytes), indexable, device_groups - 1))
    while most > 1 and (plan := Plan.within(device_groups, most)).chunk_groups > 1:
        yield plan
        most = plan.chunk_groups // 2
    yield from fixed_gpu_plans(Plan(device_groups, 1), room, cost_of)


def fixed_gpu_plans(
    plan: Plan, room: float, cost_of: Callable[[bool], GroupCost]
) -> Iterator[Plan]:
    """With the chunks given, only rematerialising is left to choose. There is always a plan."""
    last = None
    for last in _likely_to_fit(plan, room, cost_of):
        yield last
    smallest = plan.rematerialised() if _rematerialising_helps(cost_of) else plan
    if last != smallest:
        yield smallest


def _likely_to_fit(plan: Plan, room: float, cost_of: Callable[[bool], GroupCost]) -> Iterator[Plan]:
    """The plan without and with rematerialising, as far as each may fit."""
    if _WHOLE * plan.chunk_groups * cost_of(False).saved_bytes <= room:
        yield plan
    frugal = _REMATERIALISED * plan.chunk_groups * cost_of(True).saved_bytes
    if _rematerialising_helps(cost_of) and frugal <= room:
        yield plan.rematerialised()


def _rematerialising_helps(cost_of: Callable[[bool], GroupCost]) -> bool:
    return cost_of(True).saved_bytes < cost_of(False).saved_bytes
