"""A dictionary: embedded examples of signs, tied to the weights that embedded them."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import numpy as np

from jslr import formats, storage
from jslr.data.labels import UNKNOWN, distinct_labels, label_key, label_numbers
from jslr.errors import explained, require
from jslr.recognition.calibration import Calibration
from jslr.recognition.embeddings import Embeddings


@dataclasses.dataclass(frozen=True)
class Dictionary:
    examples: Embeddings
    weights_id: str
    calibration: Calibration

    @property
    def signs(self) -> dict[str, int]:
        """Each sign's number of examples."""
        labels = distinct_labels(self.examples.labels.tolist())
        counts = np.bincount(label_numbers(self.examples.labels, labels), self.examples.counts)
        return dict(zip(labels, counts.astype(int).tolist(), strict=True))

    def with_examples(self, more: Embeddings) -> "Dictionary":
        """A recording that a sign already has is not added again."""
        joined = Embeddings.joined(self.examples, more)
        pairs = zip(map(label_key, joined.labels.tolist()), joined.recordings.tolist(), strict=True)
        firsts: dict[tuple[str, str], int] = {}
        for at, pair in enumerate(pairs):
            firsts.setdefault(pair, at)
        return dataclasses.replace(self, examples=joined[np.array(list(firsts.values()), int)])

    def without(self, signs: Sequence[str]) -> "Dictionary":
        absent = np.array(signs)[label_numbers(signs, list(self.signs)) == UNKNOWN]
        require(not len(absent), f"The dictionary has no sign {', '.join(absent)}.")
        kept = label_numbers(self.examples.labels, signs) == UNKNOWN
        return dataclasses.replace(self, examples=self.examples[kept])

    def save(self, path: str | Path) -> None:
        with storage.replacing(Path(path)) as file:
            self.write(file)

    def write(self, file: IO[bytes]) -> None:
        header = {"weights_id": self.weights_id, "calibration": vars(self.calibration)}
        header |= formats.header("dictionary")
        np.savez(file, header=json.dumps(header), **vars(self.examples))

    @classmethod
    def load(cls, path: str | Path) -> "Dictionary":
        require(Path(path).is_file(), f"There is no dictionary at '{path}'.")
        with Path(path).open("rb") as file:
            return cls.read(file, Path(path))

    @classmethod
    def read(cls, file: IO[bytes], path: Path) -> "Dictionary":
        with explained(f"{path} is no dictionary, or is damaged"), np.load(file) as arrays:
            stored = json.loads(arrays["header"].item()) | dict(arrays)
            stored = formats.migrated("dictionary", stored, path)
            examples = Embeddings(*(stored[field.name] for field in dataclasses.fields(Embeddings)))
            return cls(examples, stored["weights_id"], Calibration(**stored["calibration"]))
