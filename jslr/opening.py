"""Opening whatever a command takes as MODEL."""

import os
from pathlib import Path

from jslr import Name
from jslr.recognition.model import Model
from jslr.recognition.model_file import SUFFIX, FileModel

_SHIPPED = Path(__file__).parent / "shipped"


def is_shipped(name: Name) -> bool:
    """A run or file of the same name comes first. Any other folder does not."""
    own = Path(name).is_file() or (Path(name) / "run.json").is_file()
    return not own and os.fspath(name) in (path.stem for path in _SHIPPED.glob(f"*{SUFFIX}"))


def open_model(name: Name) -> Model:
    """A shipped model, a model file, or a run's best checkpoint, else its latest."""
    if is_shipped(name):
        return FileModel(_SHIPPED / f"{name}{SUFFIX}")
    if Path(name).is_file():
        return FileModel(Path(name))
    from jslr.training.run_model import RunModel  # only a run needs Orbax

    return RunModel.load(Path(name))
