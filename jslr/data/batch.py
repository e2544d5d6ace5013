"""The form in which clips reach an encoder."""

from typing import Any, NamedTuple

# Empty frames after each packed clip: the reach of the widest temporal kernel, 7 taps.
GAP = 3
PADDING = -1

Array = Any  # NumPy in the loader, JAX in the step


class ClipBatch(NamedTuple):
    """Groups of clips. Batch norm takes its statistics within a group.

    Clips of varying length lie end to end in one row per group, `GAP` frames apart.
    Clips of a fixed length have a row each.
    """

    frames: Array  # (groups, rows, frames, ...)
    ids: Array  # (groups, rows, frames): each frame's slot in its group, or PADDING
    filled: Array  # (groups, slots): whether the slot holds a clip
    keys: Array = None  # (groups,): random keys for dropout, in training only
    longest: int | None = None  # the most frames of a clip, as an encoder of your own is told

    def padded(self) -> tuple[Array, Array]:
        """Every clip in a row of its own, (clips, frames, ...), and which of its frames are real.

        An empty slot repeats its group's first clip, so that no mean over a mask is 0 / 0.
        """
        xp, (groups, slots) = self.ids.__array_namespace__(), self.filled.shape
        shown = xp.where(self.filled, xp.arange(slots), 0)
        member = self.ids.reshape(groups, 1, -1) == shown[..., None]
        steps = xp.arange(self.longest or self.ids.shape[2])
        mask = steps < xp.maximum(member.sum(-1, keepdims=True), 1)
        places = (member.argmax(-1)[..., None] + steps) * mask
        rows = self.frames.reshape(groups, -1, *self.frames.shape[3:])
        frames = rows[xp.arange(groups)[:, None, None], places].reshape(-1, *rows.shape[2:])
        frames = xp.where(mask.reshape(-1, *[1] * (frames.ndim - 1)), frames, 0)
        return frames.reshape(-1, len(steps), *rows.shape[2:]), mask.reshape(-1, len(steps))


class Targets(NamedTuple):
    """What an objective knows about each slot; every field is (groups, slots)."""

    way: Array  # the class's position in the episode
    label: Array  # the class's number among all, where `way` counts only the episode's
    is_support: Array
    is_query: Array


class Episode(NamedTuple):
    clips: ClipBatch
    targets: Targets
    noise: Array  # (groups, 2): a random key per group, so that devices and chunks change nothing
