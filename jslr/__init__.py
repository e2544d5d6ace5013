"""Few-shot recognition of isolated signs.

The functions import their work late, so that `import jslr` and `jslr --help` do not start JAX.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jslr.errors import UserError, choose

if TYPE_CHECKING:
    from ml_collections import ConfigDict

    from jslr.experiment import Trained
    from jslr.recognition.recognizer import Recognizer

__version__ = "0.3.0"
__all__ = ["UserError", "evaluate", "load", "train"]
Name = str | PathLike[str]


def load(model: Name, **reading: Any) -> Recognizer:
    """`asl2000`, a model file, or a run's best checkpoint.

    `reading` takes the flags that say how clips are read, as in extractor="mediapipe".
    """
    from jslr.ingest.reading import Reading
    from jslr.opening import open_model
    from jslr.recognition.recognizer import Recognizer

    return Recognizer(open_model(model), Reading(**reading))


def train(
    config: Name | ConfigDict,
    workdir: Name | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    profile: bool = False,
) -> Trained:
    """Starts or resumes a run, as `jslr train` does.

    `config` is a preset's name, a config file, a run, a model file or a config object.
    `overrides` maps dotted keys to values, as in {"data.dir": "data/mine"}.
    """
    from jslr import experiment

    return experiment.train(*experiment.resolved(config, workdir, overrides or {}), profile)


def evaluate(
    model: Name,
    data: Name | None = None,
    *,
    split: str | None = None,
    support: Name | None = None,
    synonyms: Name | None = None,
    protocol: str | None = None,
    disjoint: str | None = None,
    way: int | Sequence[int] = (),
    shot: int | Sequence[int] = (),
    episodes: int = 1000,
    metric: str = "plain",
    embeddings: Name | None = None,
    **reading: Any,
) -> dict[str, Any]:
    """The dict that `jslr evaluate --json` writes. Each argument is the flag of its name."""
    from jslr.evaluation.request import open_evaluation

    ways, shots = ([each] if isinstance(each, int) else list(each) for each in (way, shot))
    with open_evaluation(model, data, split, support, synonyms, **reading) as evaluation:
        evaluation.adapts = choose({"plain": False, "adapted": True}, metric, "The metric")
        result = evaluation.score(protocol, disjoint, ways, shots, episodes)
        if embeddings:
            evaluation.clips.save(Path(embeddings))
    return json.loads(json.dumps(result))
