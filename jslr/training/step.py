"""One update from one episode, split over all devices and, where need be, into chunks."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from jslr.data.batch import Array, ClipBatch, Episode
from jslr.models.cpu.barriers import stored
from jslr.target import AXIS, Target
from jslr.training.objectives import Objective

Tree = Any
Augmentation = Callable[[jax.Array, jax.Array, jax.Array, int], jax.Array]


class State(NamedTuple):
    params: Tree  # {"encoder": ..., "head": ...}
    batch_stats: Tree
    opt_state: Tree


class Rates(NamedTuple):
    learning: Array
    statistics: Array  # this step's weight in the running batch statistics


class Batch(NamedTuple):
    """What differs from step to step."""

    episode: Episode  # on each device, (chunks, groups, ...)
    rates: Rates


@dataclasses.dataclass(frozen=True)
class Learner:
    encoder: Any  # a Flax module with a `compute` field, or an `OwnEncoder`
    augment: Augmentation
    objective: Objective
    optimizer: optax.GradientTransformation

    @property
    def dtype(self) -> Any:
        return self.encoder.compute.dtype

    def computing(self, **changes: Any) -> "Learner":
        """With these fields of the encoder's `Compute` changed."""
        compute = dataclasses.replace(self.encoder.compute, **changes)
        return dataclasses.replace(self, encoder=self.encoder.clone(compute=compute))

    def init(self, seed: Array, clips: ClipBatch) -> State:
        encoder_key, head_key = jax.random.split(jax.random.key(seed))
        embeddings, variables = self.encoder.init_with_output(encoder_key, clips)
        head = self.objective.init(head_key, embeddings.shape[-1])
        params = {"encoder": variables["params"], "head": head}
        return State(params, variables.get("batch_stats", {}), self.optimizer.init(params))

    def embed(
        self, params: Tree, batch_stats: Tree, bank: jax.Array | None, chunk: Episode
    ) -> tuple[jax.Array, Tree]:
        """Embeddings (groups, slots, width), and the sum of the groups' batch statistics.

        With a `bank`, the chunk's frames are places in it.
        """
        clips = chunk.clips
        if bank is not None:
            clips = clips._replace(frames=_gathered(bank, clips.frames))
        keys = jax.vmap(jax.random.split)(
            jax.random.wrap_key_data(chunk.noise, impl="threefry2x32")
        )
        augment = jax.vmap(self.augment, (0, 0, 0, None))
        frames = augment(keys[:, 0], clips.frames, clips.ids, clips.filled.shape[1])
        clips = clips._replace(frames=frames, keys=keys[:, 1])
        variables = {"params": params, "batch_stats": batch_stats}
        embeddings, updated = self.encoder.apply(variables, clips, train=True, mutable="moments")
        return embeddings, updated.get("moments", {})

    def linearised(self, state: State, bank: jax.Array | None, chunk: Episode) -> Any:
        """A chunk's embeddings, their pullback to the encoder's parameters, and its moments."""

        def embed(params: Tree) -> tuple[jax.Array, Tree]:
            return self.embed(params, state.batch_stats, bank, chunk)

        return jax.vjp(embed, state.params["encoder"], has_aux=True)

    def step(
        self, state: State, bank: jax.Array | None, batch: Batch
    ) -> tuple[State, dict[str, Array]]:
        """Runs on each device, on its share of the episode."""
        episode, rates = batch
        embeddings, moments, backward = self._forward(state, bank, episode)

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
        self, state: State, bank: jax.Array | None, episode: Episode
    ) -> tuple[jax.Array, Tree, Callable[[jax.Array], Tree]]:
        """Embeddings, moments, and the map from the embeddings' gradient to the encoder's."""
        params = state.params["encoder"]
        if len(episode.noise) == 1:
            whole = jax.tree.map(lambda x: x[0], episode)
            embeddings, pullback, moments = self.linearised(state, bank, whole)
            return embeddings[None], moments, lambda grads: pullback(grads[0])[0]

        # Keeping no activations, and computing each chunk again, costs a third more time.
        def accumulate(total: Tree, chunk_and_grads: tuple[Episode, jax.Array]) -> Any:
            chunk, grads = chunk_and_grads
            return optax.tree.add(total, self.linearised(state, bank, chunk)[1](grads)[0]), None

        def backward(grads: jax.Array) -> Tree:
            return jax.lax.scan(accumulate, optax.tree.zeros_like(params), (episode, grads))[0]

        embeddings, moments = jax.lax.map(
            lambda chunk: self.embed(params, state.batch_stats, bank, chunk), episode
        )
        return embeddings, jax.tree.map(lambda x: x.sum(0), moments), backward


def _gathered(bank: jax.Array, places: jax.Array) -> jax.Array:
    # Stored, so that what follows compiles, and rounds, as it does for frames sent as values.
    rows = stored(bank.reshape(len(bank), -1).at[places].get(mode="promise_in_bounds"))
    return rows.reshape(*places.shape, *bank.shape[1:])


def parallel_step(learner: Learner, target: Target) -> Any:
    """Only the episode is divided among the devices. The state is donated."""
    everywhere = jax.P()
    step = jax.shard_map(
        learner.step,
        mesh=target.mesh,
        in_specs=(everywhere, everywhere, Batch(jax.P(AXIS), everywhere)),  # type: ignore[arg-type]
        out_specs=everywhere,
        check_vma=False,
    )
    return target.jit(step, learner.dtype, donate_argnums=0)
