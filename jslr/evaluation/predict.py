"""Ranking a dictionary's signs for new clips."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jslr.data.poses import PoseBank
from jslr.errors import ClipError, require
from jslr.evaluation.model import Model
from jslr.evaluation.scoring import Prototypes
from jslr.ingest.pose_files import read_pose
from jslr.pose.normalise import normalise


def predict(model: Model, paths: Sequence[Path], top: int = 5) -> list[dict[str, Any]]:
    require(top >= 1, "--top must be at least 1.")

    def features(path: Path) -> np.ndarray:
        try:
            return normalise(read_pose(path), model.encoding.input.settings)
        except ClipError as error:
            raise ClipError(f"{path}: {error}.") from error

    embeddings = model.embed(PoseBank(map(features, paths)))
    dictionary = model.training_dictionary()
    prototypes, calibration = (
        Prototypes(dictionary.examples, model.similarity),
        dictionary.calibration,
    )
    results = []
    for block, logits in prototypes.logits(embeddings):
        for path, row, chances in zip(
            paths[block], logits, calibration.probabilities(logits), strict=True
        ):
            signs = [
                {"label": prototypes.labels[at], "probability": float(chances[at])}
                for at in np.argsort(-row, kind="stable")[:top]
            ]
            known = bool(row.max() >= calibration.threshold)
            results.append({"clip": str(path), "signs": signs, "known": known})
    return results
