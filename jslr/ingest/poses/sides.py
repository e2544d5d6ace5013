"""Putting each hand on its own side: at its wrist, or without one, on its own track."""

import numpy as np

from jslr.ingest.poses.geometry import hands_of, wrists_of
from jslr.pose.skeleton import HAND_JOINTS, LEFT_HAND, RIGHT_HAND

# Costs are distances in hand lengths.
_FAR = 3.0
_NO_WRIST = 1.0
_COMING_OR_GOING = 0.42  # a move costs under 1, however far
_CHANGE = 0.16  # from swapping to keeping or back, so that a fast hand is not taken for the other
_DOUBT = 0.02  # for each swapped frame, so that without evidence a clip stays as it is
_MOST_GAP = 3  # frames over which a track holds


def swapped_frames(points: np.ndarray) -> np.ndarray:
    """The frames in which the hands belong the other way round. Points are as in `geometry`."""
    hands, wrists = hands_of(points), wrists_of(points)
    present = np.isfinite(hands).sum(-1) > HAND_JOINTS // 2
    own, other = np.abs(hands[..., 0] - wrists), np.abs(hands[..., 0] - wrists[:, ::-1])
    if not (present & ((other < own) | np.isnan(own))).any():
        return np.zeros(0, int)

    frames = np.flatnonzero(present.any(1))
    hands, present = hands[frames], present[frames]
    length = np.median(np.fmax.reduce(np.abs(hands - _mean(hands)[..., None]), -1)[present]) * 2
    length = max(length, np.finfo(np.float32).tiny)

    def at_wrists(gaps: np.ndarray) -> np.ndarray:
        costs = np.nan_to_num(np.minimum(gaps[frames] / length, _FAR), nan=_NO_WRIST)
        return (costs * present).sum(1)

    def moving(order: slice) -> np.ndarray:
        moves = _mean(np.abs(hands[1:, order] - hands[:-1]))
        moves /= moves + length
        both, one = present[1:, order] & present[:-1], present[1:, order] ^ present[:-1]
        return (moves * both + _COMING_OR_GOING * one).sum(1) * (np.diff(frames) <= _MOST_GAP)

    swapping = at_wrists(other) - at_wrists(own) + _DOUBT
    return frames[_cheapest(swapping, moving(np.s_[::-1]) - moving(np.s_[:]) + _CHANGE)]


def with_swapped(values: np.ndarray, frames: np.ndarray) -> np.ndarray:
    left, right, changed = np.s_[LEFT_HAND:RIGHT_HAND], np.s_[RIGHT_HAND:], values.copy()
    changed[frames, left], changed[frames, right] = values[frames, right], values[frames, left]
    return changed


def _mean(values: np.ndarray) -> np.ndarray:
    return np.nansum(values, -1) / np.maximum(np.isfinite(values).sum(-1), 1)


def _cheapest(swapping: np.ndarray, changing: np.ndarray) -> np.ndarray:
    """Viterbi's path, given the extra cost of swapping each frame and of changing between two."""
    leads = [float(swapping[0])]  # the best path that swaps this frame, less the best that does not
    for swap, change in zip(swapping[1:].tolist(), changing.tolist(), strict=True):
        leads.append(swap + min(leads[-1], change) - min(0, leads[-1] + change))
    path = [leads[-1] < 0]
    for lead, change in zip(leads[-2::-1], changing[::-1].tolist(), strict=True):
        path.append(lead < (change if path[-1] else -change))
    return np.array(path[::-1])
