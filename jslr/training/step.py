"""One update from one episode, split over all devices and, where need be, into chunks."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import linen as nn

from jslr import runtime
from jslr.data.batch import Array, ClipBatch, Episode
from jslr.training.objectives import Objective

AXIS = "devices"
Tree = Any
Augmentation = Callable[[jax.Array, jax.Array, jax.Array, int], jax.Array]


class State(NamedTuple):
    params: Tree  # {"encoder": ..., "head": ...}
    batch_stats: Tree
    opt_state: Tree


class Rates(NamedTuple):
    learning: Array
    statistics: Array  # this step's weight in the running batch statistics


@dataclasses.dataclass(frozen=True)
class Learner:
    encoder: nn.Module
    augment: Augmentation
    objective: Objective
    optimizer: optax.GradientTransformation

    def init(self, seed: Array, clips: ClipBatch) -> State:
        encoder_key, head_key = jax.random.split(jax.random.key(seed))
        embeddings, variables = self.encoder.init_with_output(encoder_key, clips)
        head = self.objective.init(head_key, embeddings.shape[-1])
        params = {"encoder": variables["params"], "head": head}
        return State(params, variables.get("batch_stats", {}), self.optimizer.init(params))

    def embed(self, params: Tree, batch_stats: Tree, chunk: Episode) -> tuple[jax.Array, Tree]:
        """Embeddings (groups, slots, width), and the sum of the groups' batch statistics."""
        clips = chunk.clips
        keys = jax.vmap(jax.random.split)(
            jax.random.wrap_key_data(chunk.noise, impl="threefry2x32")
        )
        augment = jax.vmap(self.augment, (0, 0, 0, None))
        frames = augment(keys[:, 0], clips.frames, clips.ids, clips.filled.shape[1])
        clips = clips._replace(frames=frames, keys=keys[:, 1])
        variables = {"params": params, "batch_stats": batch_stats}
        embeddings, updated = self.encoder.apply(variables, clips, train=True, mutable="moments")
        return embeddings, updated.get("moments", {})

    def step(self, state: State, episode: Episode, rates: Rates) -> tuple[State, dict[str, Array]]:
        """Runs on each device; `episode` holds its share as (chunks, groups, ...)."""
        embeddings, moments, backward = self._forward(state, episode)

        # Every device scores the whole episode, and keeps the gradient of its own embeddings.
        everything, targets = jax.lax.all_gather((embeddings, episode.targets), AXIS)

        def loss_of(head: Tree, values: jax.Array) -> tuple[jax.Array, jax.Array]:
            flat = values.reshape(-1, values.shape[-1])
            with jax.default_matmul_precision("highest"):
                return self.objective(head, flat, jax.tree.map(jnp.ravel, targets))

        (loss, accuracy), (head_grads, embedding_grads) = jax.value_and_grad(
            loss_of, (0, 1), has_aux=True
        )(state.params["head"], everything)
        own_grads = backward(embedding_grads[jax.lax.axis_index(AXIS)])
        own_groups = episode.clips.filled.any(-1).sum()
        encoder_grads, moments, groups = jax.lax.psum((own_grads, moments, own_groups), AXIS)

        grads = {"encoder": encoder_grads, "head": head_grads}
        updates, opt_state = self.optimizer.update(grads, state.opt_state, state.params)
        params = jax.tree.map(lambda old, by: old + rates.learning * by, state.params, updates)
        batch_stats = jax.tree.map(
            lambda old, total: old + rates.statistics * (total / groups - old),
            state.batch_stats,
            moments,
        )
        metrics = {"loss": loss, "accuracy": accuracy, "grad_norm": optax.tree.norm(grads)}
        return State(params, batch_stats, opt_state), metrics

    def _forward(
        self, state: State, episode: Episode
    ) -> tuple[jax.Array, Tree, Callable[[jax.Array], Tree]]:
        """Embeddings, moments, and the map from the embeddings' gradient to the encoder's."""
        params = state.params["encoder"]

        def linearised(chunk: Episode) -> Any:
            embed = functools.partial(self.embed, batch_stats=state.batch_stats, chunk=chunk)
            return jax.vjp(embed, params, has_aux=True)

        if len(episode.noise) == 1:
            embeddings, pullback, moments = linearised(jax.tree.map(lambda x: x[0], episode))
            return embeddings[None], moments, lambda grads: pullback(grads[0])[0]

        # Keeping no activations, and computing each chunk again, costs a third more time.
        def accumulate(total: Tree, chunk_and_grads: tuple[Episode, jax.Array]) -> Any:
            chunk, grads = chunk_and_grads
            return optax.tree.add(total, linearised(chunk)[1](grads)[0]), None

        def backward(grads: jax.Array) -> Tree:
            return jax.lax.scan(accumulate, optax.tree.zeros_like(params), (episode, grads))[0]

        embeddings, moments = jax.lax.map(
            functools.partial(self.embed, params, state.batch_stats), episode
        )
        return embeddings, jax.tree.map(lambda x: x.sum(0), moments), backward


def replicated(state: State) -> State:
    """Placed as the step returns it, or the second step would compile again."""
    mesh = jax.sharding.Mesh(jax.local_devices(), (AXIS,))
    return jax.device_put(state, jax.NamedSharding(mesh, jax.P()))


def parallel_step(learner: Learner) -> Any:
    """The state stays replicated, with no device axis, and is donated."""
    step = jax.pmap(learner.step, AXIS, in_axes=(None, 0, None), out_axes=None, donate_argnums=0)
    # Only jit takes compiler options, and only pmap joins the arrays of several hosts.
    if (options := runtime.compiler_options()) and jax.process_count() == 1:
        # Through a lambda, or jit would copy pmap's `lower`, which ignores the options.
        return jax.jit(lambda *inputs: step(*inputs), donate_argnums=0, compiler_options=options)
    return step
