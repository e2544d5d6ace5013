"""Labels that a user accepts in each other's place."""

import collections
import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from jslr import spreadsheet
from jslr.data.labels import label_key
from jslr.errors import require


class Synonyms:
    def __init__(self, groups: Iterable[Sequence[str]]) -> None:
        self._accepted: dict[str, set[str]] = collections.defaultdict(set)
        for group in groups:
            keys = set(map(label_key, group)) - {""}
            for key in keys:
                self._accepted[key] |= keys

    @classmethod
    def read(cls, path: Path) -> "Synonyms":
        """A line for each group, with commas, semicolons or tabs between its labels."""
        lines = spreadsheet.read_lines(path)
        marks = collections.Counter(re.findall(r"[,;\t]", re.sub(r'"[^"]*"', "", "".join(lines))))
        require(marks, f"{path} has no line with two labels, such as: mom,mother")
        return cls(csv.reader(lines, delimiter=marks.most_common(1)[0][0], skipinitialspace=True))

    def best_accepted(
        self, names: np.ndarray, truth: np.ndarray, labels: Sequence[str], logits: np.ndarray
    ) -> np.ndarray:
        """`truth`, with each query's class replaced by its best-scoring synonym."""
        numbers = {label_key(label): at for at, label in enumerate(labels)}
        best = truth.copy()
        for query, name in enumerate(names):
            accepted = sorted(
                numbers[key] for key in self._accepted.get(label_key(name), ()) if key in numbers
            )
            if accepted:
                best[query] = accepted[logits[query, accepted].argmax()]
        return best
