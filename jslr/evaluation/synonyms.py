"""Labels that a user accepts in each other's place."""

import collections
import csv
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from jslr import spreadsheet
from jslr.data.labels import label_key
from jslr.errors import explained, require


def _key(label: str) -> str:
    """Full-width letters, as East Asian keyboards type them, match the plain ones."""
    return label_key(unicodedata.normalize("NFKC", label))


class Synonyms:
    def __init__(self, groups: Iterable[Sequence[str]]) -> None:
        self._accepted: dict[str, set[str]] = collections.defaultdict(set)
        for group in groups:
            keys = set(map(_key, group)) - {""}
            for key in keys:
                self._accepted[key] |= keys

    @classmethod
    def read(cls, path: Path) -> "Synonyms":
        """A line for each group, with commas, semicolons or tabs between its labels."""
        lines = spreadsheet.read_lines(path)
        # A title row has commas of its own, so the mark that most lines use decides.
        lines = [unicodedata.normalize("NFKC", line).replace("、", ",") for line in lines]
        bare = [re.sub(r'"[^"]*"', "", line) for line in lines]
        marks = collections.Counter(mark for line in bare for mark in "\t;," if mark in line)
        require(marks, f"{path} has no line with two labels, such as: mom,mother")
        mark = max("\t;,", key=marks.__getitem__)
        with explained(f"{path} is not valid CSV"):
            return cls(csv.reader(lines, delimiter=mark, skipinitialspace=True))

    def best_accepted(
        self, names: np.ndarray, truth: np.ndarray, labels: Sequence[str], logits: np.ndarray
    ) -> np.ndarray:
        """`truth`, with each query's class replaced by its best-scoring synonym."""
        numbers = {_key(label): at for at, label in enumerate(labels)}
        best = truth.copy()
        for query, name in enumerate(names):
            accepted = sorted(
                numbers[key] for key in self._accepted.get(_key(name), ()) if key in numbers
            )
            if accepted:
                best[query] = accepted[logits[query, accepted].argmax()]
        return best
