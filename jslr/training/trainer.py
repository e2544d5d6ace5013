"""The compiled step of the fastest plan that fits in the target's memory."""

import functools
import time
from collections.abc import Iterator
from typing import Any

import jax

from jslr import console, footprint, host_memory
from jslr.data.loader import EpisodeLoader
from jslr.errors import UserError, require
from jslr.models.gpu import choice
from jslr.target import abstract
from jslr.training import hosts
from jslr.training.feed import Feed, bank_that_fits
from jslr.training.plan import GroupCost, Plan, cpu_plans, fixed_gpu_plans, gpu_plans
from jslr.training.recipe import Recipe, one_group
from jslr.training.step import parallel_step


class Trainer:
    """Building one plans and compiles. All hosts do it together, each on its main thread.

    `chunk_limit` is that of the run's last command, or 0.
    """

    plan: Plan
    feed: Feed
    step: Any  # compiled: (state, bank, batch) to (state, metrics)
    kernels: frozenset[str]
    compile_seconds: float

    def __init__(self, recipe: Recipe, loader: EpisodeLoader, chunk_limit: int = 0) -> None:
        self.recipe, self.loader, self.target = recipe, loader, recipe.target
        self._state = abstract(recipe.abstract_state(loader), self.target.replicated)
        self._memory = hosts.least(self.target.memory)
        self.bank = bank_that_fits(loader, self._memory)
        # What stays on each device between steps.
        self.resident_bytes = footprint.array_bytes((self._state, self.bank and self.bank.frames))
        self._chunk_limit, self._asked = chunk_limit, recipe.config.compute.chunk_groups
        kernels = _agreed_kernels(recipe)
        try:
            self._plan_with(kernels)
        except Exception as error:  # Mosaic reports what it cannot compile under many types
            if not kernels or recipe.kernels == "fused" or isinstance(error, UserError):
                raise
            cause = " ".join(str(error).split())[:200]
            console.note(f"The kernels did not compile ({cause}), so ST-GCN runs with plain XLA.")
            self._plan_with(frozenset())

    def _plan_with(self, kernels: frozenset[str]) -> None:
        self.kernels, self._learner = kernels, self.recipe.learner.computing(kernels=kernels)
        remembered = self._chunk_limit if self.target.is_cpu else 0
        self._plans = self._plans_to_try(self._asked or remembered)
        self._settle(next(self._plans))

    @property
    def chunk_limit(self) -> int:
        """Chunks follow the free memory and change the rounding, so a CPU run never drops them."""
        forced = self.target.is_cpu and not self._asked and self.plan.chunks > 1
        return self.plan.chunk_groups if forced else self._chunk_limit

    def lower(self, plan: Plan) -> Any:
        learner = self._learner.computing(rematerialise=plan.rematerialise)
        feed = Feed(self.recipe, self.loader, self.bank, plan)
        step = parallel_step(learner, self.target)
        return step.lower(self._state, feed.abstract_bank(), feed.abstract_batch())

    def shrink(self) -> None:
        """Takes a smaller plan, after the first step ran out of memory."""
        self._settle(self._after_running_out(self.plan))

    def _settle(self, plan: Plan) -> None:
        """Compiles plans, from this one on, until one fits."""
        while True:
            self.step = self._compile(plan)
            if self.step is None:
                plan = self._after_running_out(plan)
                continue
            needed = hosts.most(footprint.program_bytes(self.step))
            if needed <= footprint.USABLE_SHARE * self._memory:
                break
            if (smaller := next(self._plans, None)) is None:
                self._require_room(plan, needed)
                break
            plan = smaller
        self.plan, self.feed = plan, Feed(self.recipe, self.loader, self.bank, plan)

    def _compile(self, plan: Plan) -> Any:
        """None if memory runs out, as it can while XLA tries out kernels on a GPU."""
        started = time.perf_counter()
        try:
            with console.compiling(f"the training step ({plan})"):
                compiled = self.lower(plan).compile()
        except Exception as error:
            if not footprint.is_out_of_memory(error):
                raise
            return None
        self.compile_seconds = time.perf_counter() - started
        return compiled

    def _after_running_out(self, plan: Plan) -> Plan:
        # Other hosts may be waiting inside a collective, where no new plan can reach them.
        smaller = next(self._plans, None) if jax.process_count() == 1 else None
        if smaller is None:
            raise UserError(f"Memory ran out with the episode {plan}. {self._advice(plan)}")
        console.note(f"Memory ran out with the episode {plan}; trying it {smaller}.")
        return smaller

    def _require_room(self, plan: Plan, needed: float) -> None:
        """The last plan may use the reserve too. A CPU process that outgrew it would be killed."""
        free = self._memory + (hosts.least(host_memory.swap_bytes()) if self.target.is_cpu else 0)
        require(
            needed <= free,
            f"A step needs {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB is free. "
            + self._advice(plan),
        )

    def _advice(self, plan: Plan) -> str:
        if plan.chunk_groups > 1:
            return f"Set compute.chunk_groups below {plan.chunk_groups}."
        device = "a GPU" if self.target.is_cpu else "a larger GPU"
        return f"Lower episode.group_size or frames.count, or use {device}."

    def _plans_to_try(self, most_per_chunk: int) -> Iterator[Plan]:
        groups = -(-self.loader.groups // len(self.target.devices))
        room = footprint.USABLE_SHARE * self._memory - self.resident_bytes
        cost_of = functools.cache(self._group_cost)
        if not most_per_chunk:
            if self.target.is_cpu:
                return cpu_plans(groups, room, cost_of(False))
            return gpu_plans(groups, room, cost_of)
        plan = Plan.within(groups, most_per_chunk)
        return iter([plan]) if self.target.is_cpu else fixed_gpu_plans(plan, room, cost_of)

    def _group_cost(self, rematerialise: bool) -> GroupCost:
        learner = self._learner.computing(rematerialise=rematerialise)
        saved = self.target.jit(
            lambda state, group: learner.linearised(state, None, group)[1], learner.dtype
        )
        traced = saved.trace(self.recipe.abstract_state(self.loader), one_group(self.loader))
        return GroupCost(
            footprint.array_bytes(traced.out_info),
            footprint.largest_operand(traced.jaxpr),
        )


def _agreed_kernels(recipe: Recipe) -> frozenset[str]:
    """All hosts run one program, so they use only the kernels that each of them would."""
    own = choice.choose(recipe.kernels, recipe.learner.encoder, recipe.target)
    if (form := int(hosts.least(own.form))) < own.form:
        own = choice.Choice(form, "another host's trial allows no more")
    if own.reason and hosts.is_lead():
        console.note(str(own))
    return own.kernels
