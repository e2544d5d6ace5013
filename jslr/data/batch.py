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
