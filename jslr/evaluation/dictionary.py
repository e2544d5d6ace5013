"""A dictionary: embedded examples of signs, tied to the weights that embedded them."""

import dataclasses
import json
import zipfile
from pathlib import Path

import numpy as np

from jslr import storage
from jslr.errors import UserError
from jslr.evaluation.calibration import Calibration
from jslr.evaluation.embeddings import Embeddings

FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True)
class Dictionary:
    examples: Embeddings
    weights_id: str
    calibration: Calibration

    def save(self, path: Path) -> None:
        header = {
            "format_version": FORMAT_VERSION,
            "weights_id": self.weights_id,
            "calibration": dataclasses.asdict(self.calibration),
        }
        with storage.replacing(path) as file:
            np.savez(file, header=json.dumps(header), **vars(self.examples))

    @classmethod
    def load(cls, path: Path) -> "Dictionary":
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
