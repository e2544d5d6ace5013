"""Accuracies and their 95% intervals."""

from typing import Any

import numpy as np

TOPS = (1, 5, 10)
Z95 = 1.959964
Result = dict[str, Any]


def wilson_interval(hits: int, count: int) -> list[float]:
    centre = (hits + Z95**2 / 2) / (count + Z95**2)
    reach = Z95 * np.sqrt(hits * (count - hits) / count + Z95**2 / 4) / (count + Z95**2)
    return [max(0.0, float(centre - reach)), min(1.0, float(centre + reach))]


def accuracies(ranks: np.ndarray, labels: np.ndarray) -> Result:
    """Top-k per clip, with its interval, and as the mean over classes."""
    classes = np.unique(labels, return_inverse=True)[1]
    result: Result = {"queries": len(ranks)}
    for top in TOPS:
        hits = ranks < top
        result[f"top{top}"] = float(hits.mean())
        result[f"top{top}_interval"] = wilson_interval(int(hits.sum()), len(hits))
        result[f"top{top}_per_class"] = float(
            (np.bincount(classes, hits) / np.bincount(classes)).mean()
        )
    return result
