"""Opening whatever a command takes as MODEL."""

from pathlib import Path

from jslr import Name
from jslr.recognition.model import Model
from jslr.recognition.model_file import FileModel


def open_model(name: Name) -> Model:
    """A model file, or a run's best checkpoint, else its latest."""
    if Path(name).is_file():
        return FileModel(Path(name))
    from jslr.training.run_model import RunModel  # only a run needs Orbax

    return RunModel.load(Path(name))
