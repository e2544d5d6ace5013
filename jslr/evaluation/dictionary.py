"""A dictionary: embedded examples of signs, tied to the weights that embedded them."""

import dataclasses
import json
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jslr import storage
from jslr.data.labels import UNKNOWN, distinct_labels, label_key, label_numbers
from jslr.errors import UserError, require
from jslr.evaluation.calibration import Calibration
from jslr.evaluation.embeddings import Embeddings

FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True)
class Dictionary:
    examples: Embeddings
    weights_id: str
    calibration: Calibration

    @property
    def signs(self) -> dict[str, int]:
        """Each sign's number of examples."""
        labels = distinct_labels(self.examples.labels.tolist())
        counts = np.bincount(label_numbers(self.examples.labels, labels))
        return dict(zip(labels, counts.tolist(), strict=True))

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
        header = {
            "format_version": FORMAT_VERSION,
            "weights_id": self.weights_id,
            "calibration": dataclasses.asdict(self.calibration),
        }
        self.examples.save(Path(path), header=json.dumps(header))

    @classmethod
    def load(cls, path: str | Path) -> "Dictionary":
        path = Path(path)
        try:
            with np.load(path) as arrays:
                header = json.loads(arrays["header"].item())
                storage.check_version(header, FORMAT_VERSION, path)
                fields = {
                    field.name: arrays[field.name] for field in dataclasses.fields(Embeddings)
                }
        except (OSError, ValueError, KeyError, EOFError, TypeError, zipfile.BadZipFile) as error:
            cause = "it does not exist" if not path.exists() else "it is damaged or of another kind"
            raise UserError(f"{path} is no dictionary: {cause}.") from error
        return cls(Embeddings(**fields), header["weights_id"], Calibration(**header["calibration"]))
